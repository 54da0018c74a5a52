"""The Causal Counterfactual Reasoning Module of C²RM-Seg."""

import torch
from torch import Tensor, nn


class C2RM(nn.Module):
    def __init__(self, channels: int, factors: int = 8) -> None:
        super().__init__()
        if factors < 2 or channels % factors:
            raise ValueError(f"C²RM cannot split {channels} channels into {factors} equal factors")
        self.project = nn.Linear(channels, channels)
        self.edges = nn.Parameter(torch.zeros(factors, factors))
        self.correct = nn.Sequential(nn.Linear(channels, channels // 4), nn.ReLU(), nn.Linear(channels // 4, channels))
        self.gamma = nn.Parameter(torch.zeros(()))

    def adjacency(self) -> Tensor:
        """Row i holds each other factor's influence on factor i."""
        diagonal = torch.eye(len(self.edges), dtype=torch.bool, device=self.edges.device)
        return self.edges.masked_fill(diagonal, -torch.inf).softmax(-1)

    def factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Z and Z_cf = Z − A Z, each (B, K, D). Φ is 1 × 1, so it can follow the pooling."""
        factors = self.project(features.mean((2, 3))).unflatten(1, (len(self.edges), -1))
        return factors, factors - self.adjacency() @ factors

    def forward(self, features: Tensor) -> Tensor:
        """X + γ σ(R(Z_cf)) ⊙ X, with (B, C, h, w) in and out."""
        gate = torch.sigmoid(self.correct(self.factors(features)[1].flatten(1)))
        return features * (1 + self.gamma * gate)[..., None, None]
