"""The papers' equations written as they stand, on the product's own parameters. The benchmarks time these too."""

import math
from functools import cache

import torch
from torch.nn import functional as F

OFFSETS = [(1, 0), (0, 1), (1, 1), (1, -1), (2, 0), (0, 2), (2, 2), (2, -2), (2, 1)]


def ccp(module, x, c):
    q, k, v = module.query(c)[:, None], module.key(x), module.value(x)  # Eqs. 10, 11
    attention = torch.softmax(q @ k.transpose(1, 2) / math.sqrt(x.shape[-1]), -1)  # Eq. 12
    factual = (attention @ v)[:, 0]  # Eq. 13
    counterfactual = (attention @ v.mean(1, keepdim=True).expand_as(v))[:, 0]  # Eqs. 14-17
    effect = factual - counterfactual  # Eq. 18
    cosine = (effect * counterfactual).sum(-1) / (effect.norm(dim=-1) * counterfactual.norm(dim=-1) + 1e-6)
    gate = torch.sigmoid(module.gate(effect))[:, None]  # Eq. 20
    return module.norm(x + gate * x), cosine.abs().mean()  # Eqs. 21, 19


@cache
def adjacency(height, width, connectivity, dtype=torch.float32, device="cpu"):
    matrix = torch.eye(height * width, dtype=dtype)  # Eq. 26
    offsets = OFFSETS[: connectivity // 2]
    for row in range(height):
        for column in range(width):
            for down, across in offsets + [(-down, -across) for down, across in offsets]:
                if 0 <= row + down < height and 0 <= column + across < width:
                    matrix[row * width + column, (row + down) * width + column + across] = 1  # Eq. 25
    return (matrix / matrix.sum(1, keepdim=True)).to(device)  # Eqs. 27, 28


def msgr(module, grid, scales):
    h = grid.flatten(1, 2)
    for layer in module.layers:
        u = layer.norm(h)
        maps = iter(zip(layer.weight.unbind(), layer.bias.unbind(), strict=True))
        weight, bias = next(maps)
        update = F.linear(u, weight.T, bias)  # Eq. 35
        for connectivity in scales:
            a = adjacency(*grid.shape[1:3], connectivity, grid.dtype, grid.device)
            t1 = torch.bmm(a.expand(len(u), -1, -1), u)  # Eq. 31
            t2 = 2 * torch.bmm(a.expand(len(u), -1, -1), t1) - u  # Eq. 32
            for basis in (u, t1, t2):
                weight, bias = next(maps)
                update = update + F.linear(basis, weight.T, bias)  # Eq. 33
        h = h + layer.dropout(update)  # Eq. 36
    return module.norm(h).view_as(grid)  # Eq. 39


def c2rm(module, x):
    factors = len(module.edges)
    projected = F.conv2d(x, module.project.weight[..., None, None], module.project.bias)
    z = projected.mean((2, 3)).reshape(len(x), factors, -1)
    a = torch.softmax(module.edges + torch.diag(torch.full((factors,), -math.inf)), 1)
    z_cf = z - torch.einsum("ij,bjd->bid", a, z)
    broadcast = z_cf.reshape(len(x), 1, 1, -1).expand(-1, *x.shape[2:], -1)
    return x + module.gamma * torch.sigmoid(module.correct(broadcast)).permute(0, 3, 1, 2) * x


def image_label_loss(logits, labels):
    z = logits.flatten(2)
    m = z.softmax(1)
    y = (m * z).sum(2) / (1 + m.sum(2)) + (1 - m.mean(2)) ** 3 * torch.log(0.01 + m.mean(2))
    return F.binary_cross_entropy_with_logits(y, labels)


def ugm(logits, target, margin=0.3, steepness=5.0):
    valid = target != 255
    p = logits.softmax(1)
    one_hot = F.one_hot((target * valid).long(), logits.shape[1]).movedim(-1, 1).to(p.dtype)
    p_y = (p * one_hot).sum(1)
    p_s = (p * (1 - one_hot)).max(1).values
    violation = F.relu(margin - (p_y - p_s))
    confidence = -torch.log(p_y + 1e-8)
    alpha = torch.sigmoid(steepness * (1 - p_y - 0.5))
    return ((alpha * confidence + (1 - alpha) * violation) * valid).sum() / valid.sum()
