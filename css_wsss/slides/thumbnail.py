"""A small picture of a slide under its label map, built up block by block."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from css_wsss.data.images import scaled
from css_wsss.data.masks import overlay
from css_wsss.data.spec import IGNORED, DatasetSpec
from css_wsss.files import atomic
from css_wsss.inference.windows import Box

LONG_SIDE = 1600
LEGEND_LINE = 26
HATCH = (40, 40, 40)


class Thumbnail:
    def __init__(self, height: int, width: int) -> None:
        self.scale = min(1, LONG_SIDE / max(height, width))
        shape = scaled(height, self.scale), scaled(width, self.scale)
        self.pixels = np.full((*shape, 3), 255, np.uint8)
        self.labels = np.full(shape, IGNORED, np.uint8)
        self.uncertain = np.zeros(shape, np.uint8)

    def add_pixels(self, box: Box, pixels: np.ndarray) -> None:
        step = max(1, int(0.5 * len(pixels) / ((box[2] - box[0]) * self.scale)))
        self._paste(self.pixels, box, pixels[::step, ::step], cv2.INTER_LINEAR)

    def add_labels(self, box: Box, labels: np.ndarray, uncertain: np.ndarray) -> None:
        self._paste(self.labels, box, labels, cv2.INTER_NEAREST_EXACT)
        self._paste(self.uncertain, box, uncertain.view(np.uint8), cv2.INTER_NEAREST_EXACT)

    def _paste(self, canvas: np.ndarray, box: Box, part: np.ndarray, interpolation: int) -> None:
        top, left, bottom, right = (round(edge * self.scale) for edge in box)
        if bottom > top and right > left:
            canvas[top:bottom, left:right] = cv2.resize(part, (right - left, bottom - top), interpolation=interpolation)

    def save(self, path: Path, spec: DatasetSpec) -> None:
        picture = overlay(self.pixels, self.labels, spec)
        rows, columns = np.nonzero(self.uncertain)
        stripe = (rows + columns) % 6 < 2
        picture[rows[stripe], columns[stripe]] = HATCH
        entries = [*zip(spec.classes, spec.palette, strict=True), ("uncertain (hatched)", HATCH)]
        height, width = self.labels.shape
        page = Image.new("RGB", (width + 240, max(height, LEGEND_LINE * len(entries) + 16)), "white")
        page.paste(Image.fromarray(picture))
        pen, font = ImageDraw.Draw(page), ImageFont.load_default(16)
        for line, (name, colour) in enumerate(entries):
            y = 12 + line * LEGEND_LINE
            pen.rectangle((width + 12, y, width + 30, y + 18), colour)
            pen.text((width + 38, y), name, "black", font)
        with atomic(path) as partial:
            page.save(partial, "JPEG", quality=90)
