"""The papers' own views of what each module does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from css_wsss.data.masks import overlay
from css_wsss.data.spec import IGNORED
from css_wsss.inference.segmenter import Segmenter, top_class
from css_wsss.losses import UGMLoss
from css_wsss.networks import C2RM, CCP
from css_wsss.report import figures


@contextmanager
def _watching(module: nn.Module) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """The first input and the output of each call."""
    calls: list[tuple[Tensor, Tensor]] = []
    with (
        module.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output))),
        torch.no_grad(),
    ):
        yield calls


def _run(segmenter: Segmenter, window: np.ndarray) -> Tensor:
    return segmenter.network(torch.tensor(window, device=segmenter.device).permute(2, 0, 1)[None])[0]


@torch.no_grad()
def most_varied(segmenter: Segmenter, windows: Sequence[np.ndarray]) -> np.ndarray:
    """The window least taken up by one class, which has the most to show."""
    return min(windows, key=lambda window: int(top_class(_run(segmenter, window)).flatten().bincount().max()))


def ccp_view(stage1: Segmenter, window: np.ndarray) -> Figure | None:
    """Each token's strength before and after CCP's gate."""
    ccp = getattr(stage1.network, "ccp", None)
    if not isinstance(ccp, CCP):
        return None
    with _watching(ccp) as whole, _watching(ccp.norm) as gated:
        grid = _run(stage1, window).shape[1:]
    before, after = (calls[0][0].norm(dim=-1).view(grid).cpu().numpy() for calls in (whole, gated))
    return figures.panels({"Window": window, "Before CCP": before, "After CCP": after, "Gain": after / before})


def c2rm_view(stage1: Segmenter, windows: Sequence[np.ndarray]) -> Figure | None:
    """The last C²RM's graph, and windows by their factors, coloured by the class that stage 1 finds most of."""
    modules = [module for module in stage1.network.modules() if isinstance(module, C2RM)]
    if not modules:
        return None
    with _watching(modules[-1]) as calls:
        classes = [int(top_class(_run(stage1, window)).flatten().mode().values) for window in windows]
        factors = modules[-1].factors(torch.cat([features.mean((2, 3), keepdim=True) for features, _ in calls]))
        adjacency = modules[-1].adjacency().cpu().numpy()
    named = dict(
        zip(("Factors Z", "Counterfactual Z − AZ"), (z.flatten(1).cpu().numpy() for z in factors), strict=True)
    )
    return figures.factor_view(adjacency, named, classes, stage1.card.dataset)


def gate_view(stage2: Segmenter, window: np.ndarray) -> Figure | None:
    """Where the CNN lets the ViT's features in."""
    gate = getattr(stage2.network, "gate", None)
    if gate is None:
        return None
    with _watching(gate) as calls:
        mask = top_class(_run(stage2, window), window.shape[:2]).cpu().numpy()
    prediction = overlay(window, mask, stage2.card.dataset)
    return figures.panels({"Window": window, "Prediction": prediction, "Gate": calls[0][1][0, 0].cpu().numpy()})


def ugm_view(stage2: Segmenter, image: np.ndarray, mask: np.ndarray, loss: UGMLoss) -> Figure:
    """α against a training mask: high where the model doubts the mask."""
    valid = mask != IGNORED
    own = torch.from_numpy(np.take_along_axis(stage2.probabilities(image), (mask * valid)[None], 0)[0])
    alpha = np.where(valid, loss.per_pixel(own, torch.zeros_like(own))[0].numpy(), np.nan)
    trained_on = overlay(image, mask, stage2.card.dataset)
    return figures.panels({"Patch": image, "Training mask": trained_on, "UGM's weight α": alpha}, limits=(0, 1))
