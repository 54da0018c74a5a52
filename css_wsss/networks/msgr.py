"""Multi-scale Spectral Graph Reasoner: CSS, Eqs. 22-39."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Connectivity k takes the first k / 2 of these (row, column) offsets, and their negatives.
OFFSETS = ((1, 0), (0, 1), (1, 1), (1, -1), (2, 0), (0, 2), (2, 2), (2, -2), (2, 1))
CONNECTIVITIES = range(2, 2 * len(OFFSETS) + 1, 2)


class GridGraph(nn.Module):
    """The adjacency with self-loops (Eqs. 25, 26), as a stencil instead of an N × N matrix."""

    stencil: Tensor

    def __init__(self, connectivity: int, width: int) -> None:
        super().__init__()
        if connectivity not in CONNECTIVITIES:
            raise ValueError(f"connectivity must be one of {list(CONNECTIVITIES)}, not {connectivity}")
        offsets = OFFSETS[: connectivity // 2]
        self.reach = max(max(offset) for offset in offsets)
        stencil = torch.zeros(2 * self.reach + 1, 2 * self.reach + 1)
        for row, column in ((0, 0), *offsets):
            stencil[self.reach + row, self.reach + column] = stencil[self.reach - row, self.reach - column] = 1
        self.register_buffer("stencil", stencil.repeat(width, 1, 1, 1), persistent=False)

    def forward(self, nodes: Tensor) -> Tensor:
        """The sum over each node's neighbourhood; (B, h, w, d) in and out."""
        channels = nodes.shape[-1]
        stencil = self.stencil[:channels].to(nodes.dtype)
        return F.conv2d(nodes.permute(0, 3, 1, 2), stencil, padding=self.reach, groups=channels).permute(0, 2, 3, 1)


class SpectralConvolution(nn.Module):
    """One SCGC layer (Eqs. 30-36), with a LayerNorm before it and dropout after."""

    def __init__(self, width: int, scales: int, dropout: float, start_at_zero: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        # W_self, then W_0, W_1 and W_2 of each scale. They stay separate parameters although each pass sums
        # some of them: one merged parameter would learn at another rate.
        self.weight = nn.Parameter(torch.zeros(1 + 3 * scales, width, width))
        self.bias = nn.Parameter(torch.zeros(1 + 3 * scales, width))
        if not start_at_zero:
            for parameter in (self.weight, self.bias):
                nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)

    def forward(self, nodes: Tensor, graphs: Sequence[tuple[nn.Module, Tensor]]) -> Tensor:
        normed = self.norm(nodes)
        own, *rest = self.weight.unbind()
        # T_2 = 2 Â² U − U, so W_2's second term joins the other products with U: 1 + 2S products, not 1 + 3S.
        update = F.linear(normed, (sum(rest[0::3], own) - sum(rest[2::3])).T, self.bias.sum(0)).flatten(0, 2)
        for (graph, inverse_degree), first, second in zip(graphs, rest[1::3], rest[2::3], strict=True):
            one_hop = graph(normed).mul_(inverse_degree)
            two_hops = graph(one_hop).mul_(inverse_degree)
            update = torch.addmm(update, one_hop.flatten(0, 2), first)
            update = torch.addmm(update, two_hops.flatten(0, 2), second, alpha=2)
        return nodes + self.dropout(update.view_as(nodes))


class MSGR(nn.Module):
    def __init__(
        self,
        width: int,
        layers: int = 8,
        scales: Sequence[int] = (10, 12, 14),
        dropout: float = 0.1,
        start_at_zero: bool = False,
    ) -> None:
        super().__init__()
        self.graphs = nn.ModuleList(GridGraph(connectivity, width) for connectivity in scales)
        self.layers = nn.ModuleList(
            SpectralConvolution(width, len(scales), dropout, start_at_zero) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, nodes: Tensor) -> Tensor:
        """Tokens on their grid, (B, h, w, d) in and out."""
        ones = nodes.new_ones(1, *nodes.shape[1:3], 1)
        graphs = [(graph, 1 / graph(ones).to(nodes.dtype)) for graph in self.graphs]  # Eqs. 27, 28
        for layer in self.layers:
            nodes = layer(nodes, graphs)  # Eq. 38
        return self.norm(nodes)  # Eq. 39
