"""Running a stage's module under Lightning, from wherever its checkpoint stopped."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, Dataset

from css_wsss.data.windows import Sample
from css_wsss.inference.devices import half_precision
from css_wsss.settings import Trainer as TrainerSettings
from css_wsss.threads import cores
from css_wsss.training.stage_module import StageModule
from css_wsss.training.supervisor import Supervisor
from css_wsss.training.team import Team

PRECISIONS = {None: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}
MAX_WORKERS = 12


class StepBatches:
    """Sample numbers for the steps that remain. A batch is always full, and is shared among the team."""

    def __init__(self, steps: range, batch_size: int, team: Team) -> None:
        self.steps, self.batch_size, self.team = steps, batch_size, team

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[list[int]]:
        for step in self.steps:
            yield list(range(step * self.batch_size + self.team.rank, (step + 1) * self.batch_size, self.team.size))


def fit(module: StageModule, windows: Dataset[Sample], supervisor: Supervisor, settings: TrainerSettings) -> None:
    """Train to the last step, and leave the network with the weights that scored best."""
    state, team = supervisor.state, supervisor.team
    module.network.load_state_dict(state.weights, strict=False)
    module.step = state.step
    if state.step < module.steps:
        on_cpu = team.device.type == "cpu"
        # On a CPU, workers would only take cores from the network.
        workers = 0 if on_cpu else min(MAX_WORKERS, cores() // settings.devices - 1)
        loader = DataLoader(
            windows,
            batch_sampler=StepBatches(range(state.step, module.steps), module.schedule.batch_size, team),
            num_workers=max(workers, 0) if settings.workers is None else settings.workers,
            pin_memory=team.device.type == "cuda",
        )
        if settings.compile:
            module.objective = torch.compile(module.losses, mode=None if on_cpu else "reduce-overhead")
        with warnings.catch_warnings():
            # Lightning's advice on workers, frozen modules and srun does not apply here.
            warnings.filterwarnings("ignore", module="lightning")
            trainer = _trainer(supervisor, settings)
            try:
                trainer.fit(module.train(), loader)
            except SystemExit:
                if trainer.interrupted:  # Lightning turns Ctrl-C into a silent exit
                    raise KeyboardInterrupt from None
                raise
    module.network.load_state_dict(state.best_weights, strict=False)
    module.network.eval().to(team.device)


def _trainer(supervisor: Supervisor, settings: TrainerSettings) -> Trainer:
    team = supervisor.team
    precision: Any = PRECISIONS[half_precision(team.device)] if settings.precision == "auto" else settings.precision
    plugins: Any = [LightningEnvironment()] if team.size == 1 else []
    if team.size > 1 and SLURMEnvironment.detect():
        plugins = [SLURMEnvironment(auto_requeue=False)]  # the job scripts requeue, and the run folder resumes
    return Trainer(
        accelerator=team.device.type,
        devices=settings.devices,
        num_nodes=settings.num_nodes,
        strategy=DDPStrategy(gradient_as_bucket_view=True) if team.size > 1 else "auto",
        precision=precision,
        plugins=plugins,
        callbacks=[supervisor],
        max_epochs=1,
        benchmark=team.device.type == "cuda",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
