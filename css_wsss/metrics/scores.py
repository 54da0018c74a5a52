"""Every pixel metric together, as the plain object that `evaluate` prints."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torchmetrics import MetricCollection

from css_wsss.metrics.boundary import HD95, BoundaryIoU
from css_wsss.metrics.overlap import Overlap


def plain(value: Tensor) -> float | None:
    number = float(value)
    return None if math.isnan(number) else number


def deciding_score(scores: Mapping[str, Any]) -> float:
    """What chooses between models: mIoU where val has masks, else the F1 of its labels."""
    return scores["miou" if "miou" in scores else "mean_label_f1"] or 0.0


def by_class(values: Tensor, classes: Sequence[str]) -> dict[str, float | None]:
    return dict(zip(classes, map(plain, values), strict=True))


class Scores(MetricCollection):
    def __init__(self, classes: Sequence[str], *, boundaries: bool = True) -> None:
        count = len(classes)
        metrics: dict[str, Any] = {"overlap": Overlap(count)}
        if boundaries:
            metrics |= {"biou": BoundaryIoU(count), "hd95": HD95(count)}
        super().__init__(metrics, compute_groups=False)
        self.classes = tuple(classes)

    def summary(self) -> dict[str, Any]:
        values = self.compute()
        return {
            name: by_class(values[name], self.classes) if name == "iou" else plain(values[name])
            for name in ("miou", "iou", "dice", "fwiou", "accuracy", "biou", "hd95")
            if name in values
        }
