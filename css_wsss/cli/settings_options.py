"""The options by which training commands take settings."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from css_wsss.cli.common import add_dataset, add_path
from css_wsss.errors import UserError

if TYPE_CHECKING:
    from css_wsss.settings import Settings


def add_settings_options(parser: argparse.ArgumentParser, *, with_data: bool = True) -> None:
    if with_data:
        add_path(parser, "--run-dir", "RUN", "where the run is kept, and resumed from")
        add_path(parser, "--data", "DIR", "the data folder; a run that exists remembers it")
        add_dataset(parser, required=False)
    parser.add_argument("--recipe", choices=("lite", "full", "paper"), help="default: full with a GPU, else lite")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    parser.add_argument("--wandb", choices=("offline", "online", "disabled"), help="log to Weights & Biases")
    add_path(
        parser,
        "--config",
        "FILE",
        "YAML settings to lay over the recipe; repeatable",
        action="append",
        default=[],
    )
    parser.add_argument("--print_config", action="store_true", help="print every setting, and stop")
    parser.description = (
        f"{parser.description}\nAny setting can follow as a dotted option, such as --trainer.devices 2."
    )
    parser.set_defaults(overrides=[])


def _dotted(words: list[str]) -> dict[str, Any]:
    from css_wsss.files import parse_yaml

    overrides = {}
    remaining = iter(words)
    for word in remaining:
        key, equals, value = word.removeprefix("--").partition("=")
        value = value if equals else next(remaining, "--")
        if not word.startswith("--") or value.startswith("--"):
            raise UserError(f"'{word}' is no option of this command, nor a setting with a value. See --help.")
        overrides[key] = parse_yaml(value, f"The value of --{key}")
    return overrides


def read_settings(options: argparse.Namespace, *saved_in: Path | None) -> "Settings":
    """The options, over the settings of the first of these run folders that exists."""
    from css_wsss.recipes import resolve
    from css_wsss.run_folder import RunFolder

    flags = {key: getattr(options, key, None) for key in ("recipe", "seed", "data", "dataset", "masks")}
    flags["wandb.mode"] = options.wandb
    overrides = {key: value for key, value in flags.items() if value is not None} | _dotted(options.overrides)
    saved = (RunFolder(path).saved_settings() for path in saved_in if path)
    return resolve(overrides, options.config, next(filter(None, saved), None))
