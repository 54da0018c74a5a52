"""Which piece of which scene the n-th training sample shows. A pure function of n, so runs resume exactly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from css_wsss.data.geometry import Geometry
from css_wsss.data.scenes import Scene


@dataclass(frozen=True)
class View:
    scene: Scene
    anchor: int  # the patch of the scene that the view was placed around
    box: tuple[int, int, int, int]  # top, left, bottom, right
    orientation: int
    rng: np.random.Generator  # for whatever else belongs to this view


class Views:
    """Windows placed around patches, with rare label sets drawn more often.

    With `repeats`, there is a fixed pool of that many views for each window's worth of tissue. The pool is the
    same for every seed and both stages, so a frozen encoder need see each view once. Without, every view is new.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        geometry: Geometry,
        *,
        repeats: int | None,
        balance: float,
        quarter_turns: bool,
        seed: int,
    ) -> None:
        self.scenes, self.geometry, self.repeats, self.seed = scenes, geometry, repeats, seed
        self.side = round(geometry.window / geometry.scale)
        self.orientations = 8 if quarter_turns else 4
        labels = [patch.label for scene in scenes for patch in scene.patches]
        self.label_weight = {label: count**-balance for label, count in Counter(labels).items()}
        weights = np.array([self.label_weight[label] for label in labels])
        self._cumulative = np.cumsum(weights) / weights.sum()
        self._first_patch = np.cumsum([0] + [len(scene.patches) for scene in scenes])
        self.per_epoch = round(sum(np.clip(s.covered_area() / self.side**2, 1, len(s.patches)) for s in scenes))
        self.pool = self.per_epoch * (repeats or 1)
        self._shuffled = (-1, np.empty(0, int), 0.0)

    def __getitem__(self, sample: int) -> View:
        lap, position = divmod(sample, self.pool)
        if self._shuffled[0] != lap:
            rng = np.random.default_rng([self.seed, lap])
            self._shuffled = (lap, rng.permutation(self.pool), rng.random())
        _, order, offset = self._shuffled
        slot = int(order[position])
        if self.repeats:
            return self.from_pool(slot)
        rng = np.random.default_rng([self.seed, lap, slot, 1])
        return self._place(slot + offset, int(rng.integers(self.orientations)), rng)

    def from_pool(self, slot: int) -> View:
        return self._place(slot + 0.5, slot % self.orientations, np.random.default_rng(slot))

    def _place(self, position: float, orientation: int, rng: np.random.Generator) -> View:
        # Evenly spaced draws give each patch its due share, which random draws do only on average.
        patch = int(np.searchsorted(self._cumulative[:-1], position / self.pool))
        index = int(np.searchsorted(self._first_patch, patch, side="right")) - 1
        scene, anchor = self.scenes[index], patch - int(self._first_patch[index])
        size = np.array([scene.height, scene.width])
        ends = np.sort([scene.boxes[anchor, :2], scene.boxes[anchor, 2:] - self.side], axis=0)
        start = np.clip(rng.integers(ends[0], ends[1], endpoint=True), 0, np.maximum(size - self.side, 0))
        (top, left), (bottom, right) = start.tolist(), np.minimum(start + self.side, size).tolist()
        return View(scene, anchor, (top, left, bottom, right), orientation, rng)
