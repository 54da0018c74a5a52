"""From stage 1's CAMs and the patches' labels to a mask for every training patch."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from css_wsss.data.images import white_background
from css_wsss.data.masks import write_mask
from css_wsss.data.patches import Patch
from css_wsss.data.scenes import Scene, label_support
from css_wsss.data.spec import IGNORED
from css_wsss.inference.segmenter import Segmenter, top_class
from css_wsss.progress import progress
from css_wsss.threads import batched, thread_map

CHUNK_PATCHES = 128
SUPPORT_POWER = 2
SUPPORT_FLOOR = 1e-4

Reader = Callable[[Path], np.ndarray]


def gate_by_labels(logits: Tensor, support: Tensor) -> Tensor:
    """Weigh each class by how many of the patches over a position have it in their labels."""
    return logits + SUPPORT_POWER * torch.log(support + SUPPORT_FLOOR)


def mask_path(folder: Path, patch: Patch) -> Path:
    return folder / f"{patch.name}.png"


def pseudo_masks(segmenter: Segmenter, scenes: Sequence[Scene], read: Reader) -> Iterator[tuple[Patch, np.ndarray]]:
    images = thread_map(lambda scene: (scene, scene.compose(lambda patch: read(patch.path))), scenes)
    for (scene, pixels), logits in segmenter.logits(((scene, pixels), pixels) for scene, pixels in images):
        logits = F.interpolate(logits[None], pixels.shape[:2], mode="bilinear")[0]
        if len(scene.patches) > 1:
            support = label_support(*scene.spans(np.arange(scene.height), np.arange(scene.width)), scene.labels)
            logits = gate_by_labels(logits, torch.from_numpy(support).to(logits.device))
        white = white_background(pixels) if segmenter.card.dataset.white_background else None
        for patch, (top, left, bottom, right) in zip(scene.patches, scene.boxes.tolist(), strict=True):
            present = np.flatnonzero(patch.label).astype(np.uint8)
            mask = present.take(top_class(logits[present.tolist(), top:bottom, left:right]).cpu().numpy())
            if white is not None:
                mask[white[top:bottom, left:right]] = IGNORED
            yield patch, mask


def export_pseudo_masks(
    segmenter: Segmenter,
    scenes: Sequence[Scene],
    read: Reader,
    folder: Path,
    rank: int = 0,
    processes: int = 1,
) -> None:
    """Write the masks that are missing, in this process's share of the scenes."""
    chunks = list(batched(scenes, CHUNK_PATCHES, lambda scene: len(scene.patches)))[rank::processes]
    total = sum(len(scene.patches) for chunk in chunks for scene in chunk)
    # Whole chunks are redone, so that batches, and with them rounding, are those of an unbroken export.
    todo = [c for c in chunks if not all(mask_path(folder, p).exists() for scene in c for p in scene.patches)]
    done = total - sum(len(scene.patches) for chunk in todo for scene in chunk)
    masks = (item for chunk in todo for item in pseudo_masks(segmenter, chunk, read))
    written = thread_map(lambda item: write_mask(mask_path(folder, item[0]), item[1], segmenter.card.dataset), masks)
    for _ in progress(written, "Pseudo-masks", total=total, initial=done, unit="patch"):
        pass
