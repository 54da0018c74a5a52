"""`report`: one run's page, or a comparison of several."""

import argparse
from pathlib import Path

from css_wsss.cli.common import Commands, add_command, add_path
from css_wsss.errors import UserError


def register(commands: Commands) -> None:
    summary = "write a run's report.html, or compare several runs"
    parser = add_command(commands, "report", report, summary, "report runs/seed0 runs/seed1 --out tables")
    add_path(parser, "runs", "RUN", "run folders", nargs="+")
    add_path(parser, "--out", "DIR", "where a comparison goes; default: the current folder")
    add_path(parser, "--data", "DIR", "one run's data folder, if it has moved")
    parser.add_argument("--review", type=int, metavar="N", help="how many patches to compare with their labels")


def report(options: argparse.Namespace) -> None:
    from css_wsss.run_folder import RunFolder

    runs = [RunFolder(path) for path in options.runs]
    if len(runs) > 1 or options.out:
        from css_wsss.report.comparison import write_comparison

        print(write_comparison(runs, options.out or Path()), end="")
        return

    from css_wsss.data.catalogue import read_catalogue
    from css_wsss.data.training_data import TrainingData
    from css_wsss.report.page import write_report

    if options.review is not None and options.review < 1:
        raise UserError(f"--review is {options.review}. Give 1 or more.")
    run, settings = runs[0], runs[0].settings()
    catalogue = read_catalogue(options.data or Path(settings.data), settings.dataset)
    if catalogue.fingerprint != (run.saved_settings() or {}).get("fingerprint"):
        raise UserError(
            f"{options.data or settings.data} is not the data that {run.path} was trained on. Give it with --data."
        )
    with run.locked():
        write_report(run, TrainingData(catalogue, settings.windows), options.review)
    print(run.report)
