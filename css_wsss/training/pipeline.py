"""The steps of a run in order. A finished step is skipped; an interrupted one carries on."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.training_data import TrainingData
from css_wsss.data.training_masks import TrainingMasks
from css_wsss.errors import UserError
from css_wsss.inference.pseudo_masks import export_pseudo_masks, mask_path
from css_wsss.inference.saved_model import load_model, save_model
from css_wsss.inference.segmenter import Segmenter
from css_wsss.metrics.scores import deciding_score
from css_wsss.networks.feature_cache import FeatureCache, weights_digest
from css_wsss.progress import say
from css_wsss.run_folder import STEPS, RunFolder, Step
from css_wsss.settings import Settings
from css_wsss.training.acceleration import add_int8
from css_wsss.training.assessment import EXAMPLES, Assessor, collapse_warnings, lost_classes
from css_wsss.training.checkpoint import Checkpoint
from css_wsss.training.fit import fit
from css_wsss.training.preflight import check_location, preflight
from css_wsss.training.stages import assemble, calibrate, use_cache
from css_wsss.training.supervisor import Supervisor
from css_wsss.training.team import Team, is_leader
from css_wsss.training.tracking import Tracker, require_login, track

EXPORT = "Run `css-wsss pseudo-masks export` first."


class Pipeline:
    """Use as a context manager, which holds the run folder's lock."""

    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        self.settings, self.folder = settings, folder
        self.leads = is_leader(settings.trainer)
        cache_dir = settings.trainer.cache_dir
        self.cache = FeatureCache(settings.trainer.cache_gb, Path(cache_dir) if cache_dir else None)
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        check_location(self.folder, self.settings)
        if self.leads:
            if self.settings.wandb.mode == "online":
                require_login()
            self._exit.enter_context(self.folder.locked())
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @cached_property
    def data(self) -> TrainingData:
        return TrainingData(read_catalogue(Path(self.settings.data), self.settings.dataset), self.settings.windows)

    @cached_property
    def masks(self) -> TrainingMasks:
        if self.settings.masks:
            return TrainingMasks(Path(self.settings.masks), self.data.catalogue, "Add them, or check --masks.")
        return TrainingMasks(self.folder.pseudo_masks, self.data.catalogue, EXPORT)

    def run(self, steps: Sequence[Step], inherit: RunFolder | None = None) -> dict[str, Any]:
        """Do the steps, and return the contents of metrics.json (on the leading process)."""
        if self.leads:
            self._prepare(steps, inherit)
        self.team = Team.launch(self.settings.trainer)
        self.team.wait()
        for step in steps:
            inputs = self._inputs(step) | self._upstream(step)
            self.folder.check_unchanged(step, inputs)
            record = self.folder.record(step)
            self.team.wait()
            with _naming_the_setting(step):
                if step == "pseudo-masks":
                    self._export(record, inputs)
                else:
                    self._train_and_score(step, record, inputs)
            self.team.wait()
            if step == "stage2":
                self._accelerate()
            for warning in self.folder.record(step).get("warnings", []):
                say(f"Warning: {warning}")
        return self.folder.write_metrics() if self.leads else {}

    def _prepare(self, steps: Sequence[Step], inherit: RunFolder | None) -> None:
        """Nothing is written until the settings are known to fit what the folder already holds."""
        for step in STEPS:
            self.folder.check_unchanged(step, self._inputs(step), partial=True)
        if inherit:
            for step in STEPS[:2]:
                inherit.check_unchanged(step, self._inputs(step), partial=True, any_seed=True)
            self.folder.inherit(inherit)
        self._upstream(steps[0])
        if unfinished := [step for step in steps if not self.folder.record(step).get("done")]:
            preflight(unfinished, self.settings, self.data)
        self.folder.save_settings(self.settings, self.data.catalogue.fingerprint)

    def _inputs(self, step: Step) -> dict[str, Any]:
        inputs = self.folder.inputs(step, self.settings, self.data.catalogue.fingerprint)
        if step == "stage2":
            inputs["the fingerprint of --masks"] = self.masks.survey.digest if self.settings.masks else None
        return inputs

    def _upstream(self, step: Step) -> dict[str, Any]:
        """The fingerprint of what the step takes from the one before, which must be finished and current."""
        if step == "stage1" or (step == "stage2" and self.settings.masks):
            return {}
        stage1, masks = self.folder.record("stage1"), self.folder.record("pseudo-masks")
        if not stage1.get("done"):
            raise UserError(f"{self.folder.path} has no finished stage 1. Run `css-wsss stage1 fit` first.")
        made_from = {"stage 1's fingerprint": stage1["digest"]}
        if step == "pseudo-masks":
            return made_from
        if not masks.get("done"):
            raise UserError(f"{self.folder.pseudo_masks} is missing or incomplete. {EXPORT}")
        self.folder.check_unchanged("pseudo-masks", made_from | self._inputs("pseudo-masks"))
        if self.masks.survey.digest != masks["digest"]:
            raise UserError(
                f"{self.folder.pseudo_masks} holds other masks than were exported. Delete it and export again, "
                "or train on the changed masks on purpose with --masks."
            )
        return {"the pseudo-masks' fingerprint": masks["digest"]}

    @contextmanager
    def _working_on(self, step: Step, inputs: dict[str, Any]) -> Iterator[Tracker]:
        if self.leads:
            self.folder.begin(step, inputs)
        self.team.wait()
        start = time.monotonic()
        with track(step, self.settings, self.folder, leads=self.leads) as tracker:
            yield tracker
        if self.leads:
            self.folder.update(step, seconds=round(time.monotonic() - start, 1))
            self.folder.write_metrics()

    def _load(self, stage: Step, *, cached: bool = True) -> Segmenter:
        segmenter = load_model(self.folder.model(stage), str(self.team.device))
        if cached:
            use_cache(segmenter.network, self.cache)
        return segmenter

    def _train_and_score(self, stage: Step, record: dict[str, Any], inputs: dict[str, Any]) -> None:
        tested_on = self.data.catalogue.test_fingerprint
        if record.get("done") and record.get("tested_on") == tested_on:
            say(f"{stage} is finished already.")
            return
        assessor = Assessor(self.data, self.team)
        with self._working_on(stage, inputs) as tracker:
            segmenter = self._load(stage) if record.get("done") else self._train(stage, assessor, tracker)
            scores, confusions = assessor.final(segmenter)
            if self.leads:
                warnings = collapse_warnings(stage, *lost_classes(scores["val"]))
                self.folder.update(stage, scores=scores, confusions=confusions, warnings=warnings, tested_on=tested_on)
                tracker.scores(scores)
                tracker.examples(assessor.examples(segmenter))

    def _train(self, stage: Step, assessor: Assessor, tracker: Tracker) -> Segmenter:
        state = Checkpoint.load(self.folder.checkpoint(stage))
        parts = assemble(
            getattr(self.settings, stage), self.settings, self.data, self.masks if stage == "stage2" else None
        )
        network = parts.segmenter.network
        use_cache(network.to(self.team.device), self.cache)
        if state.step:
            say(f"{stage} carries on from step {state.step} of {parts.module.steps}.")
        else:
            calibrate(network, self.data, self.team.device)
        one_view = Segmenter(network, parts.segmenter.card, views=1)
        paths = self.folder.checkpoint(stage), self.folder.log(stage)
        supervisor = Supervisor(stage, state, paths, self.team, lambda: assessor.validate(one_view), tracker.log)
        fit(parts.module, parts.windows, supervisor, self.settings.trainer)
        if self.leads:
            save_model(parts.segmenter, self.folder.model(stage))
            facts = {
                "steps": parts.module.steps,
                "best_step": state.best_step,
                "digest": weights_digest(network),
            }
            given = self.settings.masks if stage == "stage2" else None
            self.folder.update(stage, done=True, given_masks=given, **facts)
        return parts.segmenter

    def _accelerate(self) -> None:
        record = self.folder.record("stage2")
        if self.settings.trainer.int8 and self.team.size == 1 and "int8" not in record:
            verdict = add_int8(self.folder.model("stage2"), self.data, deciding_score(record["scores"]["val"]))
            self.folder.update("stage2", int8=verdict)
            say(f"On a CPU, slides will be segmented in {'int8' if verdict['kept'] else 'float32'}: {verdict}")

    def _export(self, record: dict[str, Any], inputs: dict[str, Any]) -> None:
        data, folder = self.data, self.folder.pseudo_masks
        complete = record.get("done") and all(mask_path(folder, patch).exists() for patch in data.catalogue.train)
        self.team.wait()
        if complete:
            say("pseudo-masks is finished already.")
            return
        with self._working_on("pseudo-masks", inputs) as tracker:
            # Only another run would meet these views again, and without the cache they go in batches.
            segmenter = self._load("stage1", cached=self.cache.folder is not None)
            segmenter.views = self.settings.pseudo_masks.views
            scenes = data.scenes + data.scenes_of(data.held_out)
            export_pseudo_masks(segmenter, scenes, data.read, folder, self.team.rank, self.team.size)
            self.team.wait()
            if self.leads:
                masks = TrainingMasks(folder, data.catalogue, EXPORT) if self.settings.masks else self.masks
                shares = masks.survey.class_shares
                lost = [name for name, share in shares.items() if not share]
                warnings = collapse_warnings("The pseudo-masks", lost, [name for name in shares if name not in lost])
                digest = record.get(
                    "digest", masks.survey.digest
                )  # filling gaps must not bless masks that were changed
                self.folder.update("pseudo-masks", done=True, digest=digest, class_shares=shares, warnings=warnings)
                tracker.scores({"train": {"class_share": shares}})
                shown = data.train[:: 1 + len(data.train) // EXAMPLES]
                tracker.examples((p.path.name, data.read(p.path), {"pseudo-mask": masks(p)}) for p in shown)


@contextmanager
def _naming_the_setting(step: Step) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        batch = "" if step == "pseudo-masks" else f"--{step}.batch_size, --windows.size or "
        raise UserError(f"{step} ran out of memory. Lower {batch}--trainer.cache_gb.") from error
