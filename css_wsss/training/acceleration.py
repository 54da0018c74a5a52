"""Giving a trained model an int8 graph for slides, if the run's own data shows that it keeps the accuracy."""

from pathlib import Path
from typing import Any

import torch

from css_wsss.data.training_data import TrainingData
from css_wsss.files import atomic
from css_wsss.inference.int8 import Int8Engine
from css_wsss.inference.quantise import quantise
from css_wsss.inference.saved_model import INT8, load_model
from css_wsss.metrics.scores import deciding_score
from css_wsss.networks import DualPath
from css_wsss.training.assessment import Assessor
from css_wsss.training.team import Team

MAX_LOSS = 0.003  # of the val score
MIN_AGREEMENT = 0.98  # of pixels; label F1 alone would not notice moved boundaries
MAX_PARAMETERS = 60e6  # a larger network is for a GPU, and takes minutes to convert


def add_int8(folder: Path, data: TrainingData, float_score: float) -> dict[str, Any]:
    """Returns the verdict and its evidence."""
    segmenter = load_model(folder, "cpu")
    network = segmenter.network
    if not isinstance(network, DualPath) or sum(p.numel() for p in network.parameters()) > MAX_PARAMETERS:
        return {"kept": False, "reason": "the network is too large"}
    windows = data.sample()
    try:
        graph = quantise(network, windows[::4])
        segmenter.engine = Int8Engine(graph)
    except Exception as error:  # an encoder that ONNX cannot express still predicts in PyTorch
        return {"kept": False, "reason": f"ONNX conversion failed with {type(error).__name__}"}
    unseen = torch.from_numpy(windows[1::4]).permute(0, 3, 1, 2)
    with torch.no_grad():
        agreement = float((segmenter.engine(unseen)[:, :-1].argmax(1) == network(unseen).argmax(1)).float().mean())
    scores = Assessor(data, Team(torch.device("cpu"))).validate(segmenter)
    loss = float_score - deciding_score(scores)
    kept = loss <= MAX_LOSS and agreement >= MIN_AGREEMENT
    if kept:
        with atomic(folder / INT8) as partial:
            partial.write_bytes(graph)
    return {"kept": kept, "val_loss": round(loss, 5), "agreement": round(agreement, 5)}
