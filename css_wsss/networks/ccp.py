"""Causal Counterfactual Projector: CSS, Eqs. 10-21."""

import torch
from torch import Tensor, nn

EPSILON = 1e-6


class CCP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, class_token: Tensor) -> tuple[Tensor, Tensor]:
        """Reweighted tokens (B, N, d) and the orthogonality loss.

        Attention sums to 1, so the projections move out of the sums and no token is ever projected.
        """
        probe = self.query(class_token) @ self.key.weight * tokens.shape[-1] ** -0.5  # Eqs. 10, 11
        attention = (probe[:, None] @ tokens.mT).softmax(-1)  # Eq. 12; (B, 1, N)
        mean = tokens.mean(1)
        context = self.value(mean)  # Eqs. 14-17
        effect = self.value((attention @ tokens)[:, 0] - mean)  # Eq. 18
        gate = torch.sigmoid(self.gate(effect))  # Eq. 20
        return self.norm(tokens * (1 + gate[:, None])), _orthogonality(effect, context)  # Eq. 21


def _orthogonality(effect: Tensor, context: Tensor) -> Tensor:
    """Eq. 19."""
    return ((effect * context).sum(-1) / (effect.norm(dim=-1) * context.norm(dim=-1) + EPSILON)).abs().mean()
