"""The Uncertainty-Gated Margin loss of C²RM-Seg."""

from typing import Any

import torch
from torch import Tensor, nn

EPSILON = 1e-8
CPU_CHUNK_PIXELS = 2**18  # small enough for the processor's cache, large enough to share among threads


class UGMLoss(nn.Module):
    """The mean over valid pixels of α C + (1 − α) M, or zero if there are none, where

    M = relu(m − (p_y − p_s)),  C = −log(p_y + ε),  α = σ(κ (1 − p_y − 0.5)),  p_s = the best rival's probability.
    """

    def __init__(self, margin: float = 0.3, steepness: float = 5.0, ignore_index: int = 255) -> None:
        super().__init__()
        self.margin, self.steepness, self.ignore_index = margin, steepness, ignore_index

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        """Logits (B, C, ...) and class indices (B, ...)."""
        return _Fused.apply(logits, target, self)

    def per_pixel(self, own: Tensor, rival: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """α, C and M from p_y and p_s."""
        alpha = (0.5 - own).mul_(self.steepness).sigmoid_()
        return alpha, (own + EPSILON).log_().neg_(), (rival - own).add_(self.margin).relu_()


class _Fused(torch.autograd.Function):
    """Finds the gradient along with the loss, so that nothing else is kept for the backward pass."""

    @staticmethod
    def forward(context: Any, logits: Tensor, target: Tensor, loss: UGMLoss) -> Tensor:
        batch, classes = logits.shape[:2]
        scores, target = logits.reshape(batch, classes, -1), target.reshape(batch, 1, -1)
        dtype = torch.promote_types(logits.dtype, torch.float32)
        gradient = torch.empty(scores.shape, dtype=dtype, device=logits.device)
        step = max(1, CPU_CHUNK_PIXELS // scores.shape[2]) if logits.is_cpu else batch
        chunks = zip(scores.split(step), target.split(step), gradient.split(step), strict=True)
        total, count = torch.stack([_chunk(*chunk, loss) for chunk in chunks]).sum(0)
        context.save_for_backward(gradient.view(logits.shape), count.clamp(min=1))
        return total / count.clamp(min=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        gradient, count = context.saved_tensors
        return gradient * (upstream / count), None, None


def _chunk(logits: Tensor, target: Tensor, gradient: Tensor, loss: UGMLoss) -> Tensor:
    """Fill `gradient` (B, C, N), and return the summed loss and the number of valid pixels."""
    target = target.to(gradient.dtype)
    valid = (target - loss.ignore_index).sign_().abs_()
    index = (target * valid).long()
    others = logits.softmax(1, dtype=gradient.dtype)
    own = others.gather(1, index)
    rival = others.scatter_(1, index, 0).amax(1, keepdim=True)
    alpha, confidence, violation = loss.per_pixel(own, rival)
    excess = confidence.sub_(violation)
    total = torch.addcmul(violation, alpha, excess).mul_(valid).sum()

    # p · ∂L/∂p for the rival and for the true class; then, through the softmax, ∂L/∂z = g − p Σ g.
    margin_weight = (1 - alpha).mul_(valid)
    alpha_slope = excess.mul_(alpha).mul_(margin_weight).mul_(loss.steepness)
    margin_weight.mul_(violation.sign_())
    by_own = alpha.mul_(valid).div_(own + EPSILON).add_(alpha_slope).add_(margin_weight).mul_(own).neg_()
    by_rival = margin_weight.mul_(rival)
    both = by_own + by_rival
    torch.sub(others, rival, out=gradient).sign_().add_(1)  # 1 at the best rivals; quicker than comparing
    gradient.mul_(by_rival.div_(gradient.sum(1, keepdim=True))).addcmul_(others, both, value=-1)
    gradient.scatter_(1, index, by_own.addcmul_(own, both, value=-1))
    return torch.stack([total, valid.sum()])
