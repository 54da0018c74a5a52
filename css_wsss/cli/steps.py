"""`run`, and its three steps as commands of their own."""

import argparse
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from css_wsss.cli.common import Commands, add_command, add_path, describe_scores
from css_wsss.cli.settings_options import add_settings_options, read_settings
from css_wsss.errors import UserError

if TYPE_CHECKING:
    from css_wsss.run_folder import Step

START = "--data LUAD-HistoSeg --dataset luad --run-dir runs/luad"


def register_run(commands: Commands) -> None:
    summary = "train both stages, score them and write the report"
    add_settings_options(add_command(commands, "run", partial(train, None), summary, f"run {START}"))


def register_stage1(commands: Commands) -> None:
    summary = "train stage 1 on the patches' labels"
    add_settings_options(add_command(commands, "fit", partial(train, "stage1"), summary, f"stage1 fit {START}"))


def register_export(commands: Commands) -> None:
    summary, example = "write a mask for every training patch", "pseudo-masks export --run-dir runs/luad"
    add_settings_options(add_command(commands, "export", partial(train, "pseudo-masks"), summary, example))


def register_stage2(commands: Commands) -> None:
    summary, example = (
        "train stage 2 on masks",
        "stage2 fit --run-dir runs/ce --from runs/luad --stage2.loss ce",
    )
    parser = add_command(commands, "fit", partial(train, "stage2"), summary, example)
    add_settings_options(parser)
    add_path(
        parser,
        "--from",
        "OTHER_RUN",
        "start from that run's stage 1, pseudo-masks and settings",
        dest="other",
    )
    add_path(parser, "--masks", "DIR", "train on these masks, named as the patches, instead of pseudo-masks")


def train(step: "Step | None", options: argparse.Namespace) -> None:
    from css_wsss.files import as_yaml
    from css_wsss.run_folder import RunFolder

    other = RunFolder(options.other) if getattr(options, "other", None) else None
    if other:
        other.settings()
        if not options.masks and not RunFolder(options.run_dir or other.path).config.exists():
            options.overrides = ["--masks=null", *options.overrides]
    settings = read_settings(options, options.run_dir, other.path if other else None)
    if options.print_config:
        print(as_yaml(settings.model_dump(mode="json")), end="")
        return
    if options.run_dir is None:
        raise UserError("Give --run-dir, the folder where the run is kept.")

    from css_wsss.training.pipeline import Pipeline
    from css_wsss.workflow import run_everything

    run = RunFolder(options.run_dir)
    if step is None:
        print_metrics(run_everything(settings, run))
        return
    with Pipeline(settings, run) as pipeline:
        metrics = pipeline.run([step], inherit=None if settings.masks else other)
    print_metrics({stage: scores for stage, scores in metrics.items() if stage == step})
    if step == "pseudo-masks" and pipeline.leads:
        print(run.pseudo_masks)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    for stage, splits in metrics.items():
        for split, scores in splits.items():
            print(f"{stage} {split}: {scores if isinstance(scores, str) else describe_scores(scores)}")
