"""The step of the pendulums as a function that PyTorch can differentiate."""

from typing import Any

import torch

from ._native import Swing


class PendulumStep(torch.autograd.Function):
    """Takes `float64` states of shape (n, 2) and torques of shape (n,), and returns the states 0.05 s later."""

    @staticmethod
    def forward(ctx: Any, states: torch.Tensor, torques: torch.Tensor) -> torch.Tensor:
        ctx.swing = Swing(states.detach().contiguous(), torques.detach().contiguous())
        return torch.from_dlpack(ctx.swing.result())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, adjoint: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        states, torques = ctx.swing.backward(adjoint.contiguous())
        return torch.from_dlpack(states), torch.from_dlpack(torques)
