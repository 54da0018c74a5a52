"""H&E-like tissue with true masks, for the demo and the tests."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from css_wsss.data.augment import restain
from css_wsss.data.masks import write_mask
from css_wsss.data.spec import DatasetSpec, save_spec
from css_wsss.files import atomic

SPEC = DatasetSpec(
    name="demo",
    classes=("tumour", "stroma", "lymphocytes"),
    colours=("#d62728", "#2ca02c", "#1f5fd6"),
    mpp=1.0,
)
# For each class: cytoplasm colour, nucleus colour, nuclei per 1,000 pixels, and a nucleus's two radii.
LOOKS = (
    ((196, 140, 196), (104, 58, 148), 5.0, (5.0, 4.0)),
    ((236, 168, 200), (120, 72, 150), 1.3, (6.0, 1.4)),
    ((222, 184, 216), (56, 32, 112), 20.0, (2.2, 2.2)),
)
PRESENT_ABOVE = 0.05


def _noise(rng: np.random.Generator, height: int, width: int, grain: tuple[int, int]) -> np.ndarray:
    coarse = rng.standard_normal((height // grain[0] + 2, width // grain[1] + 2), dtype=np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def draw_tissue(rng: np.random.Generator, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image and its mask."""
    mask = np.argmax([_noise(rng, height, width, (150, 150)) for _ in LOOKS], axis=0).astype(np.uint8)
    texture = np.where(mask == 1, 14 * _noise(rng, height, width, (3, 28)), 7 * _noise(rng, height, width, (6, 6)))
    colours = np.array([look[0] for look in LOOKS], np.float32)
    image = (cv2.GaussianBlur(colours[mask], (0, 0), 2) + texture[..., None]).clip(0, 255).astype(np.uint8)
    for index, (_, nucleus, density, radii) in enumerate(LOOKS):
        for y, x in rng.integers((height, width), size=(round(density * height * width / 1000), 2)).tolist():
            if mask[y, x] == index:
                axes = tuple((2 * np.array(radii) * rng.uniform(0.75, 1.25, 2)).tolist())
                angle = rng.normal(0, 15) if index == 1 else rng.uniform(0, 180)
                shade = (np.array(nucleus) * rng.uniform(0.8, 1.2)).tolist()
                cv2.ellipse(image, ((x, y), axes, angle), shade, -1, cv2.LINE_AA)
    image = (cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
    return restain(image, tuple(rng.uniform(0.85, 1.15, 3))), mask


def write_demo_data(
    folder: Path,
    *,
    sources: tuple[int, int, int] = (12, 3, 4),
    side: int = 384,
    patch: int = 96,
    seed: int = 0,
) -> Path:
    """Write train, val and test splits from that many source images each, and return the spec's path."""
    rng = np.random.default_rng(seed)

    def save(path: Path, pixels: np.ndarray) -> None:
        with atomic(path, sync=False) as partial:
            Image.fromarray(pixels).save(partial, compress_level=1)

    for split, count in zip(("train", "val", "test"), sources, strict=True):
        for number in range(count):
            image, mask = draw_tissue(rng, side, side)
            if split != "train":
                save(folder / split / "img" / f"{split}{number}.png", image)
                write_mask(folder / split / "mask" / f"{split}{number}.png", mask, SPEC)
                continue
            for y in range(0, side - patch + 1, patch // 2):
                for x in range(0, side - patch + 1, patch // 2):
                    area = np.s_[y : y + patch, x : x + patch]
                    label = [int((mask[area] == index).mean() > PRESENT_ABOVE) for index in range(len(LOOKS))]
                    save(folder / "train" / f"slide{number}-{x}-{y}-{label}.png", image[area])
    save_spec(SPEC, folder / "spec.yaml")
    return folder / "spec.yaml"
