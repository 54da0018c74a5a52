"""A data folder, read once from end to end so that every fault shows before training starts."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from css_wsss.data.images import read_image
from css_wsss.data.layout import Pair, find_pairs, find_root
from css_wsss.data.masks import read_mask, value_counts
from css_wsss.data.patches import Patch, find_patches
from css_wsss.data.spec import DatasetSpec
from css_wsss.errors import UserError, raise_together
from css_wsss.progress import progress
from css_wsss.threads import batched, thread_map

MAX_PATCH_SIDE = 4096
MIN_PATCH_SIDE = 16

Item = TypeVar("Item")
Found = TypeVar("Found")


@dataclass(frozen=True)
class Catalogue:
    spec: DatasetSpec
    train: list[Patch]
    val: list[Pair]
    test: list[Pair]
    fingerprint: str  # of all that training reads, so not of the test split
    test_fingerprint: str
    problems: list[str]

    def label_matrix(self) -> np.ndarray:
        return np.array([patch.label for patch in self.train], int).reshape(-1, len(self.spec.classes))


@dataclass(frozen=True)
class MaskSurvey:
    digest: str
    class_shares: dict[str, float]


@dataclass(frozen=True, slots=True)
class _Seen:
    shape: tuple[int, ...]
    digest: bytes
    blank: bool
    mask_digest: bytes = b""


def read_catalogue(folder: Path, spec: DatasetSpec) -> Catalogue:
    """The catalogue of a folder without problems."""
    catalogue = survey(folder, spec)
    raise_together(catalogue.problems, "`css-wsss data check` lists them all.")
    return catalogue


def survey(folder: Path, spec: DatasetSpec) -> Catalogue:
    """The catalogue of what can be read, with every problem met on the way."""
    problems: list[str] = []
    root = find_root(folder)
    found = find_patches(root, spec, problems)
    pairs = {split: find_pairs(root, split, problems) for split in ("val", "test")}
    for index, name in enumerate(spec.classes):
        if found and not any(patch.label[index] for patch in found):
            problems.append(f"No training patch in {root} has the class {name}. Add some, or drop it from the spec.")

    fingerprint, test_fingerprint = hashlib.sha256(), hashlib.sha256()
    train = []
    in_training: dict[bytes, Patch] = {}
    for patch, seen in _inspect_all(found, _inspect_patch, problems, "Checking train"):
        train.append(replace(patch, height=seen.shape[0], width=seen.shape[1]))
        facts = (patch.name, patch.label, patch.source, patch.patient, patch.place)
        fingerprint.update(ascii(facts).encode() + seen.digest)
        twin = patch if seen.blank else in_training.setdefault(seen.digest, patch)
        if twin.label != patch.label and twin.path.name == patch.path.name:
            problems.append(
                f"{twin.path} is also {patch.path}. Keep one copy, in a folder named after all its classes, "
                f"such as '{'+'.join(spec.classes[:2])}'."
            )
    for split, listed in pairs.items():
        for pair, seen in _inspect_all(listed, lambda p: _inspect_pair(p, spec), problems, f"Checking {split}"):
            if seen.digest in in_training:
                problems.append(
                    f"{pair.image} is the same image as {in_training[seen.digest].path}, which would flatter "
                    f"the {split} score. Remove one of them."
                )
            (fingerprint if split == "val" else test_fingerprint).update(seen.digest + seen.mask_digest)
    digests = fingerprint.hexdigest()[:32], test_fingerprint.hexdigest()[:32]
    return Catalogue(spec, train, pairs["val"], pairs["test"], *digests, problems)


def survey_masks(patches: Sequence[Patch], files: Sequence[Path], spec: DatasetSpec) -> MaskSurvey:
    """Check a mask for each training patch."""
    problems: list[str] = []
    fingerprint, pixels = hashlib.sha256(), np.zeros(len(spec.classes), int)

    def inspect(item: tuple[Patch, Path]) -> tuple[bytes, np.ndarray]:
        patch, file = item
        mask = read_fitting_mask(file, spec, (patch.height, patch.width), patch.path)
        return _see(mask).digest, value_counts(mask)[: len(pixels)]

    for _, (digest, counts) in _inspect_all(
        list(zip(patches, files, strict=True)), inspect, problems, "Checking masks"
    ):
        fingerprint.update(digest)
        pixels += counts
    raise_together(problems)
    shares = (pixels / max(1, pixels.sum())).tolist()
    return MaskSurvey(fingerprint.hexdigest()[:32], dict(zip(spec.classes, shares, strict=True)))


def read_fitting_mask(path: Path, spec: DatasetSpec, shape: tuple[int, ...], partner: Path) -> np.ndarray:
    mask = read_mask(path, spec)
    if mask.shape != shape[:2]:
        raise UserError(
            f"{path} is {mask.shape[1]} × {mask.shape[0]} pixels, but {partner} is {shape[1]} × {shape[0]}. "
            "Save them at one size."
        )
    return mask


def _see(pixels: np.ndarray) -> _Seen:
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:16]
    return _Seen(pixels.shape, digest, blank=bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all()))


def _inspect_patch(patch: Patch) -> _Seen:
    pixels = read_image(patch.path)
    height, width = pixels.shape[:2]
    if max(height, width) > MAX_PATCH_SIDE or min(height, width) < MIN_PATCH_SIDE:
        raise UserError(
            f"{patch.path} is {width} × {height} pixels; a patch's sides are {MIN_PATCH_SIDE} to "
            f"{MAX_PATCH_SIDE}. Remove it, or cut large images with `css-wsss data tile`."
        )
    return _see(pixels)


def _inspect_pair(pair: Pair, spec: DatasetSpec) -> _Seen:
    seen = _see(read_image(pair.image))
    return replace(seen, mask_digest=_see(read_fitting_mask(pair.mask, spec, seen.shape, pair.image)).digest)


def _inspect_all(
    items: Sequence[Item], inspect: Callable[[Item], Found], problems: list[str], description: str
) -> Iterator[tuple[Item, Found]]:
    def attempt(item: Item) -> Found | str:
        try:
            return inspect(item)
        except UserError as error:
            return str(error)

    batches = thread_map(lambda batch: [attempt(item) for item in batch], batched(items, 64))
    results = progress((result for batch in batches for result in batch), description, total=len(items))
    for item, result in zip(items, results, strict=True):
        if isinstance(result, str):
            problems.append(result)
        else:
            yield item, result
