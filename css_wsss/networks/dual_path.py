"""C²RM-Seg's stage 2: a structural CNN path, a frozen semantic ViT path, and the gate between them."""

from collections.abc import Sequence

import torch
from segmentation_models_pytorch.base.modules import Conv2dReLU
from segmentation_models_pytorch.decoders.pspnet.decoder import PSPModule
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.networks.encoder import CnnEncoder, VitEncoder
from css_wsss.networks.novelty import Novelty

PYRAMID_BINS = (1, 2, 3, 6)


class DualPath(nn.Module):
    """F = F_S + σ(Ψ(F_S)) ⊙ F_V, then one U-Net block for each finer CNN stage, then the head."""

    def __init__(
        self,
        structural: CnnEncoder,
        semantic: VitEncoder | None,
        classes: int,
        *,
        width: int = 2048,
        gate: bool = True,
        decoder_widths: Sequence[int] = (),
        head_width: int = 512,
    ) -> None:
        super().__init__()
        self.structural, self.semantic = structural, semantic
        *skips, deepest = structural.channels
        pooled = deepest + deepest // len(PYRAMID_BINS) * len(PYRAMID_BINS)
        # The decoder's own 3 × 3 convolutions stand in for the one after the pyramid.
        kernel = 1 if decoder_widths else 3
        self.pyramid = nn.Sequential(PSPModule(deepest, PYRAMID_BINS), Conv2dReLU(pooled, width, kernel, kernel // 2))
        widths = [width, *decoder_widths]
        self.decoder = nn.ModuleList(
            UnetDecoderBlock(before, skip, after, interpolation_mode="bilinear")
            for before, skip, after in zip(widths[:-1], skips[::-1], decoder_widths, strict=True)
        )
        self.head = nn.Sequential(
            Conv2dReLU(widths[-1], head_width, kernel, kernel // 2),
            nn.Dropout2d(0.1),
            nn.Conv2d(head_width, classes, 1),
        )
        self.gate = None
        if semantic:
            self.adapter = Conv2dReLU(semantic.width, width, 1)
            self.novelty = Novelty(semantic.width)
            if gate:
                self.gate = nn.Sequential(Conv2dReLU(width, width // 4, 1), nn.Conv2d(width // 4, 1, 1), nn.Sigmoid())

    def forward(self, images: Tensor, tokens: Tensor | None = None) -> Tensor:
        """`tokens` (B, h, w, d) replace the ViT's own view of `images`, so that a crop can keep its context."""
        *skips, deepest = self.structural(images)
        features = self.pyramid(deepest)
        if self.semantic:
            tokens = self.semantic(images)[0] if tokens is None else tokens
            meaning = F.interpolate(self.adapter(tokens.permute(0, 3, 1, 2)), features.shape[2:], mode="bilinear")
            features = features + (self.gate(features) * meaning if self.gate else meaning)
        for block, skip in zip(self.decoder, skips[::-1], strict=True):
            features = block(features, *skip.shape[2:], skip)
        return self.head(features)

    def with_novelty(self, images: Tensor) -> Tensor:
        """The logits, and one more channel: novelty, or zero without the semantic path."""
        if self.semantic is None:
            return F.pad(self(images), (0, 0, 0, 0, 0, 1))
        tokens = self.semantic(images)[0]
        logits = self(images, tokens)
        return torch.cat([logits, F.interpolate(self.novelty(tokens), logits.shape[2:], mode="bilinear")], 1)
