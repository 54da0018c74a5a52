"""The whole job, as `css-wsss run` and `css_wsss.run` do it: every step, then the report."""

from typing import Any

from css_wsss.report.page import write_report
from css_wsss.run_folder import STEPS, RunFolder
from css_wsss.settings import Settings
from css_wsss.training.pipeline import Pipeline


def run_everything(settings: Settings, run: RunFolder) -> dict[str, Any]:
    with Pipeline(settings, run) as pipeline:
        metrics = pipeline.run(STEPS[2:] if settings.masks else STEPS)
        if pipeline.leads and not run.report.exists():
            write_report(run, pipeline.data)
    return metrics
