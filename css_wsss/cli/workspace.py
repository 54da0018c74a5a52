"""`workspace`: save the dashboard layout to a W&B project."""

import argparse

from css_wsss.cli.common import Commands, add_command


def register(commands: Commands) -> None:
    summary = "save a dashboard layout to your W&B project (connects to W&B)"
    parser = add_command(commands, "workspace", workspace, summary, "workspace --entity my-lab")
    parser.add_argument("--entity", required=True, help="your W&B user or team")
    parser.add_argument("--project", default="css-wsss", help="default: css-wsss")


def workspace(options: argparse.Namespace) -> None:
    from css_wsss.report.workspace import build_workspace
    from css_wsss.training.tracking import require_login

    require_login()
    print(build_workspace(options.entity, options.project).save().url)
