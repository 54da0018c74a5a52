"""Reading images as 8-bit RGB, however they were saved."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from css_wsss.errors import UserError

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"})
MAX_PIXELS = 500_000_000
WHITE_ABOVE = 200
MIN_WHITE_AREA = 50

# Pillow's own limit is below a large region of tissue; `open_image` applies ours.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(folder: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> Iterator[Path]:
    """The files under `folder` with one of the suffixes, in a fixed order, without system clutter."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        base = Path(parent)
        for name in sorted(names):
            if not is_clutter(name) and name[name.rfind(".") :].lower() in suffixes:
                yield base / name


def open_image(path: Path) -> Image.Image:
    """Decode a file fully and turn it upright."""
    too_large = f"{path} has more than {MAX_PIXELS:,} pixels. Save it as a tiled TIFF, which is read in parts."
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UserError(too_large)
            deep = any(";16" in str(tile.args) for tile in image.tile)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            image.info["16-bit"] = deep
            return image
    except Image.DecompressionBombError as error:
        raise UserError(too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error


def to_rgb(image: Image.Image, source: object = "The image") -> np.ndarray:
    """(H, W, 3) uint8, with transparent pixels on white, as glass is."""
    deep = image.info.get("16-bit")
    if image.mode in ("F", "I"):
        raise UserError(f"{source} has 32-bit pixels, whose range is unknown. Save it as 8-bit RGB.")
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    if deep and pixels.max() < 16:
        raise UserError(f"{source} is 16-bit but uses 12 bits or fewer, so it reads as black. Save it as 8-bit.")
    return pixels


def read_image(path: Path) -> np.ndarray:
    return to_rgb(open_image(path), path)


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def scaled(length: float, scale: float) -> int:
    return max(1, round(length * scale))


def white_background(pixels: np.ndarray) -> np.ndarray:
    """Where the image is white over an area too large to be a gap between cells."""
    white = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > WHITE_ABOVE).astype(np.uint8)
    _, components = cv2.connectedComponents(white, connectivity=4)
    large = np.bincount(components.ravel()) >= MIN_WHITE_AREA
    large[0] = False
    return large.take(np.asarray(components, np.intp))
