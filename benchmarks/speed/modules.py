"""MSGR and UGM against their literal equations."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.speed.timing import Bench, Row, race
from css_wsss.losses import UGMLoss
from css_wsss.networks import MSGR
from tests import literal

SCALES = (6, 8, 10, 12, 14)


def _forward(function: Callable[..., Tensor], *inputs: Tensor) -> None:
    with torch.no_grad():
        function(*inputs)


def _both_ways(function: Callable[..., Tensor], *inputs: Tensor) -> None:
    function(*inputs).square().sum().backward()
    inputs[0].grad = None


def msgr(bench: Bench) -> Iterator[Row]:
    layers = 8 if bench.large else 2
    module = MSGR(384, layers, SCALES).to(bench.device).eval()
    dense = partial(literal.msgr, module, scales=SCALES)
    for name, run in (("MSGR forward", _forward), ("MSGR forward and backward", _both_ways)):
        for batch, side in ((16, 14), (4, 28)):
            nodes = torch.randn(batch, side, side, 384, device=bench.device, requires_grad=True)
            size = f"{batch} × {side}² tokens, {layers} layers"
            yield race(name, size, partial(run, dense, nodes), partial(run, module, nodes), bench)


def ugm(bench: Bench) -> Iterator[Row]:
    for batch, side in ((8, 128), (20, 224)):
        logits = torch.randn(batch, 4, side, side, device=bench.device, requires_grad=True)
        target = torch.randint(4, (batch, side, side), device=bench.device, dtype=torch.uint8)
        ways = (partial(_both_ways, loss, logits, target) for loss in (literal.ugm, UGMLoss()))
        yield race("UGM forward and backward", f"{batch} × {side}² px, 4 classes", *ways, bench, loops=10)
