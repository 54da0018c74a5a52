"""A run folder: its settings, and a record of what each step was made from."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from css_wsss import __version__
from css_wsss.errors import UserError, check_format
from css_wsss.files import as_yaml, read_json, read_yaml, try_lock, write_json, write_text
from css_wsss.recipes import resolve
from css_wsss.settings import Settings

FORMAT = 1
LIBRARIES = ("torch", "lightning", "timm", "segmentation-models-pytorch", "albumentations", "numpy")

Step = Literal["stage1", "pseudo-masks", "stage2"]
STEPS: tuple[Step, ...] = ("stage1", "pseudo-masks", "stage2")
STAGES: tuple[Step, ...] = ("stage1", "stage2")
# The settings that shape each step. What a step takes from the one before is tracked by content instead.
SECTIONS: dict[Step, set[str]] = {
    "stage1": {"seed", "dataset", "windows", "stage1"},
    "pseudo-masks": {"dataset", "pseudo_masks"},
    "stage2": {"seed", "dataset", "windows", "stage2"},
}


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.json"
        self.pseudo_masks = path / "pseudo-masks"
        self.report = path / "report.html"

    def model(self, stage: Step) -> Path:
        return self.path / ("model" if stage == "stage2" else "stage1/model")

    def checkpoint(self, stage: Step) -> Path:
        return self.path / stage / "last.ckpt"

    def log(self, stage: Step) -> Path:
        return self.path / stage / "log.csv"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with try_lock(self.path / ".lock") as ours:
            if not ours:
                raise UserError(f"Another process is working in {self.path}. Wait, or use another --run-dir.")
            yield

    def saved_settings(self) -> dict[str, Any] | None:
        if not self.config.exists():
            return None
        saved = read_yaml(self.config)
        check_format(saved.get("format"), FORMAT, self.config)
        return saved

    def settings(self) -> Settings:
        if (saved := self.saved_settings()) is None:
            raise UserError(f"{self.path} is not a run folder: it has no config.yaml. Check the path.")
        return resolve({}, saved=saved)

    def save_settings(self, settings: Settings, fingerprint: str) -> None:
        versions = {"css-wsss": __version__} | {name: version(name) for name in LIBRARIES}
        bookkeeping = {"format": FORMAT, "versions": versions, "fingerprint": fingerprint}
        write_text(self.config, as_yaml(bookkeeping | settings.model_dump(mode="json")))

    def _record_path(self, step: Step) -> Path:
        # The masks' folder holds masks alone, so that other programs can take it as it is.
        return self.path / ("pseudo-masks.json" if step == "pseudo-masks" else f"{step}/record.json")

    def _work(self, step: Step) -> list[Path]:
        paths = [self.pseudo_masks] if step == "pseudo-masks" else [self.checkpoint(step), self.model(step)]
        return [path for path in paths if path.exists()]

    def record(self, step: Step) -> dict[str, Any]:
        """What the step was made from and how far it got; empty if it has nothing to show."""
        path = self._record_path(step)
        return read_json(path) if self._work(step) and path.exists() else {}

    def begun(self, step: Step) -> dict[str, Any]:
        """The record of a step in progress, even before it has anything to show."""
        return read_json(self._record_path(step))

    def update(self, step: Step, **facts: Any) -> None:
        write_json(self._record_path(step), self.begun(step) | facts)

    def begin(self, step: Step, inputs: Mapping[str, Any]) -> None:
        self.report.unlink(missing_ok=True)
        path = self._record_path(step)
        before = read_json(path) if path.exists() else {}
        interrupted_early = before.get("inputs") == inputs and not before.get("done")
        if not self.record(step) and not interrupted_early:
            write_json(path, {"id": uuid.uuid4().hex[:12], "inputs": inputs})

    def inputs(self, step: Step, settings: Settings, fingerprint: str) -> dict[str, Any]:
        inputs = flatten(settings.model_dump(mode="json", include=SECTIONS[step]))
        return inputs | {"the data's fingerprint": fingerprint}

    def check_unchanged(
        self, step: Step, inputs: Mapping[str, Any], *, partial: bool = False, any_seed: bool = False
    ) -> None:
        """Refuse to reuse or overwrite work that came from other inputs. With `partial`, compare those given."""
        work, record = self._work(step), self.record(step)
        folders = " and ".join(map(str, dict.fromkeys(self.path / p.relative_to(self.path).parts[0] for p in work)))
        if work and not record:
            raise UserError(f"{folders} is there, but no record says what from. Move it, or use another --run-dir.")
        if not record:
            return
        before = record["inputs"]
        keys = [key for key in {**before, **inputs} if key in inputs or not partial or "." in key]
        changes = [
            f"{key} was {before.get(key)}, now {inputs.get(key)}"
            for key in keys
            if before.get(key) != inputs.get(key) and not (key == "seed" and (any_seed or record.get("inherited")))
        ]
        if changes:
            other_way = " (`stage2 fit --from` keeps stage 1)" if step == "stage2" else ""
            raise UserError(
                f"{step} in {self.path} was made from something else: {'; '.join(changes[:6])}. "
                f"Use another --run-dir{other_way}, or delete {folders} to do the step again."
            )

    def inherit(self, other: "RunFolder") -> None:
        """Copy another run's stage 1 and pseudo-masks, so that this run outlives it."""
        for step in STEPS[:2]:
            theirs, ours = other.record(step), self.record(step)
            if not theirs.get("done"):
                raise UserError(f"{other.path} has not finished {step}. Finish it before using --from.")
            if self._work(step) and ours.get("id") != theirs["id"]:
                raise UserError(f"{self.path} has a {step} of its own. Give --from a new --run-dir.")
            if not ours.get("done"):
                write_json(self._record_path(step), theirs | {"done": False, "inherited": True})
                skipped = shutil.ignore_patterns("record.json", "last.ckpt")
                shutil.copytree(other.path / step, self.path / step, ignore=skipped, dirs_exist_ok=True)
                self.update(step, done=True)

    def write_metrics(self) -> dict[str, Any]:
        records = {stage: self.record(stage) for stage in STAGES}
        metrics: dict[str, Any] = {stage: record["scores"] for stage, record in records.items() if "scores" in record}
        if "stage2" in metrics and records["stage2"].get("given_masks"):
            metrics["stage2"]["trained_on_masks"] = records["stage2"]["given_masks"]
        write_json(self.metrics, metrics)
        return metrics
