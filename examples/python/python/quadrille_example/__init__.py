"""Two simulators that Python can train on. `autograd` and `train` also need PyTorch."""

import gymnasium

from ._native import (
    Array,
    KernelFault,
    KernelRefused,
    QuadrilleError,
    Quadrupeds,
    Swing,
    full,
    saxpy,
)

__all__ = [
    "Array",
    "KernelFault",
    "KernelRefused",
    "QuadrilleError",
    "Quadrupeds",
    "Swing",
    "full",
    "saxpy",
]

gymnasium.register(
    "QuadrilleQuadruped-v0",
    entry_point="quadrille_example.env:QuadrupedEnv",
    vector_entry_point="quadrille_example.env:QuadrupedVectorEnv",
)
