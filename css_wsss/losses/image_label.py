"""L_seg, the image-level loss of Araslanov and Roth (2020), over whole maps or parts of them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FOCAL_POWER = 3
FOCAL_FLOOR = 0.01


class ImageLabelLoss(nn.Module):
    """Binary cross-entropy of pooled class scores.

    `pooling` is `mask` for y = Σ m z / (1 + Σ m) + (1 − mean m)³ log(0.01 + mean m) with m = softmax(z), or
    `mean` for a plain classifier.
    """

    def __init__(self, pooling: str = "mask") -> None:
        super().__init__()
        self.scores = {"mask": _mask_pooled, "mean": _mean_pooled}[pooling]

    def forward(
        self, logits: Tensor, labels: Tensor, bags: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        """Logits (B, C, h, w) against labels (B, C).

        Or against labels (B, K, C) of K bags (B, K, h, w), each holding its share of every position, with
        weights (B, K) that sum to 1 in each image.
        """
        if bags is None:
            bags, labels = torch.ones_like(logits[:, :1]), labels[:, None]
        with torch.autocast(logits.device.type, enabled=False):
            bags = F.interpolate(bags.float(), logits.shape[2:]).flatten(2)
            scores = self.scores(logits.float().flatten(2).mT, bags)
            losses = F.binary_cross_entropy_with_logits(scores, labels.float(), reduction="none").mean(2)
            return losses.mean() if weights is None else (losses * weights).sum(1).mean()


def _mask_pooled(logits: Tensor, bags: Tensor) -> Tensor:
    masks = logits.softmax(-1)  # (B, N, C)
    area = bags @ masks  # (B, K, C)
    share = area / bags.sum(-1, keepdim=True).clamp(min=1e-6)
    return bags @ (masks * logits) / (1 + area) + (1 - share) ** FOCAL_POWER * torch.log(FOCAL_FLOOR + share)


def _mean_pooled(logits: Tensor, bags: Tensor) -> Tensor:
    return bags @ logits / bags.sum(-1, keepdim=True).clamp(min=1e-6)
