"""Choosing where a network runs, and in what precision."""

import torch

from css_wsss.errors import UserError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is a CUDA GPU if there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if name in ("auto", "gpu", "cuda") and gpus:
        return torch.device("cuda")
    if name not in gpus:
        raise UserError(f"PyTorch finds no '{name}' device here. Use one of: {', '.join(['auto', 'cpu', *gpus])}.")
    return torch.device(name)


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type to autocast to, or None to stay in float32."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
