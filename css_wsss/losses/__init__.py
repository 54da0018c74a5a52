"""The losses of both stages. Each computes in float32, whatever precision its input has."""

from css_wsss.losses.image_label import ImageLabelLoss
from css_wsss.losses.ugm import UGMLoss

__all__ = ["ImageLabelLoss", "UGMLoss"]
