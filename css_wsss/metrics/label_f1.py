"""How well maps agree with patch labels: the score there is when there are no pixel masks."""

import torch
from torch import Tensor
from torchmetrics import Metric

PRESENT_ABOVE = 0.05  # the share of a patch's tissue from which a class counts as found


def class_shares(prediction: Tensor, classes: int) -> Tensor:
    """Each class's share of the pixels that have a class, in one map."""
    counts = prediction.flatten().clamp(max=classes).bincount(minlength=classes + 1)[:classes]
    return counts / counts.sum().clamp(min=1)


class LabelF1(Metric):
    full_state_update = False
    hits: Tensor
    errors: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("hits", torch.zeros(classes, dtype=torch.long), "sum")
        self.add_state("errors", torch.zeros(classes, dtype=torch.long), "sum")

    def update(self, prediction: Tensor, label: Tensor) -> None:
        """One map (H, W) and its label (C,)."""
        found = (class_shares(prediction, self.classes) > PRESENT_ABOVE).to(self.device)
        label = label.bool().to(self.device)
        self.hits += found & label
        self.errors += found ^ label

    def compute(self) -> Tensor:
        """F1 by class; NaN for a class that is never labelled and never found."""
        return 2 * self.hits.double() / (2 * self.hits + self.errors)
