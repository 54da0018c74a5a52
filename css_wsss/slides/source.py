"""A slide as the sliding-window routine sees it: pixels, and which of them are tissue inside the ROI."""

import numpy as np
import shapely

from css_wsss.inference.windows import Box
from css_wsss.slides.annotations import footprint, paint
from css_wsss.slides.reader import ScaledSlide
from css_wsss.slides.thumbnail import Thumbnail
from css_wsss.slides.tissue import CELL, MARGIN, is_stained, tissue_mask


class SlideSource:
    def __init__(self, slide: ScaledSlide, roi: shapely.Geometry | None, thumbnail: Thumbnail) -> None:
        self.slide, self.roi, self.thumbnail = slide, roi, thumbnail
        self.height, self.width = slide.height, slide.width

    def read(self, box: Box) -> tuple[np.ndarray | None, np.ndarray | None]:
        top, left, bottom, right = box
        wide = (
            max(top - MARGIN, 0),
            max(left - MARGIN, 0),
            min(bottom + MARGIN, self.height),
            min(right + MARGIN, self.width),
        )
        in_roi = self.roi is None or self.roi.intersects(footprint(box, self.slide.pitch))
        # Most of a slide is glass, which a coarse level shows for a fraction of the reading.
        if self.slide.level(CELL) != self.slide.level():
            coarse = self.slide.pixels(wide, shrink=CELL)
            if not (in_roi and is_stained(coarse).any()):
                self.thumbnail.add_pixels(wide, coarse)
                return None, None
        elif not in_roi:
            return None, None
        pixels = self.slide.pixels(wide)
        self.thumbnail.add_pixels(wide, pixels)
        inner = np.s_[top - wide[0] : bottom - wide[0], left - wide[1] : right - wide[1]]
        wanted = tissue_mask(pixels)[inner]
        if self.roi is not None:
            wanted &= paint([(self.roi, 1)], box, self.slide.pitch, fill=0).view(bool)
        return pixels[inner], wanted
