"""The `css-wsss` command."""

import argparse
import errno
import sys
from collections.abc import Sequence

import shtab

from css_wsss import __version__
from css_wsss.cli import data_check, data_tile, demo, evaluate, export, predict, report, steps, workspace
from css_wsss.cli.common import Formatter
from css_wsss.errors import UserError

GROUPS = {
    "stage1": "train on patch labels",
    "pseudo-masks": "turn stage 1's maps into masks",
    "stage2": "train the segmenter on masks",
    "data": "check a data folder, or make one from slides",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "css-wsss",
        description="Pixel-level tissue maps from patch-level labels on H&E images.",
        epilog="example:\n  css-wsss demo --run-dir runs/demo",
        formatter_class=Formatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    shtab.add_argument_to(parser, "--print-completion", help="print a completion script for this shell")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    demo.register(commands)
    steps.register_run(commands)
    groups = {}
    for name, summary in GROUPS.items():
        group = commands.add_parser(name, help=summary, description=summary, formatter_class=Formatter)
        groups[name] = group, group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    steps.register_stage1(groups["stage1"][1])
    steps.register_export(groups["pseudo-masks"][1])
    steps.register_stage2(groups["stage2"][1])
    data_check.register(groups["data"][1])
    data_tile.register(groups["data"][1])
    for group, members in groups.values():
        group.epilog = next(iter(members.choices.values())).epilog
    for command in (evaluate, predict, export, report, workspace):
        command.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and "overrides" not in options:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.overrides = rest
    try:
        return options.command(options) or 0
    except UserError as error:
        message = str(error)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Check the path and its permissions"
        message = f"{error.filename or 'A file'}: {error.strerror or error}. {remedy}, then run the same command again."
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from here.", file=sys.stderr)
        return 130
    print(f"css-wsss: error: {message}", file=sys.stderr)
    return 1
