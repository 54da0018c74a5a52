"""Reading a slide, or an ordinary image as if it were one, at any scale."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import openslide

from css_wsss.data.images import IMAGE_SUFFIXES, read_image, resize, scaled, to_rgb, walk
from css_wsss.errors import UserError
from css_wsss.inference.windows import Box

SLIDE_SUFFIXES = frozenset({".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"})
LEVEL_TOLERANCE = 1.02  # a level that is meant to be 4× smaller may record 4.003
COARSEST_MPP = 20  # beyond this, a TIFF's resolution is a default for printing, such as 72 dpi


def find_inputs(paths: Iterable[Path]) -> list[Path]:
    """Files as they are, and the images and slides in folders, each once."""
    found: list[Path] = []
    for path in paths:
        files = list(walk(path, IMAGE_SUFFIXES | SLIDE_SUFFIXES)) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path} holds no images or slides. Check the path.")
        found += files
    return list(dict.fromkeys(path.absolute() for path in found))


def is_slide(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES - {".tif", ".tiff"}:
        return False
    return path.suffix.lower() in SLIDE_SUFFIXES or openslide.OpenSlide.detect_format(path) is not None


class Slide(Protocol):
    height: int
    width: int
    mpp: tuple[float, float] | None  # down and across

    def level_for(self, downsample: float) -> int: ...

    def read(self, top: float, left: float, height: float, width: float, level: int) -> np.ndarray:
        """RGB pixels at that level, for an area given in level-0 pixels."""


class _Pyramid:
    def __init__(self, slide: openslide.OpenSlide) -> None:
        self._slide = slide
        self.width, self.height = slide.dimensions
        down, across = (float(slide.properties.get(f"openslide.mpp-{axis}", 0)) for axis in "yx")
        self.mpp = (down, across) if 0 < min(down, across) <= max(down, across) < COARSEST_MPP else None

    def level_for(self, downsample: float) -> int:
        return self._slide.get_best_level_for_downsample(downsample * LEVEL_TOLERANCE)

    def read(self, top: float, left: float, height: float, width: float, level: int) -> np.ndarray:
        scale = 1 / self._slide.level_downsamples[level]
        region = self._slide.read_region(
            (round(left), round(top)), level, (scaled(width, scale), scaled(height, scale))
        )
        pixels = np.asarray(region)
        # OpenSlide gives transparent black where nothing was scanned.
        return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if pixels[..., 3].min() == 255 else to_rgb(region)


class _Picture:
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape[:2]
        self.mpp: tuple[float, float] | None = None

    def level_for(self, downsample: float) -> int:
        return 0

    def read(self, top: float, left: float, height: float, width: float, level: int) -> np.ndarray:
        y, x = min(round(top), self.height - 1), min(round(left), self.width - 1)
        return self._pixels[y : y + scaled(height, 1), x : x + scaled(width, 1)]


@contextmanager
def open_slide(path: Path, mpp: float | None = None) -> Iterator[Slide]:
    """`mpp` replaces the recorded resolution. A slide must have one; an ordinary image need not."""
    if not is_slide(path):
        picture = _Picture(read_image(path))
        picture.mpp = (mpp, mpp) if mpp else None
        yield picture
        return
    try:
        with openslide.OpenSlide(path) as opened:
            slide = _Pyramid(opened)
            slide.mpp = (mpp, mpp) if mpp else slide.mpp
            if slide.mpp is None:
                raise UserError(
                    f"{path} records no resolution. Give its µm per pixel with --mpp "
                    "(scanners give about 0.25 at 40× and 0.5 at 20×)."
                )
            yield slide
    except openslide.OpenSlideError as error:
        raise UserError(f"{path} cannot be read as a slide ({error}). Copy or scan it again.") from error


class ScaledSlide:
    """A slide on another pixel grid, read from the best level of its pyramid."""

    def __init__(self, slide: Slide, down: float, across: float) -> None:
        self.slide = slide
        self.height, self.width = scaled(slide.height, down), scaled(slide.width, across)
        self.pitch = slide.height / self.height, slide.width / self.width  # level-0 pixels a pixel

    @property
    def mpp(self) -> tuple[float, float] | None:
        return self.slide.mpp and (self.slide.mpp[0] * self.pitch[0], self.slide.mpp[1] * self.pitch[1])

    def level(self, shrink: int = 1) -> int:
        return self.slide.level_for(min(self.pitch) * shrink)

    def pixels(self, box: Box, shrink: int = 1) -> np.ndarray:
        (top, left, bottom, right), (down, across) = box, self.pitch
        height, width = bottom - top, right - left
        pixels = self.slide.read(top * down, left * across, height * down, width * across, self.level(shrink))
        return resize(pixels, scaled(height, 1 / shrink), scaled(width, 1 / shrink))
