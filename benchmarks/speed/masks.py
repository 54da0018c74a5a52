"""Exporting and scoring masks."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import cv2
import numpy as np
import torch
from monai.metrics import compute_hausdorff_distance, compute_iou
from PIL import Image
from torch.nn import functional as F

from benchmarks.speed.generated import settings_for, untrained_segmenter, write_patches
from benchmarks.speed.timing import Bench, Row, race
from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.images import read_image
from css_wsss.data.masks import colour_table, write_mask
from css_wsss.data.patches import Patch
from css_wsss.data.places import build_scenes
from css_wsss.data.scenes import CachedReader
from css_wsss.data.spec import load_spec
from css_wsss.data.synthetic import SPEC
from css_wsss.evaluation import evaluate_folders
from css_wsss.inference.pseudo_masks import export_pseudo_masks
from css_wsss.inference.segmenter import Segmenter


@torch.no_grad()
def _export_one_by_one(segmenter: Segmenter, patches: Sequence[Patch], scratch: Path) -> None:
    out = Path(mkdtemp(dir=scratch))
    for patch in patches:
        image = Image.open(patch.path).convert("RGB")
        small = np.array(image.resize((segmenter.card.window,) * 2, Image.Resampling.BOX))
        pixels = torch.from_numpy(small).permute(2, 0, 1)[None].to(segmenter.device)
        views = segmenter.network(pixels), segmenter.network(pixels.flip(3)).flip(3)
        cams = np.mean([F.interpolate(view, image.size, mode="bilinear")[0].cpu().numpy() for view in views], 0)
        cams[np.array(patch.label) == 0] = -np.inf
        mask = Image.fromarray(cams.argmax(0).astype(np.uint8))
        mask.putpalette(colour_table(SPEC).tobytes())
        mask.save(out / f"{patch.name}.png")


def _export(segmenter: Segmenter, patches: Sequence[Patch], scratch: Path) -> None:
    read = CachedReader(read_image)
    export_pseudo_masks(segmenter, build_scenes(patches, read), read, Path(mkdtemp(dir=scratch)))


def export(bench: Bench) -> Iterator[Row]:
    """`lite`'s stage 1 at half scale, with two views."""
    settings = settings_for("lite")
    lone, joined = (untrained_segmenter(settings, "stage1", 0.5, window, bench.device) for window in (112, 224))
    lone.views = joined.views = 2
    for count, stride in ((32, None), (4096 if bench.large else 128, None), (4096 if bench.large else 128, 112)):
        patches = read_catalogue(
            write_patches(bench.scratch / f"export{count}-{stride}", count, 224, stride), SPEC
        ).train
        ways = (
            partial(_export_one_by_one, lone, patches, bench.scratch),
            partial(_export, joined if stride else lone, patches, bench.scratch),
        )
        size = f"{count} {'half-overlapping' if stride else 'lone'} patches"
        yield race("`pseudo-masks export`", size, *ways, bench, rounds=2 if count < 100 else 1)


def _evaluate_with_monai(predictions: Path, truths: Path) -> None:
    for path in sorted(truths.iterdir()):
        masks = (torch.from_numpy(np.array(Image.open(file))) for file in (predictions / path.name, path))
        one_hot = [(mask == torch.arange(4).view(4, 1, 1))[None] for mask in masks]
        with warnings.catch_warnings(action="ignore"):
            compute_iou(*one_hot)
            compute_hausdorff_distance(*one_hot, include_background=True, percentile=95)


def evaluate(bench: Bench) -> Iterator[Row]:
    spec, rng = load_spec("bcss"), np.random.default_rng(0)
    for count in (200, 5000):
        folders = bench.scratch / f"pred{count}", bench.scratch / f"truth{count}"
        for number in range(count):
            field = rng.normal(size=(3, 3, 4)).astype(np.float32) + rng.normal(size=4).astype(np.float32)
            for folder in folders:
                noisy = field + 0.3 * rng.standard_normal(field.shape, np.float32)
                mask = cv2.resize(noisy, (224, 224), interpolation=cv2.INTER_CUBIC).argmax(2).astype(np.uint8)
                write_mask(folder / f"{number}.png", mask, spec)
        ways = partial(_evaluate_with_monai, *folders), partial(evaluate_folders, *folders, spec)
        yield race("`evaluate` against MONAI", f"{count} masks of 224²", *ways, bench, rounds=2 if count < 1000 else 1)
