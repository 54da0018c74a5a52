"""How long a run will take on this CPU, from timing a small batch of each stage."""

import time

import numpy as np
from torch.utils.data import default_collate

from css_wsss.data.training_data import TrainingData
from css_wsss.inference.architecture import encoders_of
from css_wsss.networks.weights import Backbone
from css_wsss.recipes import read_recipe
from css_wsss.settings import Settings, Stage1, Stage2
from css_wsss.training.stages import assemble

TRIAL_BATCH = 2


def is_large(stage: Stage1 | Stage2) -> bool:
    """Whether the stage trains a ViT, or has other encoders than `lite`."""
    lite = read_recipe("lite")
    small = {lite["stage2"][path]["name"] for path in ("cnn", "vit")}
    encoders = encoders_of(stage).values()
    unfrozen = isinstance(stage, Stage1) and not stage.frozen
    return unfrozen or any(encoder.name not in small for encoder in encoders)


def training_seconds(stage: Stage1 | Stage2, settings: Settings, data: TrainingData) -> float:
    """Without weights or masks, so that it can be said before anything is downloaded."""
    trial = assemble(
        stage,
        settings,
        data,
        read_mask=lambda patch: np.zeros((patch.height, patch.width), np.uint8),
        backbone=lambda encoder: Backbone.find(encoder.name, "random", encoder.args),
    )
    batch = default_collate([trial.windows[sample] for sample in range(TRIAL_BATCH)])
    start = time.perf_counter()
    trial.module.losses(batch)["loss"].backward()
    return (time.perf_counter() - start) * stage.batch_size / TRIAL_BATCH * trial.module.steps


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return "a minute"
