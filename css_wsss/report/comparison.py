"""Several runs in one table. Runs that differ in their seed alone are pooled."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from css_wsss.errors import UserError
from css_wsss.files import write_csv, write_text
from css_wsss.report.html import METRIC_NAMES, render, score_text
from css_wsss.run_folder import STAGES, RunFolder, flatten

NOT_THE_METHOD = {"seed", "data", "masks", "trainer", "wandb"}
DIFFERENCES_SHOWN = 5


@dataclass(frozen=True)
class Row:
    name: str
    runs: list[str]
    stage: str
    split: str
    values: dict[str, list[float]]

    def mean_and_spread(self, metric: str) -> tuple[float | None, float | None]:
        """The mean, and the sample standard deviation if there are several runs."""
        values = self.values.get(metric, [])
        return statistics.mean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None

    def text(self, metric: str) -> str:
        mean, deviation = self.mean_and_spread(metric)
        return score_text(mean, metric) + ("" if deviation is None else f" ± {score_text(deviation, metric)}")


def _method(run: RunFolder) -> dict[str, Any]:
    """All that must be equal for two runs to count as seeds of one experiment."""
    settings = run.settings()
    records = [record for stage in STAGES if "scores" in (record := run.record(stage))]
    if not records:
        raise UserError(f"{run.path} has no finished stage. Finish it, or leave it out.")
    inputs = records[-1]["inputs"]
    return {
        "dataset.name": settings.dataset.name,
        "recipe": settings.recipe,
        "given masks": (inputs.get("the fingerprint of --masks") or "none")[:6],
        "data": inputs["the data's fingerprint"][:6],
        "test data": records[-1]["tested_on"][:6],
    } | flatten(settings.model_dump(mode="json", exclude=NOT_THE_METHOD))


def _name(method: dict[str, Any], all_methods: Sequence[dict[str, Any]]) -> str:
    """The data set and recipe, then how it differs from the first run that shares them."""
    heading = method["dataset.name"], method["recipe"]
    first = next(other for other in all_methods if (other["dataset.name"], other["recipe"]) == heading)
    differences = [f"{key}={value}" for key, value in method.items() if first.get(key) != value]
    more = ["…"] if len(differences) > DIFFERENCES_SHOWN else []
    return ", ".join([" ".join(heading), *differences[:DIFFERENCES_SHOWN], *more])


def compare(runs: Sequence[RunFolder]) -> list[Row]:
    runs = list({run.path.resolve(): run for run in runs}.values())
    methods = [_method(run) for run in runs]
    groups = defaultdict(list)
    for run, method in zip(runs, methods, strict=True):
        for stage in STAGES:
            for split, scores in run.record(stage).get("scores", {}).items():
                groups[methods.index(method), stage, split].append((run, scores))
    rows = []
    for (index, stage, split), members in groups.items():
        # Runs made with --from share one stage 1, which counts once.
        distinct = {run.record(stage)["digest"]: (run, scores) for run, scores in members}.values()
        values = {m: [scores[m] for _, scores in distinct if scores.get(m) is not None] for m in METRIC_NAMES}
        rows.append(Row(_name(methods[index], methods), [str(run.path) for run, _ in distinct], stage, split, values))
    return rows


def write_comparison(runs: Sequence[RunFolder], folder: Path) -> str:
    """Write comparison.html, .csv and .md, and return the Markdown."""
    rows = compare(runs)
    columns = [metric for metric in METRIC_NAMES if any(row.values[metric] for row in rows)]
    render("comparison.html", folder / "comparison.html", title="Comparison of runs", rows=rows, columns=columns)
    write_csv(folder / "comparison.csv", (_csv_row(row, columns) for row in rows))
    lines = [
        ["experiment", "stage", "split", "runs", *map(METRIC_NAMES.__getitem__, columns)],
        ["---"] * (4 + len(columns)),
    ]
    for row in rows:
        name = re.sub(r"([\\|<>\[\]*`&$~])", r"\\\1", " ".join(row.name.split()))
        lines.append([name, row.stage, row.split, str(len(row.runs)), *map(row.text, columns)])
    markdown = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    write_text(folder / "comparison.md", markdown)
    return markdown


def _csv_row(row: Row, columns: Sequence[str]) -> dict[str, Any]:
    cells: dict[str, Any] = {
        "experiment": row.name,
        "stage": row.stage,
        "split": row.split,
        "runs": len(row.runs),
    }
    for metric in columns:
        cells[f"{metric}_mean"], cells[f"{metric}_sd"] = row.mean_and_spread(metric)
    return cells | {"folders": "; ".join(row.runs)}
