"""What a data set is: its classes, colours and resolution."""

import colorsys
import re
import unicodedata
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from css_wsss.errors import UserError
from css_wsss.files import as_yaml, read_yaml, write_text
from css_wsss.schema import Schema

IGNORED = 255  # "no class" in memory, whatever index the data set's files use
MAX_CLASSES = 64
WHITE = (255, 255, 255)
BUILT_IN = Path(__file__).parents[1] / "recipes" / "datasets"

Colour = tuple[int, int, int]


class DatasetSpec(Schema):
    name: str = "custom"
    classes: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    colours: tuple[str, ...] | None = None
    ignore_index: int | None = Field(default=None, ge=0, le=255)
    mpp: float | None = Field(default=None, gt=0)
    scale: float | None = Field(default=None, gt=0, le=4)
    white_background: bool = False
    name_pattern: str = r"^(?P<source>.+?)-(?P<x>\d+)-(?P<y>\d+)(?:-?\s*\[|$)"

    @field_validator("colours", mode="before")
    @classmethod
    def _to_hex(cls, colours: Any) -> Any:
        return [_hex(colour) for colour in colours] if isinstance(colours, list | tuple) else colours

    @field_validator("name_pattern")
    @classmethod
    def _has_groups(cls, pattern: str) -> str:
        try:
            groups = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from error
        if groups not in ({"source"}, {"source", "x", "y"}):
            raise ValueError("give it the named group 'source', and either both of 'x' and 'y' or neither")
        return pattern

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        count = len(self.classes)
        if len({fold(name) for name in self.classes} - {""}) < count:
            raise ValueError("give every class a name of its own; letter case does not count")
        if self.colours and not len(self.colours) == len(set(self.colours)) == count:
            raise ValueError(f"give {count} different colours, one a class")
        if self.ignore_index is not None and self.ignore_index < count:
            raise ValueError(f"ignore_index {self.ignore_index} is a class's index; use {count} or more")
        return self

    @property
    def palette(self) -> list[Colour]:
        if self.colours:
            return [(int(c[1:3], 16), int(c[3:5], 16), int(c[5:], 16)) for c in self.colours]
        # Golden-ratio steps keep neighbouring classes apart in hue.
        shades = (colorsys.hsv_to_rgb(0.382 * i % 1, 0.85, 220) for i in range(len(self.classes)))
        return [(round(red), round(green), round(blue)) for red, green, blue in shades]

    @property
    def stored_ignored(self) -> int:
        """The index that mask files use for "no class"."""
        return IGNORED if self.ignore_index is None else self.ignore_index

    def class_index(self, name: str) -> int | None:
        return next((i for i, known in enumerate(self.classes) if fold(known) == fold(name)), None)


def fold(name: str) -> str:
    """A name without the differences that people do not see: case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _hex(colour: Any) -> str:
    if isinstance(colour, list | tuple) and all(isinstance(part, int) for part in colour):
        colour = "".join(f"{part:02x}" for part in colour)
    if not isinstance(colour, str) or not re.fullmatch(r"#?[0-9a-fA-F]{6}", colour):
        raise ValueError(f'{colour} is not a colour; write "#ff8800" with the quotes, or [255, 136, 0]')
    return "#" + colour.lower().removeprefix("#")


def load_spec(name_or_path: str | Path) -> DatasetSpec:
    """A built-in spec by name, or the user's from a YAML file."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    path = built_in.get(str(name_or_path).lower(), Path(name_or_path))
    if not path.is_file():
        raise UserError(f"No data set '{name_or_path}'. Give one of {', '.join(built_in)}, or a YAML file.")
    return DatasetSpec.parse(read_yaml(path), path)


def save_spec(spec: DatasetSpec, path: Path) -> None:
    write_text(path, as_yaml(spec.model_dump(mode="json", exclude_defaults=True)))
