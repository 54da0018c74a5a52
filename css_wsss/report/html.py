"""Rendering the templates. Everything is escaped, so that users' names stay text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from css_wsss import __version__
from css_wsss.files import write_text

METRIC_NAMES = {
    "miou": "mIoU",
    "dice": "Dice",
    "fwiou": "Weighted IoU",
    "accuracy": "Accuracy",
    "biou": "Boundary IoU",
    "hd95": "HD95 (px)",
    "mean_label_f1": "Mean label F1",
}


def score_text(value: float | None, metric: str = "") -> str:
    """Shares as percentages, as the papers print them."""
    return "–" if value is None else f"{value if metric == 'hd95' else 100 * value:.1f}"


def render(template: str, path: Path, **values: Any) -> None:
    environment = Environment(loader=PackageLoader("css_wsss.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["score"] = score_text
    write_text(
        path,
        environment.get_template(template).render(version=__version__, metric_names=METRIC_NAMES, **values),
    )
