"""`data tile`: annotated slides to a data folder with its spec and manifest."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from css_wsss.data.geometry import default_scale
from css_wsss.data.manifest import RESERVED_COLUMNS
from css_wsss.data.masks import write_mask
from css_wsss.data.spec import DatasetSpec, save_spec
from css_wsss.data.tables import column_name
from css_wsss.errors import UserError
from css_wsss.files import write_csv
from css_wsss.inference.windows import Box
from css_wsss.progress import progress, say
from css_wsss.slides.reader import ScaledSlide, open_slide
from css_wsss.slides.regions import Regions
from css_wsss.slides.study import AnnotatedSlide, Classes
from css_wsss.slides.tissue import is_stained
from css_wsss.threads import thread_map

DEFAULT_MPP = 0.5
MIN_TISSUE = 0.02  # low, because fat is mostly white


def tile(
    slides: Sequence[AnnotatedSlide],
    out: Path,
    *,
    mpp: float | None = None,
    patch_mpp: float | None = None,
    patch_size: int = 224,
    other: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the folder whole or not at all, and return its counts. `mpp` replaces the slides' own."""
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty. Give a new --out.")
    known = [slide.mpp for slide in slides if slide.mpp]
    if patch_mpp and not known:
        raise UserError("--patch-mpp needs the images' own resolution. Give it with --mpp.")
    classes = Classes(slides, other, patch_mpp or (round(max(DEFAULT_MPP, *known), 4) if known else None))
    spec = classes.spec.model_copy(update={"scale": default_scale(classes.spec.mpp, patch_size)})
    if taken := [name for name in spec.classes if column_name(name) in RESERVED_COLUMNS]:
        raise UserError(f"labels.csv needs the column '{taken[0]}' for itself. Rename that class in QuPath.")
    partial = out.resolve().with_name(f".partial-{out.resolve().name}")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        rows, counts = [], Counter({"train": 0, "val": 0, "test": 0})
        for slide in slides:
            with open_slide(slide.path, mpp) as opened:
                down, across = (length / spec.mpp for length in opened.mpp) if opened.mpp and spec.mpp else (1, 1)
                regions = Regions(classes.regions(slide), ScaledSlide(opened, down, across))
                if slide.split == "train":
                    rows += _write_patches(slide, regions, patch_size, spec, partial / "train")
                else:
                    counts[slide.split] += _write_pairs(slide, regions, spec, partial / slide.split)
            for note, count in (slide.skipped + regions.notes).items():
                say(f"{slide.path.name}: {note}: {count}")
        labels = {name: sum(row[name] for row in rows) for name in spec.classes}
        if missing := [name for name, count in labels.items() if not count]:
            raise UserError(
                f"No training patch has {', '.join(missing)}. Draw larger regions of it on a training slide, "
                "lower --patch-size, or merge it with --other."
            )
        write_csv(partial / "labels.csv", rows)
        save_spec(spec, partial / "spec.yaml")
        partial.replace(out.resolve())
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return {**counts, "train": len(rows), "labels": labels}


def _file_name(slide: AnnotatedSlide, box: Box) -> str:
    top, left, bottom, right = box
    stem = slide.path.stem.replace("[", "(").replace("]", ")").lstrip(".")  # brackets would read as a label
    return f"{stem}_x{left}_y{top}_{right - left}x{bottom - top}.png"


def _write_patches(
    slide: AnnotatedSlide, regions: Regions, size: int, spec: DatasetSpec, folder: Path
) -> list[dict[str, Any]]:
    folder.mkdir(parents=True, exist_ok=True)
    boxes = regions.labelled_boxes(size)

    def write(box: Box) -> dict[str, Any] | None:
        pixels = regions.slide.pixels(box)
        if is_stained(pixels).mean() < MIN_TISSUE:
            return None
        Image.fromarray(pixels).save(folder / _file_name(slide, box), compress_level=1)
        place = {"source": slide.path.stem, "patient": slide.patient, "x": box[1], "y": box[0]}
        label = {name: int(index in boxes[box]) for index, name in enumerate(spec.classes)}
        return {"file": _file_name(slide, box), **label, **place}

    rows = list(progress(thread_map(write, sorted(boxes)), slide.path.name, total=len(boxes), unit="patch"))
    regions.notes["patches of glass, left out"] += rows.count(None)
    return [row for row in rows if row]


def _write_pairs(slide: AnnotatedSlide, regions: Regions, spec: DatasetSpec, folder: Path) -> int:
    (folder / "img").mkdir(parents=True, exist_ok=True)
    count = 0
    for box, mask in regions.masked_boxes():
        Image.fromarray(regions.slide.pixels(box)).save(folder / "img" / _file_name(slide, box), compress_level=1)
        write_mask(folder / "mask" / _file_name(slide, box), mask, spec)
        count += 1
    return count
