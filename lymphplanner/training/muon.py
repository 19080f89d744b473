"""The Muon optimiser (Jordan et al., 2024), with the update scale of Liu et al. (2025).

`torch.optim.Muon` always orthogonalises in bfloat16. On a CPU that only emulates bfloat16, that
takes longer than the forward and backward passes together.
"""

from collections.abc import Iterable
from typing import Any, override

import torch
from torch import Tensor

_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.05
_NEWTON_SCHULZ_COEFFICIENTS, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update of each of `matrices` is orthogonalised."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(matrices, {"lr": learning_rate})

    @override
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for matrix in group["params"]:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalise_matrix(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            matrix.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values of `matrix` toward 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise_matrix(matrix.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    result = matrix / matrix.norm().clamp(min=1e-7)
    result = result.bfloat16() if result.is_cuda else result
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result
