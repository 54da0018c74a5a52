"""Patch labels as text: `[1 0 0 1]` in a file name, or a list of class names."""

import re

from css_wsss.data.spec import DatasetSpec
from css_wsss.errors import UserError

Label = tuple[int, ...]

BRACKETED = re.compile(r"\[\s*([01](?:[\s,]*[01])+)[\s,]*\]")


def label_in_name(name: str, spec: DatasetSpec) -> Label | None:
    """The label in brackets, if there is one. A copy number such as `[1]` is not a label."""
    found = {tuple(int(digit) for digit in text if digit in "01") for text in BRACKETED.findall(name)}
    fitting = {label for label in found if len(label) == len(spec.classes)}
    if len(fitting) > 1:
        raise UserError("has two different labels in brackets. Keep one.")
    if found and not fitting:
        raise UserError(
            f"has a label of {max(map(len, found))} classes, but '{spec.name}' has {len(spec.classes)} "
            f"({', '.join(spec.classes)}). Check --dataset."
        )
    return next(iter(fitting), None)


def label_of_classes(text: str, spec: DatasetSpec) -> Label:
    """The label of `tumour`, or of a list such as `tumour; stroma` or `['tumour', 'stroma']`."""
    whole = spec.class_index(text)
    names = [text] if whole is not None else [part.strip(" []'\"") for part in re.split(r"[,;|+\n]", text)]
    present = set()
    for name in filter(None, names):
        parts = [name] if spec.class_index(name) is not None else name.split()
        present |= {spec.class_index(part) for part in parts}
        if None in present:
            raise UserError(f"names the class '{name}'. Use the spec's: {', '.join(spec.classes)}.")
    return tuple(int(index in present) for index in range(len(spec.classes)))
