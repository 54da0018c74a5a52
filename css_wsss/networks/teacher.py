"""The head that learns from patch labels, and whose maps teach the rest of stage 1."""

from torch import Tensor, nn
from torch.nn import functional as F


class Teacher(nn.Module):
    """A per-token MLP, averaged half and half with its 3 × 3 neighbourhood.

    It learns no mixing of tokens, so an image-level loss cannot flatten its maps. The fixed smoothing stops a
    lone token from answering for a whole class.
    """

    def __init__(self, in_width: int, width: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(in_width, width), nn.GELU(), nn.Linear(width, classes))

    def forward(self, grid: Tensor) -> Tensor:
        """(B, h, w, d) tokens to (B, C, h, w) logits."""
        logits = self.layers(grid).permute(0, 3, 1, 2)
        return (logits + F.avg_pool2d(logits, 3, stride=1, padding=1, count_include_pad=False)) / 2
