"""Running a model's int8 graph on a CPU, through ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from css_wsss.errors import UserError
from css_wsss.threads import cores


class Int8Engine:
    """One window a core: for graphs this small, that beats sharing each window among the cores."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._pool = ThreadPoolExecutor(cores())

    @classmethod
    def open(cls, path: Path, weights: str) -> "Int8Engine":
        """`weights` is the digest of the network that the graph must have been made from."""
        problem = UserError(f"{path} is damaged or another model's. Delete it, and the model runs in float32.")
        try:
            engine = cls(path.read_bytes())
        except Exception as error:  # ONNX Runtime's errors have no common class
            raise problem from error
        if engine._session.get_modelmeta().custom_metadata_map.get("weights") != weights:
            raise problem
        return engine

    def __call__(self, windows: Tensor) -> Tensor:
        return torch.from_numpy(np.concatenate(list(self._pool.map(self._run, windows.numpy()))))

    def _run(self, window: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": np.ascontiguousarray(window[None])})[0]
