"""Sizes, constants and inputs of the gradient workloads. See GRADIENTS.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workloads import Arrays, f32, signed, unit

GRAVITY = 9.81

POLE_ENVS, POLE_STEPS, POLE_DT = 8192, 128, 0.01
POLE_MASS, POLE_TOTAL, POLE_HALF = 0.1, 1.1, 0.5

CLOTH_SIDE, CLOTH_STEPS, CLOTH_DT, CLOTH_DAMPING = 64, 64, 0.004, 5.0
CLOTH_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0))

MPM_SIDE, MPM_GRID, MPM_WALL, MPM_STEPS = 64, 64, 3, 32
MPM_DT, MPM_MU, MPM_LAMBDA = 4e-4, 100.0, 100.0
MPM_DX = 1 / MPM_GRID
MPM_STRESS = -MPM_DT * 4 / MPM_DX**2


@dataclass(frozen=True)
class Case:
    """One workload set up in one peer. `forward` and `gradient` return when they are done."""

    forward: Callable[[], object]  # computes the loss
    gradient: Callable[[], object]  # computes the loss and its gradients
    outputs: Callable[[], Arrays]  # the results of the last `gradient`, named as in GRADIENTS.md
    array_bytes: Callable[[], int]  # the inputs, saved states and adjoints that `gradient` needs


def rollout_inputs() -> Arrays:
    return {
        "state": f32(signed(1, POLE_ENVS, 4) * [1, 1, 3, 1]),
        "u": f32(5 * signed(2, POLE_STEPS, POLE_ENVS)),
    }


def cloth_inputs() -> Arrays:
    n = CLOTH_SIDE
    row, column = np.indices((n, n)).reshape(2, -1)
    ends, rest = [], []
    for down, right in CLOTH_OFFSETS:
        first = np.flatnonzero((row + down < n) & (column + right >= 0) & (column + right < n))
        ends.append(np.stack([first, first + down * n + right], axis=1))
        rest.append(np.full(len(first), math.hypot(down, right) / n))
    return {
        "x": f32(np.stack([row, column, 0 * row], axis=1) / n),
        "v": f32(0.1 * signed(1, n * n, 3)),
        "free": f32(row > 0),
        "ends": np.concatenate(ends).astype(np.int32),
        "rest": f32(np.concatenate(rest)),
        "k": f32(2000 + 1000 * signed(2, sum(map(len, ends)))),
    }


def mpm2d_inputs() -> Arrays:
    n = MPM_SIDE**2
    site = np.indices((MPM_SIDE, MPM_SIDE)).reshape(2, n).T
    return {
        "x": f32((site + [32, 6] + unit(1, n, 2)) / 128),
        "v": f32(0.5 * signed(2, n, 2) + [0, -1]),
    }
