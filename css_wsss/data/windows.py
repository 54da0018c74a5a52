"""Training windows for both stages, as PyTorch data sets indexed by sample number."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset

from css_wsss.data.augment import Appearance, orient
from css_wsss.data.geometry import CELL
from css_wsss.data.images import resize, scaled
from css_wsss.data.patches import Patch
from css_wsss.data.scenes import label_support
from css_wsss.data.views import View, Views

MAX_BAGS = 48
MIN_SHARE_INSIDE = 0.9  # of a patch, for its label to describe what the window shows of it

Sample = dict[str, torch.Tensor]
Reader = Callable[[Path], np.ndarray]


def _tensors(**arrays: np.ndarray) -> Sample:
    return {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays.items()}


class Windows(Dataset[Sample]):
    """Square windows at the working scale. Where a scene is smaller, it is mirrored to fill them."""

    def __init__(self, views: Views, read: Reader, appearance: Appearance) -> None:
        self.views, self.read, self.appearance = views, read, appearance

    def image(self, view: View) -> np.ndarray:
        """(W, W, 3) uint8."""
        pixels = view.scene.compose(lambda patch: self.read(patch.path), view.box)
        window = self.views.geometry.window
        height, width = (self._working_length(length) for length in pixels.shape[:2])
        pixels = np.pad(resize(pixels, height, width), ((0, window - height), (0, window - width), (0, 0)), "reflect")
        return self.appearance(np.ascontiguousarray(orient(pixels, view.orientation)), view.rng)

    def coordinates(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The scene's row under each row of the window, and its column under each column, before orienting."""

        def along(start: int, stop: int) -> np.ndarray:
            count = self._working_length(stop - start)
            centres = start + (np.arange(count) + 0.5) * (stop - start) / count
            return np.pad(centres.astype(int), (0, self.views.geometry.window - count), "reflect")

        top, left, bottom, right = view.box
        return along(top, bottom), along(left, right)

    def _working_length(self, length: int) -> int:
        return scaled(length, self.views.geometry.window / self.views.side)


class LabelledWindows(Windows):
    """Stage 1. Every patch inside the window is a bag of tokens that carries the patch's label."""

    def __init__(self, views: Views, read: Reader, appearance: Appearance) -> None:
        super().__init__(views, read, appearance)
        self.bag_count = min(MAX_BAGS, max(len(scene.patches) for scene in views.scenes))

    def __getitem__(self, sample: int) -> Sample:
        view = self.views[sample]
        image = self.image(view)
        scene, labels = view.scene, view.scene.labels
        in_rows, in_columns = (
            span.reshape(len(span), -1, CELL).mean(2) for span in scene.spans(*self.coordinates(view))
        )
        support = label_support(in_rows, in_columns, labels)

        starts, stops = scene.boxes[:, :2], scene.boxes[:, 2:]
        shared = (np.minimum(stops, view.box[2:]) - np.maximum(starts, view.box[:2])).clip(0)
        inside = np.flatnonzero(shared.prod(1) >= MIN_SHARE_INSIDE * (stops - starts).prod(1))
        chosen = [view.anchor, *view.rng.permutation(inside[inside != view.anchor])][: self.bag_count]
        weights = np.zeros(self.bag_count, np.float32)
        weights[: len(chosen)] = [self.views.label_weight[scene.patches[index].label] for index in chosen]
        chosen += [view.anchor] * (self.bag_count - len(chosen))
        bags = in_rows[chosen, :, None] * in_columns[chosen, None, :]

        def oriented(maps: np.ndarray) -> np.ndarray:
            return orient(maps.transpose(1, 2, 0), view.orientation).transpose(2, 0, 1)

        return _tensors(
            image=image,
            bags=oriented(bags),
            labels=labels[chosen],
            weights=weights / weights.sum(),
            support=oriented(support),
        )


class MaskedWindows(Windows):
    """Stage 2. The frozen encoder gets the whole view; the CNN gets a crop of it, stained and turned afresh."""

    def __init__(
        self,
        views: Views,
        read: Reader,
        appearance: Appearance,
        *,
        read_mask: Callable[[Patch], np.ndarray],
        crop: int | None,
        crop_appearance: Appearance,
    ) -> None:
        super().__init__(views, read, appearance)
        self.read_mask, self.crop_appearance = read_mask, crop_appearance
        self.crop = min(crop or views.geometry.window, views.geometry.window)
        self.turns = views.orientations if crop else 1

    def __getitem__(self, sample: int) -> Sample:
        view = self.views[sample]
        image = self.image(view)
        rows, columns = self.coordinates(view)
        mask = view.scene.compose(self.read_mask, view.box)
        mask = orient(mask.take(rows - view.box[0], 0).take(columns - view.box[1], 1), view.orientation)

        rng = np.random.default_rng([self.views.seed, sample, 2])
        corner = rng.integers((len(image) - self.crop) // CELL, size=2, endpoint=True)
        area = tuple(slice(cell * CELL, cell * CELL + self.crop) for cell in corner)
        # For each cell of the crop, the number of the window's token that describes it.
        side = len(image) // CELL
        cells = np.arange(side**2).reshape(side, side)[tuple(slice(cell, cell + self.crop // CELL) for cell in corner)]
        crop = self.crop_appearance(np.ascontiguousarray(image[area]), rng)
        turn = int(rng.integers(self.turns))
        return _tensors(image=image, crop=orient(crop, turn), cells=orient(cells, turn), mask=orient(mask[area], turn))
