"""Weights & Biases: one run a step, in one group a pipeline. Does nothing unless it is asked for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from css_wsss.data.spec import IGNORED
from css_wsss.errors import UserError
from css_wsss.run_folder import STEPS, RunFolder, Step, flatten
from css_wsss.settings import Settings

# Paths name people and places. Everything else in the settings describes the method.
PATH_SETTINGS = ("data", "masks", "weights", "cache_dir", "name_pattern")

Example = tuple[str, np.ndarray, dict[str, np.ndarray]]  # a file name, its image, and masks by title


def require_login() -> None:
    import wandb

    if not wandb.login(prompt=False, verify=False):
        raise UserError("W&B has no login here. Run `wandb login`, set WANDB_API_KEY, or use --wandb offline.")


def _without_paths(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
        if key not in PATH_SETTINGS or value in ("pretrained", "random")
    }


class Tracker:
    def __init__(self, run: Any = None, settings: Settings | None = None) -> None:
        self._run, self._settings = run, settings

    def log(self, row: Mapping[str, Any]) -> None:
        if self._run:
            self._run.log(dict(row))

    def scores(self, scores: Mapping[str, Mapping[str, Any]]) -> None:
        """Each split's scores as summary values, and those by class as a table."""
        if not self._run:
            return
        import wandb

        self._run.summary.update({f"final/{key.replace('.', '/', 2)}": value for key, value in flatten(scores).items()})
        for split, values in scores.items():
            for name, by_class in values.items():
                if isinstance(by_class, Mapping):
                    table = wandb.Table(columns=["class", name], data=[list(item) for item in by_class.items()])
                    self._run.log({f"{split}/by_class": table})

    def examples(self, examples: Iterable[Example]) -> None:
        """Tissue and file names, so only with `wandb.images`. `examples` is not even read otherwise."""
        if not (self._run and self._settings and self._settings.wandb.images):
            return
        import wandb

        names = dict(enumerate(self._settings.dataset.classes)) | {IGNORED: "no class"}
        overlays = [
            wandb.Image(
                image,
                caption=name,
                masks={title: {"mask_data": mask, "class_labels": names} for title, mask in masks.items()},
            )
            for name, image, masks in examples
        ]
        self._run.log({"examples": overlays})


@contextmanager
def track(step: Step, settings: Settings, folder: RunFolder, *, leads: bool) -> Iterator[Tracker]:
    if settings.wandb.mode == "disabled" or not leads:
        yield Tracker()
        return
    import wandb

    own = folder.begun(step)["id"]
    earlier = [] if step == "stage2" and settings.masks else STEPS[: STEPS.index(step)]
    with wandb.init(
        mode=settings.wandb.mode,
        project=settings.wandb.project,
        entity=settings.wandb.entity,
        dir=folder.path,
        # A sweep's agent has chosen the id. Otherwise the step's own id continues an interrupted run.
        id=None if "WANDB_SWEEP_ID" in os.environ else own,
        resume="allow" if settings.wandb.mode == "online" else None,
        name=f"{step}-{own[:6]}",
        group=f"{settings.dataset.name}-{settings.recipe}-{folder.record('stage1').get('id', own)[:6]}",
        job_type=step,
        config=_without_paths(settings.model_dump(mode="json")),
        # By default the client also sends the command line, the host's name, the console and the code.
        settings=wandb.Settings(
            x_disable_meta=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            disable_git=True,
            disable_code=True,
            disable_job_creation=True,
            save_code=False,
            console="off",
            host="css-wsss",
            program="css-wsss",
            quiet=True,
        ),
    ) as run:
        run.define_metric("*", step_metric="step")
        if earlier:
            _link(run, _artifact(earlier[-1], folder))
        yield Tracker(run, settings)
        run.log_artifact(_artifact(step, folder))


def _artifact(step: Step, folder: RunFolder) -> Any:
    """A step's result by its fingerprint. The weights and masks themselves stay here."""
    import wandb

    record = folder.begun(step)
    kind = "dataset" if step == "pseudo-masks" else "model"
    artifact = wandb.Artifact(f"{step}-{record['id']}", kind, metadata={"fingerprint": record["digest"]})
    with artifact.new_file("fingerprint.txt") as file:
        file.write(record["digest"])
    return artifact


def _link(run: Any, artifact: Any) -> None:
    # The client cannot declare an input offline, so the name is also kept where every mode can hold it.
    run.config.update({"input_artifact": artifact.name}, allow_val_change=True)
    if not run.offline:
        run.use_artifact(artifact)
