"""Choosing where a network runs, and in what precision."""

import torch

from css_wsss.errors import UserError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is a CUDA GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind = name.replace("gpu", "cuda").partition(":")[0]
    available = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not available.get(kind):
        raise UserError(
            f"PyTorch finds no '{name}' device here. Use one of: auto, {', '.join(filter(available.get, available))}."
        )
    return torch.device(name.replace("gpu", "cuda"))


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type to autocast to, or None to stay in float32."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
