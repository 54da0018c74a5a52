"""The CSV file that gives patches their labels, their places, or both."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from css_wsss.data.labels import Label, label_in_name, label_of_classes
from css_wsss.data.spec import DatasetSpec, fold
from css_wsss.errors import UserError
from css_wsss.files import FORMULA_STARTS, read_text

MANIFEST_NAMES = ("labels", "manifest", "train", "training")
FILE_COLUMNS = ("file", "filename", "file name", "image", "image name", "path", "patch", "name", "id")
LIST_COLUMNS = ("labels", "label", "classes", "class")
SOURCE_COLUMNS = ("source", "slide")
YES = {"1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "y", "x"}
NO = {"0", "0.0", "0,0", "0.00", "0,00", "false", "no", "n", ""}


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    label: Label | None
    source: str | None
    patient: str | None
    place: tuple[int, int] | None


def find_manifest(folders: list[Path], *, any_name: bool) -> Path | None:
    """The table with a manifest's name or, with `any_name`, the only table there is."""
    tables = sorted(
        {path for folder in folders for path in folder.glob("[!.~]*.[cCtT][sS][vV]") if path.is_file()}
    )
    found = [path for path in tables if fold(path.stem) in MANIFEST_NAMES] or (tables if any_name else [])
    if len(found) > 1:
        raise UserError(f"Either {found[0]} or {found[1]} may hold the labels. Keep one, as labels.csv.")
    return found[0] if found else None


def read_manifest(path: Path, spec: DatasetSpec, problems: list[str]) -> list[Row]:
    header, lines = _find_table(path, spec)
    rows = []
    for line, cells in lines:
        if not any(cells) or [_column(cell) for cell in cells] == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise UserError("has more cells than the header. Put a list of classes in double quotes.")
            padded = cells + [""] * len(header)
            rows.append(_row(line, dict(zip(header, padded, strict=False)), spec))
        except UserError as error:
            problems.append(f"{path} line {line} {error}")
    return rows


def _column(cell: str) -> str:
    return fold(cell.replace("_", " "))


def _cell(text: str) -> str:
    """Without padding, or the quote that keeps a spreadsheet from running text as a formula."""
    text = text.strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _find_table(path: Path, spec: DatasetSpec) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row, under any usual separator, that names a file column and another."""
    text = read_text(path)
    classes = [_column(name) for name in spec.classes]
    telling = {*classes, *LIST_COLUMNS, *SOURCE_COLUMNS, "patient"}
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [_cell(cell) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(
                f"{path} line {reader.line_num} is not CSV ({error}). Check its quotes."
            ) from error
        for index, (_, cells) in enumerate(lines[:50]):
            header = [_column(cell) for cell in cells]
            if not (telling.intersection(header) and set(FILE_COLUMNS).intersection(header)):
                continue
            for name in header:
                if header.count(name) > 1 and name in {*telling, *FILE_COLUMNS, "x", "y"}:
                    raise UserError(f"{path} has the column '{name}' twice. Keep one.")
            missing = [name for name in spec.classes if _column(name) not in header]
            if 0 < len(missing) < len(classes):
                raise UserError(f"{path} has no column for {', '.join(missing)}. Add it, or check --dataset.")
            while not header[-1]:
                header.pop()
            return header, lines[index + 1 :]
    raise UserError(
        f"{path} has no header row that css-wsss knows. Name one column 'file', and add either 'labels' "
        f"or a column for each of {', '.join(spec.classes)}."
    )


def _row(line: int, cells: dict[str, str], spec: DatasetSpec) -> Row:
    def first(columns: tuple[str, ...]) -> str | None:
        return next((cells[column] for column in columns if column in cells), None)

    label = None
    if _column(spec.classes[0]) in cells:
        label = tuple(_flag(cells[_column(name)], name) for name in spec.classes)
    elif (listed := first(LIST_COLUMNS)) is not None:
        label = label_in_name(listed, spec) or label_of_classes(listed, spec)
    source = first(SOURCE_COLUMNS) or None
    place = None
    if source and (cells.get("x") or cells.get("y")):
        place = (_pixels(cells.get("x", "")), _pixels(cells.get("y", "")))
    return Row(line, first(FILE_COLUMNS) or "", label, source, cells.get("patient") or None, place)


def _flag(cell: str, name: str) -> int:
    if fold(cell) not in YES | NO:
        raise UserError(f"has '{cell}' under {name}. Write 1 or 0.")
    return int(fold(cell) in YES)


def _pixels(cell: str) -> int:
    whole = re.fullmatch(r"(-?\d+)(?:[.,]00?)?", cell)
    if not whole:
        raise UserError(f"has '{cell}' for a position. Write x and y as whole pixels, without separators.")
    return int(whole[1])
