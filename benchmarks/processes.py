"""Timing a whole command."""

import subprocess
import sys
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def python(*arguments: object) -> Cost:
    """Wall time and peak resident memory of a fresh interpreter."""
    # A child starts with its parent's peak, so a small interpreter goes between and does the measuring.
    between = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", between, sys.executable, *map(str, arguments)]
    return Cost(*map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))


def css_wsss(*arguments: object) -> Cost:
    return python("-m", "css_wsss", *arguments)
