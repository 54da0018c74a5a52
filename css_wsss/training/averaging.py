"""A running average of a network's weights, which swings less from step to step than they do."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    """Averages over about the latest `share` of the steps so far, so it suits any schedule without a warm-up."""

    def __init__(self, network: nn.Module, share: float, saved: list[Tensor]) -> None:
        self.share = share
        tracked: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        tracked += [buffer for name, buffer in network.named_buffers() if "running_" in name]
        self._live = [tensor.detach() for tensor in tracked] if share else []
        self.tensors = [
            torch.empty_like(live).copy_(start) for live, start in zip(self._live, saved or self._live, strict=True)
        ]

    def update(self, step: int) -> None:
        if self.share:
            torch._foreach_lerp_(self.tensors, self._live, 1 / (1 + self.share * (step - 1)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, averaged in zip(self._live, self.tensors, strict=True):
            kept = live.clone()
            live.copy_(averaged)
            averaged.copy_(kept)
