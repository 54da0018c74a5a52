"""The slides that `data tile` is given: their annotations, classes, patients and splits, all checked first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from css_wsss.data.spec import IGNORED, Colour, DatasetSpec, fold
from css_wsss.data.tables import find_table
from css_wsss.errors import UserError, raise_together
from css_wsss.slides.annotations import Annotation, find_annotations, read_annotations
from css_wsss.slides.reader import open_slide
from css_wsss.slides.regions import Region

OTHER = "other"
LEAVE_OUT = "ignore*"  # QuPath's own class for it


@dataclass
class AnnotatedSlide:
    path: Path
    split: str
    patient: str
    mpp: float | None
    annotations: list[Annotation]
    skipped: Counter[str]


def read_study(
    paths: Sequence[Path],
    annotations: Path | None = None,
    mpp: float | None = None,
    splits: dict[str, Sequence[str]] | None = None,
    patients: Path | None = None,
) -> list[AnnotatedSlide]:
    by_name: dict[str, Path] = {}
    problems = []
    for path in paths:
        if by_name.setdefault(fold(path.stem), path) != path:
            problems.append(f"{by_name[fold(path.stem)]} and {path} have the same name. Rename one.")
    split_of: dict[str, str] = {}
    for split, names in (splits or {}).items():
        for name in names:
            if (key := _key(name, by_name)) not in by_name:
                problems.append(f"--{split} names {name}, which is not among the slides. Add it, or mend the name.")
            elif split_of.setdefault(key, split) != split:
                problems.append(f"{name} is given for both --val and --test. Choose one.")
    if len(split_of) == len(by_name):
        problems.append("No slide is left to train on. Splits go by slide, so a single slide has no val or test.")
    patient_of = {_key(slide, by_name): patient for slide, patient in _read_patients(patients)} if patients else {}

    slides = []
    for key, path in by_name.items():
        try:
            if patients and not patient_of.get(key):
                raise UserError(f"{patients} gives no patient for {path.name}. Add a row.")
            with open_slide(path, mpp) as slide:
                found = read_annotations(
                    find_annotations(path, annotations, alone=len(paths) == 1), (slide.height, slide.width)
                )
                slides.append(
                    AnnotatedSlide(
                        path,
                        split_of.get(key, "train"),
                        patient_of.get(key, ""),
                        slide.mpp and max(slide.mpp),
                        *found,
                    )
                )
        except UserError as error:
            problems.append(str(error))
    first: dict[str, AnnotatedSlide] = {}
    for one in slides:
        if one.patient and (other := first.setdefault(one.patient, one)).split != one.split:
            problems.append(
                f"{other.path.name} ({other.split}) and {one.path.name} ({one.split}) are both from patient "
                f"{one.patient}. Keep a patient's slides in one split."
            )
    if len({one.mpp is None for one in slides}) > 1:
        problems.append("Ordinary images have no resolution, so they cannot be mixed with slides. Give --mpp.")
    raise_together(problems)
    return slides


def _key(name: str, known: dict[str, Path]) -> str:
    """A slide by its stem, its file name or its path."""
    path = Path(name.replace("\\", "/"))
    return fold(path.name) if fold(path.name) in known else fold(path.stem)


def _read_patients(path: Path) -> list[tuple[str, str]]:
    columns, rows = find_table(path, lambda header: {"slide", "patient"} <= set(header), "'slide' and 'patient'")
    pairs = {
        (row.get("slide", ""), fold(row.get("patient", "")))
        for row in (dict(zip(columns, cells, strict=False)) for _, cells in rows)
    }
    for slide, count in Counter(slide for slide, _ in pairs).items():
        if slide and count > 1:
            raise UserError(f"{path} gives {slide} several patients. Keep one row a slide.")
    return sorted(pairs)


class Classes:
    """The annotations' classes as a spec, with those in `other` merged into one."""

    def __init__(self, slides: Sequence[AnnotatedSlide], other: Sequence[str], mpp: float | None) -> None:
        self._other = {fold(name) for name in other}
        names: dict[str, str] = {}
        colours: dict[str, Colour] = {}
        for annotation in (annotation for slide in slides for annotation in slide.annotations):
            for name in self._names(annotation):
                names.setdefault(fold(name), name)
                if annotation.colour and len(annotation.names) == 1:
                    colours.setdefault(fold(name), annotation.colour)
        drawn = {fold(name) for slide in slides for annotation in slide.annotations for name in annotation.names}
        if unknown := self._other - drawn:
            raise UserError(
                f"--other names '{min(unknown)}', which no annotation has. They have: {', '.join(sorted(drawn))}."
            )
        if len(names) < 2:
            raise UserError(
                f"The annotations have {len(names)} classes, and training needs two. Classify more in QuPath."
            )
        keys = sorted(names, key=lambda key: (key == OTHER, key))
        palette = [colours[key] for key in keys] if len(set(colours.values())) == len(keys) else None
        values = {
            "classes": [names[key] for key in keys],
            "colours": palette,
            "ignore_index": IGNORED,
            "mpp": mpp,
        }
        self.spec = DatasetSpec.parse(values, "The annotations")

    def _names(self, annotation: Annotation) -> list[str]:
        # QuPath marks classes that are not tissue, such as Region*, with a star.
        return [OTHER if fold(name) in self._other else name for name in annotation.names if not name.endswith("*")]

    def regions(self, slide: AnnotatedSlide) -> list[Region]:
        regions = []
        for annotation in slide.annotations:
            classes = frozenset(
                index for index in map(self.spec.class_index, self._names(annotation)) if index is not None
            )
            if LEAVE_OUT in map(fold, annotation.names):
                regions.append(Region(annotation.area, frozenset()))
            elif classes:
                regions.append(Region(annotation.area, classes))
            else:
                slide.skipped["unclassified objects"] += 1
        return regions
