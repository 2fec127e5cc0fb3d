"""Warp on its CPU device, which runs every launch on the calling thread.

A tape needs every value that was read to be still there, so each array has a row for each step.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import warp as wp

import gradients_inputs as wl
from gradients_inputs import Case
from workloads import Arrays

Floats, Floats2 = wp.array[float], wp.array2d[float]
Vec2s, Vec3s, Vec4s = wp.array2d[wp.vec2], wp.array2d[wp.vec3], wp.array2d[wp.vec4]
Mat2s = wp.array2d[wp.mat22]

# One module per kernel, so that a workload compiles only its own code.
jit = wp.kernel(module="unique", module_options={"fast_math": True})


def init(_threads: int) -> None:
    wp.config.log_level = wp.LOG_WARNING
    wp.config.cpu_compiler_flags += " -mreassociate -fno-signed-zeros -freciprocal-math"
    wp.config.optimization_level = 3
    wp.init()
    wp.set_device("cpu")


def history(first: np.ndarray, rows: int, dtype: Any) -> wp.array:
    """A differentiable array that has `first` in its first row, and zeros in the others."""
    values = np.zeros((rows, *first.shape), np.float32)
    values[0] = first
    return wp.array(values, dtype=dtype, requires_grad=True)


def case(
    simulate: Callable[[], None], loss: wp.array, arrays: list[Any], slopes: Callable[[], Arrays]
) -> Case:
    """Records `simulate` on first use. After that, launches are replayed with no Python."""

    def both() -> None:
        for array in arrays:
            if array.requires_grad:
                array.grad.zero_()
        with wp.Tape() as tape:
            simulate()
        tape.backward(loss)

    @cache
    def graph(action: Callable[[], None]) -> Any:
        action()
        with wp.ScopedCapture(force_module_load=False) as capture:
            action()
        return capture.graph

    return Case(
        lambda: wp.capture_launch(graph(simulate)),
        lambda: wp.capture_launch(graph(both)),
        lambda: {"loss": loss.numpy()} | slopes(),
        lambda: sum(array.capacity * (1 + array.requires_grad) for array in arrays),
    )


@jit
def pole_step(t: int, u: Floats2, state: Vec4s):
    e = wp.tid()
    now = state[t, e]
    moment = wl.POLE_MASS * wl.POLE_HALF
    s, c = wp.sin(now[2]), wp.cos(now[2])
    push = (u[t, e] + moment * now[3] * now[3] * s) / wl.POLE_TOTAL
    length = wl.POLE_HALF * 4.0 / 3.0 - moment / wl.POLE_TOTAL * c * c
    alpha = (wl.GRAVITY * s - c * push) / length
    v = now[1] + wl.POLE_DT * (push - moment / wl.POLE_TOTAL * alpha * c)
    w = now[3] + wl.POLE_DT * alpha
    state[t + 1, e] = wp.vec4(now[0] + wl.POLE_DT * v, v, now[2] + wl.POLE_DT * w, w)


@jit
def pole_cost(state: Vec4s, loss: Floats):
    s = state[wl.POLE_STEPS, wp.tid()]
    loss[0] += s[0] * s[0] + 1.0 - wp.cos(s[2]) + 0.1 * (s[1] * s[1] + s[3] * s[3])


def rollout() -> Case:
    a = wl.rollout_inputs()
    state = history(a["state"], wl.POLE_STEPS + 1, wp.vec4)
    u, loss = wp.array(a["u"], requires_grad=True), wp.zeros(1, requires_grad=True)

    def simulate() -> None:
        loss.zero_()
        for t in range(wl.POLE_STEPS):
            wp.launch(pole_step, wl.POLE_ENVS, [t, u, state])
        wp.launch(pole_cost, wl.POLE_ENVS, [state, loss])

    return case(simulate, loss, [state, u], lambda: {"du": u.grad.numpy()})


@jit
def springs(
    t: int, ends: wp.array[wp.vec2i], rest: Floats, k: Floats, x: Vec3s, v: Vec3s, f: Vec3s
):
    s = wp.tid()
    i, j = ends[s][0], ends[s][1]
    d = x[t, j] - x[t, i]
    length = wp.length(d)
    n = d * (1.0 / length)
    pull = (k[s] * (length - rest[s]) + wl.CLOTH_DAMPING * wp.dot(v[t, j] - v[t, i], n)) * n
    f[t, i] += pull
    f[t, j] -= pull


@jit
def advance(t: int, free: Floats, f: Vec3s, x: Vec3s, v: Vec3s):
    p = wp.tid()
    velocity = free[p] * (v[t, p] + wl.CLOTH_DT * (f[t, p] - wp.vec3(0.0, 0.0, wl.GRAVITY)))
    v[t + 1, p] = velocity
    x[t + 1, p] = x[t, p] + wl.CLOTH_DT * velocity


@jit
def cloth_cost(x: Vec3s, v: Vec3s, loss: Floats):
    p = wp.tid()
    miss = x[wl.CLOTH_STEPS, p] - wp.vec3(0.5, 0.5, -0.25)
    loss[0] += wp.length_sq(miss) + 0.1 * wp.length_sq(v[wl.CLOTH_STEPS, p])


def cloth() -> Case:
    a, n = wl.cloth_inputs(), wl.CLOTH_SIDE**2
    x, v = (history(a[name], wl.CLOTH_STEPS + 1, wp.vec3) for name in "xv")
    f = wp.zeros((wl.CLOTH_STEPS, n), wp.vec3, requires_grad=True)
    ends, rest, free = wp.array(a["ends"], wp.vec2i), wp.array(a["rest"]), wp.array(a["free"])
    k, loss = wp.array(a["k"], requires_grad=True), wp.zeros(1, requires_grad=True)

    def simulate() -> None:
        loss.zero_()
        f.zero_()
        for t in range(wl.CLOTH_STEPS):
            wp.launch(springs, len(k), [t, ends, rest, k, x, v, f])
            wp.launch(advance, n, [t, free, f, x, v])
        wp.launch(cloth_cost, n, [x, v, loss])

    arrays = [x, v, f, ends, rest, free, k]
    return case(simulate, loss, arrays, lambda: {"dv": v.grad.numpy()[0], "dk": k.grad.numpy()})


@wp.func
def stencil(x: wp.vec2):
    """The first node, the position relative to it in cells, and the weights by axis and offset."""
    cell = x * float(wl.MPM_GRID)
    i, j = int(cell[0] - 0.5), int(cell[1] - 0.5)
    f = cell - wp.vec2(float(i), float(j))
    a, b, c = wp.vec2(1.5) - f, f - wp.vec2(1.0), f - wp.vec2(0.5)
    middle = wp.vec2(0.75) - wp.cw_mul(b, b)
    w = wp.matrix_from_cols(0.5 * wp.cw_mul(a, a), middle, 0.5 * wp.cw_mul(c, c))
    return i * wl.MPM_GRID + j, f, w


@jit
def to_grid(t: int, x: Vec2s, v: Vec2s, affine: Mat2s, strain: Mat2s, grid: Vec3s):
    p = wp.tid()
    base, f, w = stencil(x[t, p])
    m = strain[t, p] + wl.MPM_DT * affine[t, p] * strain[t, p]
    strain[t + 1, p] = m
    r, det = wp.normalize(wp.vec2(m[0, 0] + m[1, 1], m[1, 0] - m[0, 1])), wp.determinant(m)
    stress = 2.0 * wl.MPM_MU * (m - wp.mat22(r[0], -r[1], r[1], r[0])) * wp.transpose(m)
    pressure = wp.diag(wp.vec2(wl.MPM_LAMBDA * det * (det - 1.0)))
    total, velocity = (wl.MPM_STRESS * (stress + pressure) + affine[t, p]) * wl.MPM_DX, v[t, p]
    for i in range(3):
        for j in range(3):
            share = velocity + total * (wp.vec2(float(i), float(j)) - f)
            weight = w[0, i] * w[1, j]
            grid[t, base + i * wl.MPM_GRID + j] += weight * wp.vec3(share[0], share[1], 1.0)


@wp.func
def wall(u: float, index: int) -> float:
    blocked = (index < wl.MPM_WALL and u < 0.0) or (index >= wl.MPM_GRID - wl.MPM_WALL and u > 0.0)
    return wp.where(blocked, 0.0, u)


@jit
def on_grid(t: int, grid: Vec3s, u: Vec2s):
    node = wp.tid()
    sums = grid[t, node]
    scale = 1.0 / (sums[2] + 1e-10)
    across, up = sums[0] * scale, sums[1] * scale - wl.MPM_DT * wl.GRAVITY
    u[t, node] = wp.vec2(wall(across, node // wl.MPM_GRID), wall(up, node % wl.MPM_GRID))


@jit
def from_grid(t: int, u: Vec2s, x: Vec2s, v: Vec2s, affine: Mat2s):
    p = wp.tid()
    base, f, w = stencil(x[t, p])
    velocity, spread = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            weighted = w[0, i] * w[1, j] * u[t, base + i * wl.MPM_GRID + j]
            velocity = velocity + weighted
            spread = spread + wp.outer(weighted, wp.vec2(float(i), float(j)) - f)
    x[t + 1, p] = x[t, p] + wl.MPM_DT * velocity
    v[t + 1, p] = velocity
    affine[t + 1, p] = 4.0 / wl.MPM_DX * spread


@jit
def mpm_cost(x: Vec2s, v: Vec2s, loss: Floats):
    p = wp.tid()
    miss = x[wl.MPM_STEPS, p] - wp.vec2(0.5)
    loss[0] += wp.length_sq(miss) + 0.1 * wp.length_sq(v[wl.MPM_STEPS, p])


def mpm2d() -> Case:
    a, n, nodes, rows = wl.mpm2d_inputs(), wl.MPM_SIDE**2, wl.MPM_GRID**2, wl.MPM_STEPS + 1
    x, v = (history(a[name], rows, wp.vec2) for name in "xv")
    affine, strain = (history(np.tile(s * np.eye(2), (n, 1, 1)), rows, wp.mat22) for s in (0, 1))
    grid, u = (wp.zeros((wl.MPM_STEPS, nodes), d, requires_grad=True) for d in (wp.vec3, wp.vec2))
    loss = wp.zeros(1, requires_grad=True)

    def simulate() -> None:
        loss.zero_()
        grid.zero_()
        for t in range(wl.MPM_STEPS):
            wp.launch(to_grid, n, [t, x, v, affine, strain, grid])
            wp.launch(on_grid, nodes, [t, grid, u])
            wp.launch(from_grid, n, [t, u, x, v, affine])
        wp.launch(mpm_cost, n, [x, v, loss])

    return case(simulate, loss, [x, v, affine, strain, grid, u], lambda: {"dv": v.grad.numpy()[0]})


CASES = {"rollout": rollout, "cloth": cloth, "mpm2d": mpm2d}
