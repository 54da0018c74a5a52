"""All that a stage needs to carry on, in one file of tensors and plain values."""

import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from css_wsss.errors import UserError, check_format
from css_wsss.files import atomic

FORMAT = 1


def trained_state(network: nn.Module) -> dict[str, Tensor]:
    """A copy of what training changes: frozen parameters come from the encoder's own weights."""
    frozen = {name for name, parameter in network.named_parameters() if not parameter.requires_grad}
    return {name: t.to("cpu", copy=True) for name, t in network.state_dict().items() if name not in frozen}


@dataclass
class Checkpoint:
    step: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimisers: list[dict[str, Any]] = field(default_factory=list)
    average: list[Tensor] = field(default_factory=list)
    best_score: float = -1.0
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    log: list[dict[str, float | None]] = field(default_factory=list)

    def save(self, path: Path) -> None:
        # Through memory, because torch reports a full disk as an internal error.
        buffer = io.BytesIO()
        torch.save({"format": FORMAT, **vars(self)}, buffer)
        with atomic(path) as partial:
            partial.write_bytes(buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """The saved state, or a fresh one."""
        if not path.exists():
            return cls()
        try:
            values = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise UserError(
                f"{path} is damaged, or holds more than tensors. Delete it to train the stage from its start."
            ) from error
        check_format(values.pop("format", None), FORMAT, path)
        return cls(**values)
