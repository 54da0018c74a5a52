"""`demo`: the whole pipeline on generated tissue."""

import argparse
from pathlib import Path

from css_wsss.cli.common import Commands, add_command, add_path
from css_wsss.cli.settings_options import add_settings_options
from css_wsss.cli.steps import train

SHORT_SCHEDULE = Path(__file__).parents[1] / "recipes" / "demo.yaml"


def register(commands: Commands) -> None:
    summary = "generate H&E-like tissue and run everything on it"
    parser = add_command(commands, "demo", demo, summary, "demo --run-dir runs/demo")
    add_path(parser, "--run-dir", "RUN", "default: runs/demo", default=Path("runs/demo"))
    add_settings_options(parser, with_data=False)


def demo(options: argparse.Namespace) -> None:
    from css_wsss.data.synthetic import write_demo_data
    from css_wsss.progress import say

    options.data = options.run_dir / "demo-data"
    options.dataset = options.data / "spec.yaml"
    options.config = [SHORT_SCHEDULE, *options.config]
    if not options.dataset.exists():
        say(f"Generating tissue in {options.data}")
        write_demo_data(options.data)
    train(None, options)
    if not options.print_config:
        say(f"Open {options.run_dir / 'report.html'} to see the result.")
