"""Markdown output, and the line that says what the figures were measured on."""

import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from css_wsss.threads import cores


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n")
    for cells in (header, ["---"] * len(header)):
        print("|", " | ".join(cells), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def hardware(device: torch.device) -> str:
    processor = platform.processor()
    if Path("/proc/cpuinfo").exists():
        names = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
        processor = next(names, processor).rpartition(": ")[2]
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    return f"{gpu}{cores()} cores of {processor} ({torch.backends.cpu.get_cpu_capability()}); torch {torch.__version__}"
