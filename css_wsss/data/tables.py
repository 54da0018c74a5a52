"""CSV files as spreadsheets save them."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

from css_wsss.data.spec import fold
from css_wsss.errors import UserError
from css_wsss.files import FORMULA_STARTS, read_text

HEADER_WITHIN = 50  # rows


def column_name(cell: str) -> str:
    return fold(cell.replace("_", " "))


def _cell(text: str) -> str:
    """Without padding, or the quote that keeps a spreadsheet from running text as a formula."""
    text = text.strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def find_table(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The first header under any usual separator, and the rows below it with their line numbers."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [_cell(cell) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{path} line {reader.line_num} is not CSV ({error}). Check its quotes.") from error
        for index, (_, cells) in enumerate(lines[:HEADER_WITHIN]):
            if is_header(header := [column_name(cell) for cell in cells]):
                rows = [line for line in lines[index + 1 :] if any(line[1]) and line[1] != cells]
                while not header[-1]:
                    header.pop()
                return header, rows
    raise UserError(f"{path} has no header row that css-wsss knows. Give it the columns {wanted}.")
