"""Options and printing that several commands share."""

import argparse
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import shtab

Formatter = argparse.RawDescriptionHelpFormatter
Commands = Any  # argparse does not export its sub-parser type


def add_command(
    commands: Commands,
    name: str,
    function: Callable[[argparse.Namespace], int | None],
    summary: str,
    example: str,
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  css-wsss {example}",
        formatter_class=Formatter,
        allow_abbrev=False,
    )
    parser.set_defaults(command=function)
    return parser


def add_path(parser: argparse.ArgumentParser, name: str, metavar: str, summary: str, **options: Any) -> None:
    argument: Any = parser.add_argument(name, type=Path, metavar=metavar, help=summary, **options)
    argument.complete = shtab.FILE


def add_dataset(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--dataset", metavar="SPEC", required=required, help="luad, bcss, wsss4luad, glas or a YAML file"
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    argument: Any = parser.add_argument("--model", required=True, help="RUN/model, or hf-hub:OWNER/NAME")
    argument.complete = shtab.DIRECTORY


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be above zero")
    return float(text)


def describe_scores(scores: Mapping[str, Any]) -> str:
    """One line: `miou 0.81  iou (tumour 0.85, stroma 0.77)  ...`."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"({', '.join(f'{name} {text(score)}' for name, score in value.items())})"
        return "undefined" if value is None else f"{value:.4f}"

    return "  ".join(f"{name} {text(value)}" for name, value in scores.items())
