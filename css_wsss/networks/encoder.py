"""timm encoders behind two small interfaces. Each normalises its own input."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.errors import UserError
from css_wsss.networks.feature_cache import FeatureCache, weights_digest
from css_wsss.networks.weights import Backbone

TOKEN_STRIDE = 16


class Standardise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("std", std)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).div_(self.std)


def _pixel_standardiser(model: Any) -> Standardise:
    mean, std = (255 * torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    return Standardise(mean, std)


class VitEncoder(nn.Module):
    """A ViT's tokens, one for every 16 pixels whatever its own patch size, from one or several blocks."""

    def __init__(
        self, backbone: Backbone, window: int = 224, layers: Sequence[int] = (-1,), frozen: bool = True
    ) -> None:
        super().__init__()
        self.vit: Any = backbone.build(num_classes=0, dynamic_img_size=True)
        if not hasattr(self.vit, "num_prefix_tokens") or not hasattr(self.vit, "set_input_size"):
            raise UserError(f"{backbone.name} is not a plain vision transformer. Choose a vit_ or eva model.")
        depth = len(self.vit.blocks)
        if not all(-depth <= layer < depth for layer in layers):
            raise UserError(f"{backbone.name} has blocks 0 to {depth - 1}. Change the encoder's `layers`.")
        self.layers = sorted({layer % depth for layer in layers})
        self.patch: int = self.vit.patch_embed.patch_size[0]
        self.width: int = self.vit.embed_dim * len(self.layers)
        self.pixels = _pixel_standardiser(self.vit)
        # Resample the position embedding once, here, instead of in every pass.
        self.vit.set_input_size(img_size=(window // TOKEN_STRIDE * self.patch,) * 2)
        self.vit.prune_intermediate_layers(self.layers)
        self.frozen = frozen
        self.vit.requires_grad_(not frozen)
        self.features = Standardise(torch.zeros(self.width), torch.ones(self.width))
        self._cache: tuple[FeatureCache, str] | None = None
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.vit.train(mode and not self.frozen)
        return self

    def use_cache(self, cache: FeatureCache) -> None:
        if self.frozen:
            self._cache = cache, f"{weights_digest(self.vit)}{weights_digest(self.pixels)}{self.layers}"

    @torch.no_grad()
    def calibrate(self, images: Tensor) -> None:
        """Give each channel zero mean and unit variance on this tissue, which frozen features lack."""
        std, mean = torch.std_mean(self._tokens(images)[:, 1:].flatten(0, 1).float(), 0)
        self.features.mean.copy_(mean)
        self.features.std.copy_(std.clamp(min=1e-3))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The token grid (B, h, w, d) and the class token (B, d)."""
        tokens = self.features(self._tokens(images))
        return tokens[:, 1:].unflatten(1, _grid(images)), tokens[:, 0]

    def _tokens(self, images: Tensor) -> Tensor:
        # A GPU encodes a view faster than the host can look it up.
        if self._cache and images.is_cpu:
            cache, identity = self._cache
            return cache.fetch(identity, images, self._encode)
        return self._encode(images)

    def _encode(self, images: Tensor) -> Tensor:
        size = tuple(cells * self.patch for cells in _grid(images))
        images = self.pixels(images)
        if size != images.shape[2:]:
            images = F.interpolate(images, size, mode="bilinear")
        has_class_token = self.vit.cls_token is not None
        blocks = self.vit.forward_intermediates(
            images,
            self.layers,
            return_prefix_tokens=has_class_token,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        pairs = blocks if has_class_token else [(patches, patches.mean(1, keepdim=True)) for patches in blocks]
        return torch.cat([torch.cat([prefix[:, :1], patches], 1) for patches, prefix in pairs], 2)


def _grid(images: Tensor) -> tuple[int, int]:
    return -(-images.shape[2] // TOKEN_STRIDE), -(-images.shape[3] // TOKEN_STRIDE)


class CnnEncoder(nn.Module):
    """A CNN's feature maps, finest first. Stage 1 has stride 4, and each further stage doubles it."""

    def __init__(
        self,
        backbone: Backbone,
        stages: Sequence[int],
        *,
        output_stride: int | None = None,
        frozen_norm: bool = False,
        frozen_stages: int = 0,
    ) -> None:
        super().__init__()
        dilation = {"output_stride": output_stride} if output_stride else {}
        # Counted from the end, because not every CNN reports its stem.
        indices = tuple(stage - 5 for stage in stages)
        self.cnn: Any = backbone.build(features_only=True, out_indices=indices, **dilation)
        if frozen_norm:
            freeze_batch_norm_2d(self.cnn)
        if frozen_stages:
            self._freeze_up_to(self.cnn.feature_info.module_name(frozen_stages - 5))
        self.cnn.to(memory_format=torch.channels_last)
        self.channels: list[int] = self.cnn.feature_info.channels()
        self.pixels = _pixel_standardiser(self.cnn)

    def _freeze_up_to(self, stage: str) -> None:
        # timm flattens some CNNs, which turns the dots of a stage's name into underscores.
        prefix = f"{stage}.".replace(".", "_")
        reached = False
        for name, parameter in self.cnn.named_parameters():
            inside = name.replace(".", "_").startswith(prefix)
            if reached and not inside:
                return
            reached = inside
            parameter.requires_grad_(False)

    def forward(self, images: Tensor, after_stages: nn.ModuleList | None = None) -> list[Tensor]:
        """`after_stages` has a module for each map, whose output also feeds the stages that follow."""
        features = self.pixels(images).contiguous(memory_format=torch.channels_last)
        if after_stages is None:
            return self.cnn(features)
        maps: list[Tensor] = []
        for name, stage in self.cnn.items():
            features = stage(features)
            if name in self.cnn.return_layers:
                features = after_stages[len(maps)](features)
                maps.append(features)
        return maps
