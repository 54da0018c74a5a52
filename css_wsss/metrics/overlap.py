"""IoU, Dice and accuracy, all from one confusion matrix over the split."""

import torch
from torch import Tensor
from torchmetrics import Metric


class Overlap(Metric):
    """Pixels without a true class are left out. Predicting no class on tissue is a miss."""

    full_state_update = False
    confusion: Tensor  # truth by prediction; the last row and column are "no class"

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("confusion", torch.zeros(classes + 1, classes + 1, dtype=torch.long), "sum")

    def update(self, prediction: Tensor, truth: Tensor) -> None:
        side = self.classes + 1
        cells = truth.clamp(max=self.classes).int().mul_(side).add_(prediction.clamp(max=self.classes))
        self.confusion += cells.flatten().bincount(minlength=side**2).view(side, side).to(self.device)

    def compute(self) -> dict[str, Tensor]:
        """A class in neither truth nor prediction is NaN, and leaves the means."""
        confusion = self.confusion[:-1].cpu().double()
        hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)[:-1]
        iou = hits / (true + predicted - hits)
        return {
            "miou": iou.nanmean(),
            "iou": iou,
            "dice": (2 * hits / (true + predicted)).nanmean(),
            "fwiou": (true * iou).nansum() / true.sum(),
            "accuracy": hits.sum() / true.sum(),
            "confusion": confusion.long(),
        }
