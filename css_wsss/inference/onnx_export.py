"""A network as an ONNX graph."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.data.synthetic import draw_tissue
from css_wsss.errors import UserError
from css_wsss.files import atomic
from css_wsss.inference.segmenter import Segmenter

TOLERANCE = 1e-3


class _FullSize(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return F.interpolate(self.network(image), image.shape[2:], mode="bilinear")


def to_onnx(module: nn.Module, example: Tensor, *, any_batch: bool) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes = ({0: "batch"},) if any_batch else None
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(module, (example,), output_names=["logits"], dynamic_shapes=shapes, verbose=False)
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's source line, with this computer's paths.
    for item in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del item.metadata_props[:]
    return model


def export_onnx(segmenter: Segmenter, path: Path) -> float:
    """Write `image` (N, 3, W, W) uint8 to `logits` (N, C, W, W), with the card in the metadata.

    Returns the largest difference from PyTorch's probabilities, which is checked before anything is written.
    """
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path} does not end in .onnx. Change --out.")
    module, window, rng = _FullSize(segmenter.network).eval(), segmenter.card.window, np.random.default_rng(0)
    images = torch.from_numpy(np.stack([draw_tissue(rng, window, window)[0] for _ in range(3)]))
    images = images.permute(0, 3, 1, 2).contiguous()
    model = to_onnx(module, images[:2], any_batch=True)
    with torch.no_grad():
        expected = module(images).softmax(1)
    onnx.helper.set_model_props(model, {"css_wsss_card": segmenter.card.model_dump_json()})
    serialised = model.SerializeToString()
    session = onnxruntime.InferenceSession(serialised, providers=["CPUExecutionProvider"])
    found = torch.from_numpy(session.run(None, {"image": images.numpy()})[0]).softmax(1)
    difference = float((found - expected).abs().max())
    if not difference <= TOLERANCE:
        raise UserError(f"This model's ONNX graph differs from PyTorch by {difference:.3g}, so {path} was not written.")
    with atomic(path) as partial:
        partial.write_bytes(serialised)
    return difference
