"""Plain `nn.Module`s. Whole networks take RGB images (B, 3, H, W) from 0 to 255, and return logits."""

from css_wsss.networks.c2rm import C2RM
from css_wsss.networks.cam_classifier import CamClassifier
from css_wsss.networks.ccp import CCP
from css_wsss.networks.css import CSS
from css_wsss.networks.dual_path import DualPath
from css_wsss.networks.encoder import CnnEncoder, VitEncoder
from css_wsss.networks.mask_decoder import MaskDecoder
from css_wsss.networks.msgr import MSGR

__all__ = [
    "C2RM",
    "CCP",
    "CSS",
    "MSGR",
    "CamClassifier",
    "CnnEncoder",
    "DualPath",
    "MaskDecoder",
    "VitEncoder",
]
