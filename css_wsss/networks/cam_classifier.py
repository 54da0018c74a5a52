"""C²RM-Seg's stage 1: a CNN classifier with C²RM after its last three stages, and their CAMs fused."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from css_wsss.networks.c2rm import C2RM
from css_wsss.networks.encoder import CnnEncoder


class CamClassifier(nn.Module):
    """`encoder` gives its last three stages, all at one stride."""

    def __init__(
        self,
        encoder: CnnEncoder,
        classes: int,
        *,
        c2rm: bool = True,
        cam_weights: Sequence[float] = (1, 1, 1),
    ) -> None:
        super().__init__()
        if not hasattr(encoder.cnn, "return_layers"):
            raise ValueError("C²RM goes between a CNN's stages, so choose one built like ResNet")
        self.encoder = encoder
        self.cam_weights = tuple(cam_weights)
        self.c2rm = nn.ModuleList(C2RM(channels) if c2rm else nn.Identity() for channels in encoder.channels)
        self.heads = nn.ModuleList(nn.Conv2d(channels, classes, 1, bias=False) for channels in encoder.channels)

    def class_maps(self, images: Tensor) -> list[Tensor]:
        """One (B, C, h, w) map a stage. The heads are linear, so a map's mean is its pooled head's logit."""
        return [head(maps) for head, maps in zip(self.heads, self.encoder(images, self.c2rm), strict=True)]

    def forward(self, images: Tensor) -> Tensor:
        maps = zip(self.cam_weights, self.class_maps(images), strict=True)
        return torch.stack([weight * cams.relu() for weight, cams in maps]).sum(0)
