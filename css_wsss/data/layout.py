"""Finding the splits of a data folder, under the names that people give them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from css_wsss.data.images import is_clutter, walk
from css_wsss.data.spec import fold
from css_wsss.errors import UserError

SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
IMAGE_FOLDERS = ("img", "imgs", "image", "images")
MASK_FOLDERS = ("mask", "masks")


@dataclass(frozen=True)
class Pair:
    """An image and its true mask."""

    image: Path
    mask: Path


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not is_clutter(entry.name))


def find_folder(parent: Path, names: Iterable[str]) -> Path | None:
    """The subfolder with one of `names`, whatever its case, numbering (`1.training`) or nesting in itself."""
    found = [f for f in subfolders(parent) if re.sub(r"^\d+[._ -]+", "", fold(f.name)) in names]
    if len(found) > 1:
        raise UserError(f"{parent} has both {found[0].name} and {found[1].name}. Keep one of them.")
    return _unnest(found[0]) if found else None


def _unnest(folder: Path) -> Path:
    inner = [f for f in subfolders(folder) if fold(f.name) == fold(folder.name)]
    if inner and all(inner[0] in path.parents for path in walk(folder)):
        return _unnest(inner[0])
    return folder


def find_root(folder: Path) -> Path:
    """The folder that holds the splits: `folder`, or the one that unzipping put inside it."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Check --data.")
    inner = subfolders(folder)
    if len(inner) == 1 and not find_folder(folder, SPLIT_NAMES["train"]):
        root = find_root(inner[0])
        if find_folder(root, SPLIT_NAMES["train"]):
            return root
    return _unnest(folder)


def training_folder(root: Path) -> Path:
    """Where the labelled patches are. A folder without splits is all training patches."""
    split = find_folder(root, SPLIT_NAMES["train"])
    if split is None and any(find_folder(root, names) for names in SPLIT_NAMES.values()):
        raise UserError(f"{root} has no train folder. Put the labelled patches in {root / 'train'}.")
    split = split or root
    return find_folder(split, IMAGE_FOLDERS) or split


def by_name(folder: Path, problems: list[str]) -> dict[str, Path]:
    """Images by their path inside `folder`, without the suffix and folded."""
    found: dict[str, Path] = {}
    skip = len(folder.parts)
    for path in walk(folder):
        key = fold("/".join([*path.parts[skip:-1], path.stem]))
        if found.setdefault(key, path) is not path:
            problems.append(f"{found[key]} and {path} have the same name. Rename or remove one.")
    return found


def pair_files(images: Path, masks: Path, problems: list[str], kind: str = "image") -> list[Pair]:
    image_files, mask_files = by_name(images, problems), by_name(masks, problems)
    for key in sorted(image_files.keys() - mask_files.keys()):
        problems.append(f"{image_files[key]} has no mask of that name in {masks}. Add it, or remove the {kind}.")
    for key in sorted(mask_files.keys() - image_files.keys()):
        problems.append(f"{mask_files[key]} has no {kind} of that name in {images}. Add it, or remove the mask.")
    return [Pair(path, mask_files[key]) for key, path in image_files.items() if key in mask_files]


def find_pairs(root: Path, split: str, problems: list[str]) -> list[Pair]:
    folder = find_folder(root, SPLIT_NAMES[split])
    if folder is None or next(walk(folder), None) is None:
        return []
    images, masks = find_folder(folder, IMAGE_FOLDERS), find_folder(folder, MASK_FOLDERS)
    if images is None or masks is None:
        problems.append(
            f"{folder} needs the folders img and mask. If you have no pixel masks, move it out of {root}: "
            "the run then holds out labelled patches."
        )
        return []
    return pair_files(images, masks, problems)
