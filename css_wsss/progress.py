"""Progress and notices, on standard error and from the first process only."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def process_rank() -> int:
    """This process's place in its team, known before the team has met."""
    for name in ("RANK", "SLURM_PROCID", "LOCAL_RANK"):
        if name in os.environ:
            return int(os.environ[name])
    return 0


def say(message: str) -> None:
    if process_rank() == 0:
        tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar with the time remaining. It redraws rarely in a log file, and not at all for quick work."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        items,
        description,
        mininterval=interval,
        maxinterval=60,
        delay=1,
        disable=process_rank() > 0,
        **options,
    )
