"""The callback that watches a stage: progress, logs, validation and checkpoints."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer

from css_wsss.errors import UserError
from css_wsss.files import write_csv
from css_wsss.metrics.scores import deciding_score
from css_wsss.progress import progress
from css_wsss.training.averaging import WeightAverage
from css_wsss.training.checkpoint import Checkpoint, trained_state
from css_wsss.training.stage_module import StageModule
from css_wsss.training.team import Team

LOG_EVERY = 20  # steps; reading a loss makes the host wait for a GPU
SAVE_EVERY = 300  # seconds

Row = dict[str, float | None]


class Supervisor(Callback):
    """`validate` returns the named scores that choose the checkpoint."""

    def __init__(
        self,
        stage: str,
        state: Checkpoint,
        paths: tuple[Path, Path],
        team: Team,
        validate: Callable[[], Row],
        report: Callable[[Row], None],
    ) -> None:
        self.stage, self.state, self.team, self.validate, self.report = stage, state, team, validate, report
        self.checkpoint_path, self.log_path = paths
        self._losses: list[torch.Tensor] = []
        self._saved_at = time.monotonic()
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(StageModule, pl_module)
        if threading.current_thread() is threading.main_thread():
            # Lightning's handler would end the process with status 0.
            signal.signal(signal.SIGTERM, self._on_sigterm)
        for optimiser, saved in zip(trainer.optimizers, self.state.optimisers, strict=False):
            optimiser.load_state_dict(saved)
        self._average = WeightAverage(module.network, module.schedule.averaging, self.state.average)
        self._bar = progress(None, self.stage, total=module.steps, initial=module.step, unit="step")

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        module = cast(StageModule, pl_module)
        step, rounds = module.step, module.schedule.validations
        self._losses.append(torch.stack([loss.float() for loss in outputs.values()]))
        self._average.update(step)
        self._bar.update()
        validates = step * rounds // module.steps > (step - 1) * rounds // module.steps
        if step % LOG_EVERY and not validates:
            return

        means = self.team.mean(torch.stack(self._losses).mean(0))
        self._losses.clear()
        self._require_finite(means, step)
        row: Row = {"step": step, "lr": trainer.optimizers[-1].param_groups[0]["lr"]}
        row |= {f"train/{name}": mean for name, mean in zip(outputs, means.tolist(), strict=True)}
        if validates:
            with self._average.applied():
                row |= self._validate(module)
        self._bar.set_postfix_str(f"loss {row['train/loss']:.3f}, best val {max(self.state.best_score, 0):.3f}", False)
        self.state.log.append(row)
        if self.team.rank == 0:
            if validates or time.monotonic() - self._saved_at > SAVE_EVERY:
                self._save(trainer, module)
            write_csv(self.log_path, self.state.log)
            self.report(row)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def _validate(self, module: StageModule) -> Row:
        self.team.agree_on_buffers(module.network)
        module.network.eval()
        scores = self.validate()
        module.network.train()
        score = deciding_score(scores)
        if score >= self.state.best_score:  # on a tie, the longer trained
            self.state.best_score, self.state.best_step = score, module.step
            self.state.best_weights = trained_state(module.network)
        return {f"val/{name}": value for name, value in scores.items()}

    def _save(self, trainer: Trainer, module: StageModule) -> None:
        self.state.step, self.state.weights = module.step, trained_state(module.network)
        self._require_finite(torch.stack([t.float().sum() for t in self.state.weights.values()]), module.step)
        self.state.optimisers = [optimiser.state_dict() for optimiser in trainer.optimizers]
        self.state.average = self._average.tensors
        self.state.save(self.checkpoint_path)
        self._saved_at = time.monotonic()

    def _require_finite(self, values: torch.Tensor, step: int) -> None:
        if not values.isfinite().all():
            kept = f" The last good checkpoint is {self.checkpoint_path}." if self.checkpoint_path.exists() else ""
            raise UserError(
                f"The loss of {self.stage} stopped being finite by step {step}.{kept} Lower "
                f"--{self.stage}.head_optimiser.lr and --{self.stage}.encoder_optimiser.lr, "
                "or use --trainer.precision 32-true."
            )
