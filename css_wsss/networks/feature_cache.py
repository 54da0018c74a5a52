"""A bounded store of a frozen encoder's features, so that no view is encoded twice."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from css_wsss.files import atomic


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in module.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


class FeatureCache:
    """Features by encoder and pixels, in memory or in a folder that runs share.

    Once full it stops storing: views come round in laps, so evicting the oldest would throw out each one just
    before its turn.
    """

    def __init__(self, gigabytes: float, folder: Path | None = None) -> None:
        self.folder = folder
        self.room = int(gigabytes * 2**30) - sum(
            path.stat().st_size for path in (folder.glob("[!.]*.npy") if folder else ())
        )
        self._in_memory: dict[str, Tensor] = {}

    def fetch(self, encoder: str, images: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.stack([self._fetch_one(encoder, image, encode).float() for image in images])

    def _fetch_one(self, encoder: str, image: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
        pixels = image.permute(1, 2, 0).contiguous()
        key = hashlib.sha256(f"{encoder}{tuple(pixels.shape)}".encode() + pixels.numpy().tobytes()).hexdigest()
        features = self._load(key)
        if features is None:
            # Alone and rounded whether or not it is kept, so that a result never depends on what is cached.
            features = encode(pixels.permute(2, 0, 1)[None])[0].half()
            if features.nbytes <= self.room:
                self.room -= features.nbytes
                self._store(key, features)
        return features

    def _load(self, key: str) -> Tensor | None:
        if self.folder is None:
            return self._in_memory.get(key)
        try:
            return torch.from_numpy(np.load(self.folder / f"{key}.npy"))
        except (OSError, ValueError, EOFError):
            return None

    def _store(self, key: str, features: Tensor) -> None:
        if self.folder is None:
            self._in_memory[key] = features
            return
        with atomic(self.folder / f"{key}.npy", sync=False, shared=True) as partial:
            np.save(partial, features.numpy())
