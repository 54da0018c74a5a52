"""Pixel-level tissue maps from patch-level labels on H&E images."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from css_wsss.inference.segmenter import Segmenter

__version__ = "0.1.0"

# Users hold patient data. These libraries read the variables when they are imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


def load(path: str | os.PathLike[str], device: str = "auto") -> Segmenter:
    """Open a saved model: a model folder, a run folder, or `hf-hub:OWNER/NAME`."""
    from css_wsss.inference.saved_model import load_model

    return load_model(path, device)


def run(
    data: str | os.PathLike[str],
    dataset: str | os.PathLike[str],
    run_dir: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `css-wsss run` does. `settings` are its options, such as `{"recipe": "lite", "stage1.ccp": False}`.

    Returns the contents of metrics.json.
    """
    from css_wsss.recipes import resolve
    from css_wsss.run_folder import RunFolder
    from css_wsss.workflow import run_everything

    folder = RunFolder(Path(run_dir))
    asked = {"data": os.fspath(data), "dataset": os.fspath(dataset), **(settings or {})}
    return run_everything(resolve(asked, saved=folder.saved_settings()), folder)
