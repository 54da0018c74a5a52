"""The training patches of a folder, each with its label and, where known, its place."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from css_wsss.data.images import IMAGE_SUFFIXES
from css_wsss.data.labels import BRACKETED, Label, label_in_name, label_of_classes
from css_wsss.data.layout import by_name, training_folder
from css_wsss.data.manifest import Row, find_manifest, read_manifest
from css_wsss.data.spec import DatasetSpec, fold
from css_wsss.errors import UserError


@dataclass(frozen=True, slots=True)
class Patch:
    path: Path
    name: str  # the path inside the training folder, without its suffix
    label: Label
    source: str | None = None
    patient: str | None = None
    place: tuple[int, int] | None = None  # x and y as written, possibly at another magnification
    height: int = 0
    width: int = 0


def find_patches(root: Path, spec: DatasetSpec, problems: list[str]) -> list[Patch]:
    folder = training_folder(root)
    files = by_name(folder, problems)
    if not files:
        raise UserError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}). Check --data.")
    skip = len(folder.parts)
    self_labelled = all(BRACKETED.search(p.stem) or _folder_label(p.parts[skip:-1], spec) for p in files.values())
    manifest = find_manifest(
        [f for f in (folder, *folder.parents) if f.is_relative_to(root)], any_name=not self_labelled
    )
    rows = _match_rows(manifest, files, spec, problems) if manifest else {}
    patches = []
    for key, path in files.items():
        if key in rows and rows[key].faulty:
            continue
        try:
            patches.append(_patch(path, path.parts[skip:-1], rows.get(key), spec))
        except UserError as error:
            problems.append(f"{path} {error}")
    return patches


def _folder_label(folders: tuple[str, ...], spec: DatasetSpec) -> Label | None:
    for name in folders:
        with suppress(UserError):
            return label_of_classes(name, spec)
    return None


def _patch(path: Path, folders: tuple[str, ...], row: Row | None, spec: DatasetSpec) -> Patch:
    claims = {
        "its name": label_in_name(path.stem, spec),
        "its folder": _folder_label(folders, spec),
        "the CSV file": row.label if row else None,
    }
    labels = {label: origin for origin, label in claims.items() if label is not None}
    if not labels:
        example = [1] + [0] * (len(spec.classes) - 1)
        raise UserError(
            f"has no label. End its name with one such as {example}, put it in a folder named after its "
            f"class ({', '.join(spec.classes)}), or list it in labels.csv."
        )
    if len(labels) > 1:
        told = " but ".join(f"{list(label)} by {origin}" for label, origin in labels.items())
        raise UserError(f"is labelled {told}. Make them agree.")
    label = next(iter(labels))
    if not any(label):
        raise UserError("has a label with no class in it. Give it a class, or remove the patch.")
    source, place = (row.source, row.place) if row else (None, None)
    if source is None and (match := re.search(spec.name_pattern, path.stem)):
        source, x, y = (match.groupdict().get(group) for group in ("source", "x", "y"))
        place = (int(x), int(y)) if x and y else None
    return Patch(path, "/".join([*folders, path.stem]), label, source, row.patient if row else None, place)


def _match_rows(manifest: Path, files: dict[str, Path], spec: DatasetSpec, problems: list[str]) -> dict[str, Row]:
    """Rows by patch. A row may give a bare name or any path that ends like the patch's."""
    by_stem = defaultdict(list)
    for key in files:
        by_stem[key.rpartition("/")[2]].append(key)
    matched: dict[str, Row] = {}
    for row in read_manifest(manifest, spec, problems):
        name = fold(row.file.replace("\\", "/"))
        stem, dot, suffix = name.rpartition(".")
        name = stem if dot + suffix in IMAGE_SUFFIXES else name
        keys = by_stem.get(name.rpartition("/")[2], [])
        if len(keys) > 1:
            keys = [key for key in keys if f"/{name}".endswith(f"/{key}")] or keys
        where = f"{manifest} line {row.line}"
        if not keys:
            problems.append(f"{where} names '{row.file}', which is no training image. Mend or remove the row.")
        elif len(keys) > 1:
            problems.append(f"{where} names '{row.file}', which several folders hold. Add its folder.")
        elif (earlier := matched.setdefault(keys[0], row)).label != row.label:
            problems.append(f"{where} labels '{row.file}' unlike line {earlier.line}. Keep one row a patch.")
    return matched
