"""Telling tissue from glass. The rule is local, so blocks of a slide agree along their edges."""

import cv2
import numpy as np

CELL = 8  # pixels that are judged together
MARGIN = 8 * CELL  # how far a pixel can change the verdict
MIN_PINKNESS = 10  # both stains absorb green; glass has a pink cast of up to about half this
MIN_CHROMA = 30  # anything else that has a colour, such as pigment or pen
GAP = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
SPECK = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))


def is_stained(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(pixels.astype(np.int16), -1, 0)
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return (red + blue - 2 * green > 2 * MIN_PINKNESS) | (chroma > MIN_CHROMA)


def tissue_mask(pixels: np.ndarray) -> np.ndarray:
    """Stained areas with small gaps closed and specks removed, as booleans."""
    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, -height % CELL, 0, -width % CELL, cv2.BORDER_REPLICATE)
    cells = cv2.resize(padded, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    mask = cv2.morphologyEx(is_stained(cells) * np.uint8(255), cv2.MORPH_CLOSE, GAP)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, SPECK)
    return cv2.resize(mask, None, fx=CELL, fy=CELL)[:height, :width] > 127
