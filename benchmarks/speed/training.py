"""A training step of each `paper` network against the literal equations in eager float32."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.speed.generated import settings_for, untrained_segmenter
from benchmarks.speed.timing import Bench, Row, race
from css_wsss.data.windows import Sample
from css_wsss.inference.devices import half_precision
from css_wsss.networks import CSS, DualPath
from css_wsss.training.stage1 import Stage1Module
from css_wsss.training.stage2 import Stage2Module
from tests import literal


def _literal_stage1(network: CSS, batch: Sample) -> Tensor:
    grid, class_token = network.encoder(batch["image"].permute(0, 3, 1, 2))
    tokens, orthogonality = literal.ccp(network.ccp, grid.flatten(1, 2), class_token)
    logits = network.decoder(literal.msgr(network.msgr, tokens.view_as(grid), (10, 12, 14))).permute(0, 3, 1, 2)
    return literal.image_label_loss(logits, batch["labels"][:, 0]) + 0.1 * orthogonality


def _literal_stage2(network: DualPath, batch: Sample) -> Tensor:
    return literal.ugm(F.interpolate(network(batch["image"].permute(0, 3, 1, 2)), 224, mode="bilinear"), batch["mask"])


def _step(loss: Callable[[], Tensor], optimisers: list[torch.optim.Optimizer], dtype: torch.dtype | None) -> None:
    with torch.autocast("cuda" if dtype else "cpu", dtype, enabled=dtype is not None):
        value = loss()
    value.backward()
    for optimiser in optimisers:
        optimiser.step()
        optimiser.zero_grad()


def _batch(size: int, device: torch.device) -> Sample:
    image = torch.randint(256, (size, 224, 224, 3), dtype=torch.uint8)
    batch = {
        "image": image,
        "crop": image,
        "cells": torch.arange(14**2).view(14, 14).repeat(size, 1, 1),
        "mask": torch.randint(3, (size, 224, 224), dtype=torch.uint8),
        "bags": torch.ones(size, 1, 14, 14),
        "labels": torch.randint(2, (size, 1, 3)).float(),
        "weights": torch.ones(size, 1),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


def _race_stage(stage: str, kind: type, slow_loss: Callable[..., Tensor], bench: Bench) -> Row:
    settings = settings_for("paper")
    network = untrained_segmenter(settings, stage, 1, 224, bench.device).network.train()
    slow, fast = (kind(twin, getattr(settings, stage), steps=100) for twin in (copy.deepcopy(network), network))
    batch = _batch(fast.schedule.batch_size if bench.large else 2, bench.device)
    plain = [
        (partial(torch.optim.SGD, momentum=0.9) if o.kind == "sgd" else torch.optim.AdamW)(parameters, o.lr)
        for o, parameters in slow.groups()
    ]
    losses = torch.compile(fast.losses, mode="reduce-overhead") if bench.device.type == "cuda" else fast.losses
    ways = (
        partial(_step, partial(slow_loss, slow.network, batch), plain, None),
        partial(_step, lambda: losses(batch)["loss"], fast.configure_optimizers(), half_precision(bench.device)),
    )
    size = f"batch {len(batch['image'])}"
    return race(
        f"`paper` {stage} step", size, *ways, bench, rounds=3 if bench.large else 2, loops=10 if bench.large else 1
    )


def steps(bench: Bench) -> Iterator[Row]:
    yield _race_stage("stage1", Stage1Module, _literal_stage1, bench)
    yield _race_stage("stage2", Stage2Module, _literal_stage2, bench)
