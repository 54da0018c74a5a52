"""Reading settings-like files, and writing files that appear whole or not at all."""

import csv
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from css_wsss.errors import UserError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: Path, *, sync: bool = True, shared: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and rename it into place if the block succeeds.

    The name is fixed, so that a retry clears up after a killed process, unless `shared` by several at once.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial{uuid.uuid4().hex if shared else ''}-{path.name}")
    try:
        yield partial
        if sync:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Yields whether this process got the lock, without waiting. A killed process's lock ends with it."""
    try:
        held = FileLock(path, blocking=False).acquire()
    except Timeout:
        held = None
    with held or nullcontext():
        yield held is not None


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def as_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows under the union of their keys. Text that a spreadsheet would run gets a leading quote."""
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    table: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    for cells in table:
        csv.writer(text).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell for cell in cells
        )
    write_text(path, text.getvalue())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Mend it or write it again.") from error


class _UniqueKeys(yaml.SafeLoader):
    """PyYAML lets a repeated key win silently, which would drop the user's first block."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _UniqueKeys)
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML. Mend this:\n{error}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    value = parse_yaml(read_text(path), path)
    if not isinstance(value, dict):
        raise UserError(f"{path} holds no settings. Write them as `key: value` lines.")
    return value
