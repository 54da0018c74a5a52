"""The CSV file that gives patches their labels, their places, or both."""

import re
from dataclasses import dataclass
from pathlib import Path

from css_wsss.data.labels import Label, label_in_name, label_of_classes
from css_wsss.data.spec import DatasetSpec, fold
from css_wsss.data.tables import column_name, find_table
from css_wsss.errors import UserError

MANIFEST_NAMES = ("labels", "manifest", "train", "training")
FILE_COLUMNS = ("file", "filename", "file name", "image", "image name", "path", "patch", "name", "id")
LIST_COLUMNS = ("labels", "label", "classes", "class")
SOURCE_COLUMNS = ("source", "slide")
RESERVED_COLUMNS = frozenset({*FILE_COLUMNS, *LIST_COLUMNS, *SOURCE_COLUMNS, "patient", "x", "y"})
YES = {"1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "y", "x"}
NO = {"0", "0.0", "0,0", "0.00", "0,00", "false", "no", "n", ""}


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    label: Label | None = None
    source: str | None = None
    patient: str | None = None
    place: tuple[int, int] | None = None
    faulty: bool = False  # reported already


def find_manifest(folders: list[Path], *, any_name: bool) -> Path | None:
    """The table with a manifest's name or, with `any_name`, the only table there is."""
    tables = sorted({path for folder in folders for path in folder.glob("[!.~]*.[cCtT][sS][vV]") if path.is_file()})
    found = [path for path in tables if fold(path.stem) in MANIFEST_NAMES] or (tables if any_name else [])
    if len(found) > 1:
        raise UserError(f"Either {found[0]} or {found[1]} may hold the labels. Keep one, as labels.csv.")
    return found[0] if found else None


def read_manifest(path: Path, spec: DatasetSpec, problems: list[str]) -> list[Row]:
    header, lines = _find_table(path, spec)
    rows = []
    for line, cells in lines:
        named = dict(zip(header, cells + [""] * len(header), strict=False))
        try:
            if any(cells[len(header) :]):
                raise UserError("has more cells than the header. Put a list of classes in double quotes.")
            rows.append(_row(line, named, spec))
        except UserError as error:
            problems.append(f"{path} line {line} {error}")
            rows.append(Row(line, _first(named, FILE_COLUMNS) or "", faulty=True))
    return rows


def _find_table(path: Path, spec: DatasetSpec) -> tuple[list[str], list[tuple[int, list[str]]]]:
    classes = [column_name(name) for name in spec.classes]
    telling = {*classes, *LIST_COLUMNS, *SOURCE_COLUMNS, "patient"}
    header, lines = find_table(
        path,
        lambda names: not telling.isdisjoint(names) and not set(FILE_COLUMNS).isdisjoint(names),
        f"'file', and either 'labels' or one for each of {', '.join(spec.classes)}",
    )
    for name in header:
        if header.count(name) > 1 and name in RESERVED_COLUMNS.union(classes):
            raise UserError(f"{path} has the column '{name}' twice. Keep one.")
    missing = [name for name in spec.classes if column_name(name) not in header]
    if 0 < len(missing) < len(classes):
        raise UserError(f"{path} has no column for {', '.join(missing)}. Add it, or check --dataset.")
    return header, lines


def _first(cells: dict[str, str], columns: tuple[str, ...]) -> str | None:
    return next((cells[column] for column in columns if column in cells), None)


def _row(line: int, cells: dict[str, str], spec: DatasetSpec) -> Row:
    label = None
    if column_name(spec.classes[0]) in cells:
        label = tuple(_flag(cells[column_name(name)], name) for name in spec.classes)
    elif (listed := _first(cells, LIST_COLUMNS)) is not None:
        label = label_in_name(listed, spec) or label_of_classes(listed, spec)
    source = _first(cells, SOURCE_COLUMNS) or None
    place = None
    if source and (cells.get("x") or cells.get("y")):
        place = (_pixels(cells.get("x", "")), _pixels(cells.get("y", "")))
    return Row(line, _first(cells, FILE_COLUMNS) or "", label, source, cells.get("patient") or None, place)


def _flag(cell: str, name: str) -> int:
    if fold(cell) not in YES | NO:
        raise UserError(f"has '{cell}' under {name}. Write 1 or 0.")
    return int(fold(cell) in YES)


def _pixels(cell: str) -> int:
    # 1.024 and 1,024 are refused: either may be a thousand or one.
    number = re.fullmatch(r"-?\d+([.,]00?)?|-?\d([.,]\d+)?[eE]\+?\d{1,2}", cell)
    if not number:
        raise UserError(f"has '{cell}' for a position. Write x and y as whole pixels, without separators.")
    return round(float(cell.replace(",", ".")))
