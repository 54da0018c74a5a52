"""What the LightningModules of both stages share: optimisers, schedules and seeding, all by step number."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.data.windows import Sample
from css_wsss.settings import Optimiser, Training

MOMENTUM = 0.9


def drop_channels(grids: Tensor, share: float, training: bool) -> Tensor:
    """Dropout on (B, h, w, d) tokens, with one draw for all of an image's, so that neighbours cannot fill in."""
    return grids * F.dropout(torch.ones_like(grids[:, :1, :1]), share) if share and training else grids


class StageModule(LightningModule, ABC):
    """Everything random follows from `seed` and `step`, so a resumed run repeats an unbroken one."""

    progress: Tensor  # the share of the steps done; a tensor, so that a compiled loss need not recompile

    def __init__(self, network: nn.Module, training: Training, steps: int, seed: int) -> None:
        super().__init__()
        self.automatic_optimization = False  # the paper's stage 2 has two optimisers
        self.network, self.schedule, self.steps, self.seed = network, training, steps, seed
        self.step = 0
        self.register_buffer("progress", torch.zeros(()), persistent=False)
        self.objective: Callable[[Sample], dict[str, Tensor]] = self.losses

    @abstractmethod
    def losses(self, batch: Sample) -> dict[str, Tensor]:
        """The total under `loss`, and its parts."""

    @abstractmethod
    def encoder_parameters(self) -> Iterable[nn.Parameter]:
        """Those that the encoder's optimiser trains; the head's takes the rest."""

    def groups(self) -> list[tuple[Optimiser, list[nn.Parameter]]]:
        in_encoder = set(self.encoder_parameters())
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups = [
            (self.schedule.encoder_optimiser, [p for p in trained if p in in_encoder]),
            (self.schedule.head_optimiser, [p for p in trained if p not in in_encoder]),
        ]
        return [group for group in groups if group[1]]

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.SGD(parameters, o.lr, MOMENTUM, weight_decay=o.weight_decay, fused=True)
            if o.kind == "sgd"
            else torch.optim.AdamW(parameters, o.lr, weight_decay=o.weight_decay, fused=True)
            for o, parameters in self.groups()
        ]

    def on_train_start(self) -> None:
        self._rates = [settings for settings, _ in self.groups()]

    def learning_rate(self, optimiser: Optimiser) -> float:
        warmed = min(1, (self.step + 1) / max(1, self.schedule.warmup_steps))
        return optimiser.lr * warmed * (1 - self.step / self.steps) ** optimiser.decay_power

    def training_step(self, batch: Sample) -> dict[str, Tensor]:
        torch.manual_seed(np.random.SeedSequence([self.seed, self.step, self.global_rank]).generate_state(1)[0])
        self.progress.fill_(self.step / self.steps)
        losses = self.objective(batch)
        self.manual_backward(losses["loss"])
        optimisers = self.optimizers()
        for optimiser, settings in zip(
            optimisers if isinstance(optimisers, list) else [optimisers], self._rates, strict=True
        ):
            optimiser.param_groups[0]["lr"] = self.learning_rate(settings)
            optimiser.step()
            optimiser.zero_grad()
        self.step += 1
        return {name: loss.detach() for name, loss in losses.items()}
