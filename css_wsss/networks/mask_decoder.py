"""The mask transformer of Segmenter (Strudel et al. 2021): CSS, Eq. 40."""

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 64


class MaskDecoder(nn.Module):
    def __init__(self, in_width: int, classes: int, width: int = 384, depth: int = 2, dropout: float = 0.1) -> None:
        super().__init__()
        self.embed = nn.Linear(in_width, width)
        self.class_tokens = nn.Parameter(0.02 * torch.randn(1, classes, width))
        heads = max(1, width // HEAD_WIDTH)
        self.blocks = nn.Sequential(*(Block(width, heads, qkv_bias=True, proj_drop=dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.project_patches = nn.Linear(width, width, bias=False)
        self.project_classes = nn.Linear(width, width, bias=False)
        # A LayerNorm across two classes could only ever give ±1.
        self.calibrate = nn.LayerNorm(classes) if classes > 2 else _LearnedScale()

    def forward(self, grid: Tensor) -> Tensor:
        """(B, h, w, d) tokens to (B, h, w, C) logits."""
        patches = self.embed(grid.flatten(1, 2))
        count = patches.shape[1]
        tokens = self.norm(self.blocks(torch.cat([patches, self.class_tokens.expand(len(patches), -1, -1)], 1)))
        patches = F.normalize(self.project_patches(tokens[:, :count]), dim=-1)
        classes = F.normalize(self.project_classes(tokens[:, count:]), dim=-1)
        return self.calibrate(patches @ classes.mT).unflatten(1, grid.shape[1:3])


class _LearnedScale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(10.0))

    def forward(self, cosines: Tensor) -> Tensor:
        return self.scale * cosines
