"""Scenes: patches put back together where they lay in their source image."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from css_wsss.data.patches import Patch

CACHE_BYTES = 400 * 2**20


class CachedReader:
    """Reads files through `read`, and keeps the latest up to a size in bytes."""

    def __init__(self, read: Callable[[Path], np.ndarray], limit: int = CACHE_BYTES) -> None:
        self.read = read
        self.limit = limit
        self._arrays: OrderedDict[Path, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CachedReader, (self.read, self.limit)

    def __call__(self, path: Path) -> np.ndarray:
        with self._lock:
            if path in self._arrays:
                self._arrays.move_to_end(path)
                return self._arrays[path]
        array = self.read(path)
        with self._lock:
            if self._arrays.setdefault(path, array) is array:
                self._bytes += array.nbytes
            while self._bytes > self.limit:
                self._bytes -= self._arrays.popitem(last=False)[1].nbytes
        return array


@dataclass(frozen=True, slots=True)
class Scene:
    """Patches and their (top, left, bottom, right) boxes. A patch without a place is a scene by itself."""

    patches: Sequence[Patch]
    boxes: np.ndarray
    height: int
    width: int

    @classmethod
    def of(cls, patches: Sequence[Patch], corners: np.ndarray | None = None) -> "Scene":
        corners = np.zeros((1, 2), int) if corners is None else corners - corners.min(0)
        boxes = np.hstack([corners, corners + [(patch.height, patch.width) for patch in patches]])
        return cls(patches, boxes, *boxes[:, 2:].max(0).tolist())

    @property
    def labels(self) -> np.ndarray:
        return np.array([patch.label for patch in self.patches], np.float32)

    def touching(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        tops, lefts, bottoms, rights = self.boxes.T
        return np.flatnonzero((tops < bottom) & (bottoms > top) & (lefts < right) & (rights > left))

    def compose(self, read: Callable[[Patch], np.ndarray], box: Sequence[int] | None = None) -> np.ndarray:
        """Paste what `read` gives for each patch. Gaps are 255: glass in an image, no class in a mask."""
        top, left, bottom, right = box or (0, 0, self.height, self.width)
        canvas = None
        for index in self.touching(top, left, bottom, right):
            part = read(self.patches[index])
            if canvas is None:
                canvas = np.full((bottom - top, right - left, *part.shape[2:]), 255, np.uint8)
            y, x = (self.boxes[index, :2] - (top, left)).tolist()
            part = part[max(-y, 0) : bottom - top - y, max(-x, 0) : right - left - x]
            y, x = max(y, 0), max(x, 0)
            canvas[y : y + part.shape[0], x : x + part.shape[1]] = part
        assert canvas is not None, "the box touches no patch"
        return canvas

    def covered_area(self) -> int:
        """The area of the patches' union."""
        if len(self.patches) == 1:
            return self.height * self.width
        covered = self.compose(lambda patch: np.zeros((patch.height, patch.width), np.uint8))
        return int(np.count_nonzero(covered == 0))

    def spans(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each patch, which of the rows and which of the columns it covers."""
        tops, lefts, bottoms, rights = self.boxes.T[..., None]
        in_rows, in_columns = (rows >= tops) & (rows < bottoms), (columns >= lefts) & (columns < rights)
        return in_rows.astype(np.float32), in_columns.astype(np.float32)


def label_support(in_rows: np.ndarray, in_columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(C, H, W): of the patches over each position, the share whose label has each class."""
    cover = np.maximum(in_rows.T @ in_columns, 1e-6)
    return np.stack([(in_rows.T * present) @ in_columns for present in labels.T]) / cover
