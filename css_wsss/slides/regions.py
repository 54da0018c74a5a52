"""From one slide's annotations to boxes with labels, or to boxes with masks."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import shapely

from css_wsss.data.spec import IGNORED
from css_wsss.inference.windows import Box
from css_wsss.slides.annotations import footprint, paint
from css_wsss.slides.reader import ScaledSlide

MIN_COVER = 0.9  # of a patch, by rough regions
PRESENT_ABOVE = 0.05
MIN_SIDE = 32
MASK_SIDE = 1024


@dataclass(frozen=True)
class Region:
    area: shapely.Geometry  # in level-0 pixels
    classes: frozenset[int]  # empty for an area to leave out


class Regions:
    def __init__(self, regions: Sequence[Region], slide: ScaledSlide) -> None:
        self.slide = slide
        self.notes = Counter[str]()
        self.mixed = [region for region in regions if len(region.classes) > 1]
        # A small region drawn inside a larger one corrects it; an area to leave out beats all.
        plain = (region for region in regions if len(region.classes) <= 1)
        self.plain = sorted(plain, key=lambda region: (not region.classes, -region.area.area))
        self._tree = shapely.STRtree([region.area for region in self.plain])

    def mask(self, box: Box) -> np.ndarray:
        outline = footprint(box, self.slide.pitch)
        near = [self.plain[index] for index in sorted(self._tree.query(outline, "intersects"))]
        return paint([(r.area, min(r.classes, default=IGNORED)) for r in near], box, self.slide.pitch, IGNORED)

    def labelled_boxes(self, size: int) -> dict[Box, frozenset[int]]:
        """Half-overlapping patches inside rough regions, and the boxes that carry several classes."""
        boxes: dict[Box, frozenset[int]] = {}
        for region in self.plain:
            if region.classes:
                found = self._labelled(self._grid(region, size, size // 2), size)
                found |= self._labelled(self._leftovers(region, found, size // 2), max(size // 2, MIN_SIDE))
                if not any(region.classes <= classes for classes in found.values()):
                    found |= self._labelled([self._inscribed(region, size)], MIN_SIDE)
                if not any(region.classes <= classes for classes in found.values()):
                    self.notes["regions too small for a patch, left out"] += 1
                boxes |= found
        for region in self.mixed:
            parts = self._parts(region, size)
            if len(parts) != 1:
                self.notes[
                    "boxes cut up, each part keeping all their classes" if parts else "boxes too small, left out"
                ] += 1
            boxes |= dict.fromkeys(parts, region.classes)
        return boxes

    def masked_boxes(self) -> Iterator[tuple[Box, np.ndarray]]:
        """Tiles that do not overlap, each cropped to what was drawn in it."""
        if self.mixed:
            self.notes["regions with several classes, left out of the masks"] += len(self.mixed)
        for box in sorted({box for region in self.plain for box in self._grid(region, MASK_SIDE, MASK_SIDE)}):
            mask = self.mask(box)
            rows, columns = (np.flatnonzero((mask != IGNORED).any(axis)) for axis in (1, 0))
            if len(rows):
                top, left, bottom, right = (
                    int(rows[0]),
                    int(columns[0]),
                    int(rows[-1]) + 1,
                    int(columns[-1]) + 1,
                )
                yield (
                    (box[0] + top, box[1] + left, box[0] + bottom, box[1] + right),
                    mask[top:bottom, left:right],
                )

    def _bounds(self, area: shapely.Geometry) -> Box:
        (left, top, right, bottom), (down, across) = area.bounds, self.slide.pitch
        bottom, right = (
            min(round(bottom / down), self.slide.height),
            min(round(right / across), self.slide.width),
        )
        return max(round(top / down), 0), max(round(left / across), 0), bottom, right

    def _grid(self, region: Region, size: int, stride: int) -> list[Box]:
        """Boxes that touch the region, on a grid that the whole slide shares."""
        top, left, bottom, right = self._bounds(region.area)
        corners = product(range(top - top % stride, bottom, stride), range(left - left % stride, right, stride))
        boxes = [(y, x, min(y + size, self.slide.height), min(x + size, self.slide.width)) for y, x in corners]
        return [box for box in boxes if region.area.intersects(footprint(box, self.slide.pitch))]

    def _labelled(self, boxes: Sequence[Box], min_side: int) -> dict[Box, frozenset[int]]:
        found = {}
        for box in boxes:
            if min(box[2] - box[0], box[3] - box[1]) >= min_side:
                mask = self.mask(box)
                shares = np.bincount(mask.ravel(), minlength=256)[:IGNORED] / mask.size
                if shares.sum() >= MIN_COVER:
                    found[box] = frozenset(np.flatnonzero(shares > PRESENT_ABOVE).tolist())
        return found

    def _leftovers(self, region: Region, taken: Iterable[Box], size: int) -> list[Box]:
        """Smaller boxes where the full-sized ones did not fit, so that narrow regions are not wasted."""
        covered = shapely.union_all([footprint(box, self.slide.pitch) for box in taken])
        shapely.prepare(covered)
        return [
            box for box in self._grid(region, size, size // 2) if not covered.covers(footprint(box, self.slide.pitch))
        ]

    def _inscribed(self, region: Region, size: int) -> Box:
        radius = shapely.maximum_inscribed_circle(region.area)
        half = min(radius.length / math.sqrt(2) * 1.15, size * min(self.slide.pitch) / 2)
        return self._bounds(shapely.Point(radius.coords[0]).buffer(half))

    def _parts(self, region: Region, size: int) -> list[Box]:
        top, left, bottom, right = self._bounds(region.area)
        if min(bottom - top, right - left) < MIN_SIDE:
            return []
        rows, columns = (
            pairwise(np.linspace(start, stop, 1 + max(1, round((stop - start) / size))).astype(int).tolist())
            for start, stop in ((top, bottom), (left, right))
        )
        boxes = [(y0, x0, y1, x1) for (y0, y1), (x0, x1) in product(rows, columns)]
        outlines = [footprint(box, self.slide.pitch) for box in boxes]
        return [
            box for box, outline in zip(boxes, outlines, strict=True) if (outline & region.area).area > outline.area / 2
        ]
