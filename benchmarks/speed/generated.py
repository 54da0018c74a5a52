"""Inputs and networks of any size."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
import torch
from PIL import Image

from css_wsss import __version__
from css_wsss.data.synthetic import SPEC, draw_tissue
from css_wsss.inference.architecture import build_network, self_contained, untrained
from css_wsss.inference.card import Card
from css_wsss.inference.segmenter import Segmenter
from css_wsss.recipes import resolve
from css_wsss.settings import Settings

TILE = 256
TINY = Path(__file__).parents[2] / "tests" / "tiny.yaml"


def settings_for(recipe: str, **overrides: Any) -> Settings:
    return resolve({"recipe": recipe, "data": ".", "dataset": SPEC.model_dump(), **overrides})


def untrained_segmenter(settings: Settings, stage: str, scale: float, window: int, device: torch.device) -> Segmenter:
    """Speed does not depend on the weights."""
    described = self_contained(getattr(settings, stage))
    network = build_network(described, len(SPEC.classes), window, untrained).eval().to(device)
    return Segmenter(
        network, Card(version=__version__, dataset=SPEC, scale=scale, window=window, views=1, network=described)
    )


def write_patches(folder: Path, count: int, side: int, stride: int | None = None) -> Path:
    """Labelled patches: lone ones, or with `stride` overlapping ones whose names give their places."""
    (folder / "train").mkdir(parents=True)
    across = 8
    image = draw_tissue(np.random.default_rng(0), *(side + (across - 1) * (stride or side),) * 2)[0]
    originals: list[Path] = []
    for number in range(count):
        source, place = divmod(number, across**2)
        y, x = ((stride or side) * step for step in divmod(place, across))
        label = [[1, 1, 0], [0, 1, 1], [1, 0, 0]][place % 3]
        path = folder / "train" / (f"s{source}-{x}-{y}-{label}.png" if stride else f"p{number}{label}.png")
        if source:
            os.link(originals[place], path)
        else:
            Image.fromarray(image[y : y + side, x : x + side]).save(path)
            originals.append(path)
    return folder


def write_slide(path: Path, side: int, mpp: float, tissue_every: int = 1) -> Path:
    """A JPEG pyramid. One square of 2,048 px in `tissue_every` is tissue, and the rest glass."""
    square = draw_tissue(np.random.default_rng(0), 2048, 2048)[0]
    glass = imagecodecs.jpeg8_encode(np.full((TILE, TILE, 3), 244, np.uint8))

    def tiles(step: int) -> Iterator[bytes]:
        small, count = np.ascontiguousarray(square[::step, ::step]), 2048 // step // TILE
        cut = {
            (y, x): imagecodecs.jpeg8_encode(small[y * TILE : (y + 1) * TILE, x * TILE : (x + 1) * TILE], 85)
            for y, x in np.ndindex(count, count)
        }
        for y, x in np.ndindex(*(-(-(side // step) // TILE),) * 2):
            yield glass if (y // count * 5 + x // count) % tissue_every else cut[y % count, x % count]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 8):
            tiff.write(
                tiles(step),
                shape=(side // step, side // step, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(step > 1),
                resolution=(1e4 / mpp / step,) * 2,
                resolutionunit="CENTIMETER",
            )
    return path
