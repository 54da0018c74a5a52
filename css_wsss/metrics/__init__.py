"""torchmetrics shared by both stages and by `evaluate`.

They take class indices, (H, W) or (B, H, W). Any value from the number of classes up means "no class".
"""

from css_wsss.metrics.boundary import HD95, BoundaryIoU
from css_wsss.metrics.label_f1 import LabelF1
from css_wsss.metrics.overlap import Overlap
from css_wsss.metrics.scores import Scores

__all__ = ["HD95", "BoundaryIoU", "LabelF1", "Overlap", "Scores"]
