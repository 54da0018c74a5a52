"""The processes of a run. They are started once and stay together through every step."""

import logging
import os
from dataclasses import dataclass

import torch
from lightning import Fabric
from torch import distributed

from css_wsss.errors import UserError
from css_wsss.inference.devices import pick_device
from css_wsss.progress import process_rank
from css_wsss.settings import Trainer

for _name in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)


def team_size(settings: Trainer) -> int:
    return settings.devices * settings.num_nodes


def is_leader(settings: Trainer) -> bool:
    """Whether this process is the one that locks and writes the run folder."""
    return team_size(settings) == 1 or process_rank() == 0


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def launch(cls, settings: Trainer) -> "Team":
        device, size = pick_device(settings.accelerator), team_size(settings)
        if size == 1:
            return cls(device)
        if device.type == "cuda" and settings.devices > torch.cuda.device_count():
            raise UserError(f"There are {torch.cuda.device_count()} GPUs here. Lower --trainer.devices.")
        if settings.num_nodes > 1 and not {"SLURM_PROCID", "MASTER_ADDR"} & os.environ.keys():
            raise UserError("Several nodes need srun or torchrun to start them. Or set --trainer.num_nodes 1.")
        fabric = Fabric(accelerator=device.type, strategy="ddp", devices=settings.devices, num_nodes=settings.num_nodes)
        fabric.launch()
        return cls(fabric.device, fabric.global_rank, fabric.world_size)

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size

    def agree_on_buffers(self, network: torch.nn.Module) -> None:
        """Batch-norm statistics drift apart in the last step; the leader's are the ones that are saved."""
        if self.size > 1:
            for buffer in network.buffers():
                distributed.broadcast(buffer, 0)
