"""The working scale and the window size: how large tissue looks to a network, and how much of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from css_wsss.data.scenes import Scene
from css_wsss.data.spec import DatasetSpec

CELL = 16  # working pixels a token
MIN_WINDOW, MAX_WINDOW = 64, 448
MIN_SHRUNK_PATCH = 112


@dataclass(frozen=True)
class Geometry:
    scale: float  # working pixels per pixel of a training patch
    window: int  # in working pixels


def default_scale(mpp: float | None, side: float) -> float:
    """Towards 1 µm a pixel, where tissue patterns show well, as far as a patch of that side keeps enough tokens."""
    return min(max(mpp or 1, 0.5, MIN_SHRUNK_PATCH / side), 1, MAX_WINDOW / side)


def choose_geometry(scenes: Sequence[Scene], spec: DatasetSpec, window: int, *, resize: bool) -> Geometry:
    """Use `window` where scenes can fill it; otherwise a window is about one patch."""
    sides = [max(patch.height, patch.width) for scene in scenes for patch in scene.patches]
    if resize:
        return Geometry(window / float(np.median(sides)), window)
    side = float(np.percentile(sides, 90))
    scale = spec.scale or default_scale(spec.mpp, side)
    one_patch = int(np.clip(np.ceil(side * scale / CELL - 1e-6) * CELL, MIN_WINDOW, MAX_WINDOW))
    joined = [scene for scene in scenes if len(scene.patches) > 1]
    roomy = sum(len(scene.patches) for scene in joined if scene.covered_area() * scale**2 >= 0.75 * window**2)
    return Geometry(scale, max(window, one_patch) if 2 * roomy >= len(sides) else one_patch)
