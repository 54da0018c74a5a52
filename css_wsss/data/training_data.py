"""A checked data folder, arranged for training: split, joined into scenes, and given a geometry."""

from functools import cached_property

import numpy as np

from css_wsss.data.augment import Appearance
from css_wsss.data.catalogue import Catalogue
from css_wsss.data.geometry import Geometry, choose_geometry
from css_wsss.data.holdout import hold_out
from css_wsss.data.images import read_image
from css_wsss.data.patches import Patch
from css_wsss.data.places import build_scenes
from css_wsss.data.scenes import CachedReader, Scene
from css_wsss.data.views import Views
from css_wsss.data.windows import Windows
from css_wsss.settings import Windows as WindowSettings

SAMPLE_PIXELS = 3_000_000
MAX_SCORED_PATCHES = 2000


class TrainingData:
    def __init__(self, catalogue: Catalogue, settings: WindowSettings) -> None:
        self.catalogue, self.settings = catalogue, settings
        self.read = CachedReader(read_image)
        self.train, self.held_out = (catalogue.train, []) if catalogue.val else hold_out(catalogue.train)

    def scenes_of(self, patches: list[Patch]) -> list[Scene]:
        return build_scenes(patches, self.read) if self.settings.context else [Scene.of([p]) for p in patches]

    @cached_property
    def scenes(self) -> list[Scene]:
        return self.scenes_of(self.train)

    @cached_property
    def geometry(self) -> Geometry:
        return choose_geometry(self.scenes, self.catalogue.spec, self.settings.size, resize=self.settings.resize)

    @property
    def scored_patches(self) -> list[Patch]:
        return self.held_out[:: 1 + len(self.held_out) // MAX_SCORED_PATCHES]

    def appearance(self) -> Appearance:
        return Appearance(self.settings.stain_jitter, self.settings.blur)

    def views(self, seed: int) -> Views:
        settings = self.settings
        return Views(
            self.scenes,
            self.geometry,
            repeats=settings.repeats,
            balance=settings.balance,
            quarter_turns=settings.quarter_turns,
            seed=seed,
        )

    def sample(self) -> np.ndarray:
        """(N, W, W, 3) windows from all over the training tissue, the same for every seed."""
        views = self.views(seed=0)
        windows = Windows(views, self.read, self.appearance())
        count = max(2, min(views.pool, SAMPLE_PIXELS // self.geometry.window**2))
        slots = np.linspace(0, views.pool - 1, count).astype(int)
        return np.stack([windows.image(views.from_pool(slot)) for slot in slots.tolist()])
