"""Making the int8 graph of a stage-2 network."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn

from css_wsss.inference.onnx_export import to_onnx
from css_wsss.networks import DualPath
from css_wsss.networks.feature_cache import weights_digest

# Seven-bit weights: without VNNI, a processor's 16-bit sums would overflow on eight.
WEIGHTS: dict[str, Any] = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}


class _WithNovelty(nn.Module):
    def __init__(self, network: DualPath) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return self.network.with_novelty(image)


class _Calibration(CalibrationDataReader):
    def __init__(self, windows: np.ndarray) -> None:
        self._inputs = ({"image": window[None]} for window in windows)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantise(network: DualPath, windows: np.ndarray) -> bytes:
    """A graph for one window at a time. Convolutions take their ranges from the (N, W, W, 3) `windows`."""
    windows = np.ascontiguousarray(windows.transpose(0, 3, 1, 2))
    model = to_onnx(_WithNovelty(network).eval(), torch.from_numpy(windows[:1]), any_batch=False)
    del model.graph.value_info[:]  # the quantiser transposes weights, and trips over their recorded shapes
    logging.disable(logging.WARNING)  # it advises pre-processing that the exporter has done
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder) / "int8.onnx"
            options: dict[str, Any] = {
                "nodes_to_quantize": _heavy_convolutions(model),
                "activation_type": QuantType.QUInt8,
            }
            quantize_static(model, path, _Calibration(windows), **options, **WEIGHTS)
            quantize_dynamic(path, path, ["MatMul"], **WEIGHTS)
            model = onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)
    onnx.helper.set_model_props(model, {"weights": weights_digest(network)})
    return model.SerializeToString()


def _heavy_convolutions(model: onnx.ModelProto) -> list[str]:
    """The 3 × 3 convolutions with their ReLUs. The others save little time, and lose accuracy."""
    kernels = {tensor.name: tuple(tensor.dims[2:]) for tensor in model.graph.initializer}
    nodes = model.graph.node
    convolutions = [node for node in nodes if node.op_type == "Conv" and kernels.get(node.input[1]) == (3, 3)]
    outputs = {node.output[0] for node in convolutions}
    rectifiers = [node for node in nodes if node.op_type == "Relu" and node.input[0] in outputs]
    return [node.name for node in convolutions + rectifiers]
