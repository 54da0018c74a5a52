"""What is said and checked before any step starts, so that a run does not fail hours in."""

from collections.abc import Sequence
from pathlib import Path

from css_wsss.data.layout import find_root, training_folder
from css_wsss.data.training_data import TrainingData
from css_wsss.errors import UserError
from css_wsss.inference.architecture import build_network, encoders_of, pretrained
from css_wsss.inference.devices import pick_device
from css_wsss.progress import say
from css_wsss.run_folder import RunFolder, Step
from css_wsss.settings import Settings
from css_wsss.training.estimate import in_words, is_large, training_seconds
from css_wsss.training.team import team_size

FEW_PATCHES = 10


def check_location(run: RunFolder, settings: Settings) -> None:
    patches = training_folder(find_root(Path(settings.data)))
    if run.path.resolve().is_relative_to(patches):
        raise UserError(f"{run.path} is inside {patches}, so its masks would pass for patches. Move --run-dir.")


def preflight(steps: Sequence[Step], settings: Settings, data: TrainingData) -> None:
    """For the steps that have work left."""
    device = pick_device(settings.trainer.accelerator)
    joined = sum(len(scene.patches) for scene in data.scenes if len(scene.patches) > 1)
    choice = f"{len(data.catalogue.val)} val images" if data.catalogue.val else f"{len(data.held_out)} held-out patches"
    say(
        f"Recipe {settings.recipe} on {device.type}, seed {settings.seed}. {len(data.train)} training patches, "
        f"{joined} of them joined to their neighbours; {data.geometry.window} px windows at scale "
        f"{data.geometry.scale:.3g}. Checkpoints are chosen on {choice}."
    )
    for index, name in enumerate(settings.dataset.classes):
        if (count := sum(patch.label[index] for patch in data.train)) < FEW_PATCHES:
            say(f"Warning: {name} is in only {count} of the training patches, so it may not be learned. Label more.")
    stages = {
        name: stage for name, stage in (("stage1", settings.stage1), ("stage2", settings.stage2)) if name in steps
    }
    for name, stage in stages.items():
        if stage.batch_size < 2 * team_size(settings.trainer):
            raise UserError(f"Each process needs two windows of a batch. Raise --{name}.batch_size.")
    if device.type == "cpu" and settings.recipe != "lite" and any(map(is_large, stages.values())):
        seconds = sum(training_seconds(stage, settings, data) for stage in stages.values())
        say(
            f"On this CPU, recipe {settings.recipe} will train for about {in_words(seconds)}. "
            "--recipe lite takes minutes."
        )
    for stage in stages.values():
        for encoder in encoders_of(stage).values():
            pretrained(encoder)
    if len(stages) > 1:  # the first stage is about to be built anyway
        build_network(settings.stage2, len(settings.dataset.classes), data.geometry.window)
