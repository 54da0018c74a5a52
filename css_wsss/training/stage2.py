"""Stage 2: the dual-path segmenter, on masks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.data.spec import IGNORED
from css_wsss.data.windows import Sample
from css_wsss.losses import UGMLoss
from css_wsss.networks import DualPath
from css_wsss.settings import Stage2
from css_wsss.training.stage_module import StageModule, drop_channels


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Zero, not NaN, for a batch without a valid pixel."""
    total = F.cross_entropy(logits.float(), target.long(), ignore_index=IGNORED, reduction="sum")
    return total / (target != IGNORED).sum().clamp(min=1)


def pick_tokens(grids: Tensor, cells: Tensor) -> Tensor:
    """From each (h, w, d) grid, the tokens that its (h', w') `cells` number."""
    return grids.flatten(1, 2)[torch.arange(len(grids), device=grids.device)[:, None, None], cells]


class Stage2Module(StageModule):
    network: DualPath

    def __init__(self, network: DualPath, settings: Stage2, steps: int, seed: int = 0) -> None:
        super().__init__(network, settings, steps, seed)
        self.pixel_loss = (
            UGMLoss(settings.margin, settings.steepness, IGNORED) if settings.loss == "ugm" else cross_entropy
        )

    def encoder_parameters(self) -> Iterable[nn.Parameter]:
        return [*self.network.structural.parameters(), *self.network.pyramid.parameters()]

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        crops, masks = batch["crop"].permute(0, 3, 1, 2), batch["mask"]
        tokens = None
        if self.network.semantic:
            grids, _ = self.network.semantic(batch["image"].permute(0, 3, 1, 2))
            tokens = drop_channels(pick_tokens(grids, batch["cells"]), self.schedule.token_dropout, self.training)
        logits = F.interpolate(self.network(crops, tokens).float().contiguous(), masks.shape[1:], mode="bilinear")
        return {"loss": self.pixel_loss(logits, masks)}
