"""Stain jitter and blur, seeded for each sample."""

import random
from typing import Any

import albumentations as A
import cv2
import numpy as np

# Optical densities of haematoxylin and eosin (Ruifrok and Johnston 2001), and the direction left over.
_HAEMATOXYLIN, _EOSIN = np.array([0.650, 0.704, 0.286]), np.array([0.072, 0.990, 0.105])
_STAINS = np.stack([_HAEMATOXYLIN, _EOSIN, np.cross(_HAEMATOXYLIN, _EOSIN)], axis=1)
_LOG_LIGHT = np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def restain(pixels: np.ndarray, strengths: tuple[float, ...], tint: tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """Multiply the amounts of haematoxylin, eosin and residual colour, and add `tint` to the log of RGB."""
    mixing = np.column_stack([_STAINS @ np.diag(strengths) @ np.linalg.inv(_STAINS), tint])
    light = cv2.exp(cv2.transform(cv2.LUT(pixels, _LOG_LIGHT), mixing))
    return cv2.convertScaleAbs(light, alpha=256, beta=-1)


class StainJitter(A.ImageOnlyTransform):
    """Unlike `A.HEStain`, this is the identity at zero strength and accepts a white patch."""

    def __init__(self, strength: float, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.strength = strength

    def get_params(self) -> dict[str, Any]:
        draws = self.random_generator.uniform(-self.strength, self.strength, 6)
        return {"strengths": tuple(np.exp(draws[:3])), "tint": tuple(draws[3:] / 5)}

    def apply(self, img: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return restain(img, params["strengths"], params["tint"])


class Appearance:
    """Changes that move no pixel, so masks and cached features stay in register."""

    def __init__(self, stain_jitter: float, blur: float) -> None:
        self.transform = A.Compose(
            [
                StainJitter(stain_jitter, p=float(stain_jitter > 0)),
                A.GaussianBlur(sigma_limit=(0.1, 1.5), p=blur),
            ]
        )

    def __call__(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # `Compose(seed=)` would give every transform, worker and epoch the same draws.
        self.transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        return self.transform(image=pixels)["image"]


def orient(array: np.ndarray, orientation: int) -> np.ndarray:
    """One of the eight flips and quarter turns of the first two axes; the first four are flips alone."""
    array = array[:: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    return array.swapaxes(0, 1) if orientation & 4 else array
