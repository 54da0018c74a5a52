"""How unlike the training tissue a token is. A softmax must name a class even for fat, blood or pen."""

import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

PROTOTYPES = 64
FAMILIAR_SHARE = 0.995


class Novelty(nn.Module):
    """Distance to the nearest prototype, where 1 is as far as training tokens usually reach."""

    prototypes: Tensor
    inverse_reach: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("prototypes", torch.zeros(PROTOTYPES, width))
        self.register_buffer("inverse_reach", torch.zeros(()))

    @torch.no_grad()
    def fit(self, grids: Tensor) -> None:
        """Cluster half of the (B, h, w, d) grids, and measure the reach on the other half."""
        tokens = grids[::2].flatten(0, 2).float().cpu().numpy()
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its start, which is fine
            centres, _ = kmeans2(tokens, rng.choice(tokens, PROTOTYPES), iter=8, minit="matrix")
        self.prototypes.copy_(torch.from_numpy(centres))
        self.inverse_reach.copy_(1 / self._distance(grids[1::2]).quantile(FAMILIAR_SHARE).clamp(min=1e-6))

    def forward(self, grid: Tensor) -> Tensor:
        """(B, h, w, d) to (B, 1, h, w)."""
        return self._distance(grid)[:, None] * self.inverse_reach

    def _distance(self, grid: Tensor) -> Tensor:
        nearest = (self.prototypes.square().sum(1) - 2 * grid @ self.prototypes.T).amin(-1)
        return (grid.square().sum(-1) + nearest).float().clamp(min=0).sqrt()
