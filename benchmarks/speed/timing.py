"""Timing two ways of doing the same work, turn about."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.processes import Cost

Work = Callable[[], object]


@dataclass(frozen=True)
class Bench:
    device: torch.device
    scratch: Path
    model: Path  # a trained `lite` run
    slide: Path | None
    large: bool  # sizes for a GPU, instead of those that two cores finish in minutes


@dataclass(frozen=True)
class Row:
    what: str
    size: str
    baseline: Cost
    ours: Cost

    def cells(self) -> list[str]:
        costs = (f"{cost.seconds:.3g} s, {cost.peak_mb:.0f} MB" for cost in (self.baseline, self.ours))
        return [self.what, self.size, *costs, f"{self.baseline.seconds / self.ours.seconds:.2f}×"]


def _resident_peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(work: Work, device: torch.device) -> Cost:
    """Time, and how far memory rose: the GPU's if there is one, else the process's (Linux with glibc)."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before, start = torch.cuda.memory_allocated(), time.perf_counter()
        work()
        torch.cuda.synchronize()
        return Cost(time.perf_counter() - start, (torch.cuda.max_memory_allocated() - before) / 2**20)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resident, start = _resident_peak_mb(), time.perf_counter()
    work()
    return Cost(time.perf_counter() - start, _resident_peak_mb() - resident)


def race(what: str, size: str, baseline: Work, ours: Work, bench: Bench, rounds: int = 3, loops: int = 1) -> Row:
    """The best time of each over the rounds. Short work is repeated `loops` times a round."""

    def once(work: Work) -> Cost:
        def repeated() -> None:
            for _ in range(loops):
                work()

        seconds, peak = measure(repeated, bench.device)
        return Cost(seconds / loops, peak)

    return Row(what, size, *map(min, zip(*([once(baseline), once(ours)] for _ in range(rounds)), strict=True)))
