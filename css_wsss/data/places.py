"""Joining patches into scenes, only where their pixels show that the stated places fit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from css_wsss.data.patches import Patch
from css_wsss.data.scenes import Scene

# Pixels per unit of the stated coordinates, which may count pixels of another magnification.
MAGNIFICATIONS = (1.0, 0.5, 0.25, 0.125, 2.0, 4.0)
SCENE_SIDE = 2048  # a slide is cut into scenes of this size, which bounds memory
TRIAL_PAIRS = 100
MIN_OVERLAP_CORRELATION = 0.9
MIN_SEAM_CORRELATION = 0.6
SEAM_TOLERANCE = 0.15

Reader = Callable[[Path], np.ndarray]
Group = tuple[list[Patch], np.ndarray]


def build_scenes(patches: Sequence[Patch], read: Reader) -> list[Scene]:
    placed = [patch for patch in patches if patch.place is not None]
    magnification = max(MAGNIFICATIONS, key=lambda m: _trial_fits(placed, m, read))
    scenes = [Scene.of([patch]) for patch in patches if patch.place is None]
    for members, corners in _groups(placed, magnification):
        joined = DisjointSet(range(len(members)))
        for a, b in _neighbours(members, corners):
            if not joined.connected(a, b) and _fit(members, corners, a, b, read):
                joined.merge(a, b)
        for indices in sorted(map(sorted, joined.subsets())):
            scenes.append(Scene.of([members[i] for i in indices], corners[indices]))
    return scenes


def _trial_fits(patches: list[Patch], magnification: float, read: Reader) -> int:
    verdicts = (
        _fit(members, corners, a, b, read)
        for members, corners in _groups(patches, magnification)
        for a, b in islice(_neighbours(members, corners), TRIAL_PAIRS // 10)
    )
    return sum(islice(verdicts, TRIAL_PAIRS))


def _groups(patches: list[Patch], magnification: float) -> Iterator[Group]:
    """Patches of one source and one square of it, with their (y, x) corners in pixels."""
    cells = defaultdict(list)
    for patch in patches:
        assert patch.place is not None
        x, y = (int(position * magnification) for position in patch.place)
        cells[patch.source, y // SCENE_SIDE, x // SCENE_SIDE].append((patch, (y, x)))
    for cell in cells.values():
        yield [patch for patch, _ in cell], np.array([corner for _, corner in cell])


def _neighbours(patches: list[Patch], corners: np.ndarray) -> list[list[int]]:
    """Pairs that overlap or share at least half an edge, the nearest first."""
    sizes = np.array([(patch.height, patch.width) for patch in patches])
    pairs = KDTree(corners).query_pairs(sizes.max(), p=np.inf, output_type="ndarray")
    a, b = pairs.T
    shared = np.minimum(corners[a] + sizes[a], corners[b] + sizes[b]) - np.maximum(corners[a], corners[b])
    touch = (shared >= 0).all(1) & (2 * shared >= np.minimum(sizes[a], sizes[b])).any(1)
    order = np.lexsort((b, a, -shared.prod(1)))
    return pairs[order][touch[order]].tolist()


def _fit(patches: list[Patch], corners: np.ndarray, a: int, b: int, read: Reader) -> bool:
    # Green carries most of the contrast in H&E.
    first, second = read(patches[a].path)[..., 1], read(patches[b].path)[..., 1]
    start = np.maximum(corners[a], corners[b])
    stop = np.minimum(corners[a] + first.shape, corners[b] + second.shape)
    (ay, ax), (by, bx), (height, width) = start - corners[a], start - corners[b], stop - start
    if height and width:
        shared = first[ay : ay + height, ax : ax + width], second[by : by + height, bx : bx + width]
        return _correlation(*shared) > MIN_OVERLAP_CORRELATION
    if height:
        first, second, ay, ax, by, bx, width = first.T, second.T, ax, ay, bx, by, height
    first, second = first[:, ax : ax + width], second[:, bx : bx + width]
    upper, lower = (first, second) if ay > by else (second, first)
    # Across a true seam, two rows are about as alike as neighbouring rows inside a patch.
    inside = min(_correlation(upper[-2], upper[-1]), _correlation(lower[0], lower[1]))
    return _correlation(upper[-1], lower[0]) > max(MIN_SEAM_CORRELATION, inside - SEAM_TOLERANCE)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Zero for blank areas, which fit anywhere and so prove nothing."""
    first, second = (np.subtract(part, part.mean(), dtype=np.float32) for part in (first, second))
    spread = cv2.norm(first) * cv2.norm(second)
    return float((first * second).sum() / spread) if spread > first.size else 0.0
