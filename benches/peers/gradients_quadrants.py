"""Quadrants on its CPU back end (fast math is its default).

A tape needs every value that was read to be still there, so each field has a row for each step.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import quadrants as qd

import gradients_inputs as wl
from gradients_inputs import Case
from workloads import Arrays

vec2, vec3, vec4, mat2 = qd.math.vec2, qd.math.vec3, qd.math.vec4, qd.math.mat2


def init(threads: int) -> None:
    qd.init(
        arch=qd.cpu,
        cpu_max_num_threads=threads,
        offline_cache=False,
        src_ll_cache=False,
        ad_stack_experimental_enabled=True,
    )


class Fields:
    """Makes fields, and counts their bytes."""

    def __init__(self) -> None:
        self.bytes = 0

    def of(self, values: np.ndarray, element_dims: int = 0, grad: bool = False) -> Any:
        """A field holding `values`, whose last `element_dims` axes form a vector or matrix."""
        dtype = qd.i32 if values.dtype == np.int32 else qd.f32
        shape, element = np.split(values.shape, [values.ndim - element_dims])
        make = (qd.field, qd.Vector.field, qd.Matrix.field)[element_dims]
        field = make(*map(int, element), dtype, shape=tuple(map(int, shape)), needs_grad=grad)
        field.from_numpy(values)
        self.bytes += 4 * math.prod(values.shape) * (1 + grad)
        return field

    def history(self, first: np.ndarray, rows: int) -> Any:
        """A differentiable field that has `first` in its first row, and zeros in the others."""
        values = np.zeros((rows, *first.shape), np.float32)
        values[0] = first
        return self.of(values, first.ndim - 1, grad=True)


def case(
    simulate: Callable[[], None],
    loss: Any,
    fields: Fields,
    slopes: Callable[[], Arrays],
    clear: Callable[[], None] = lambda: None,
) -> Case:
    def forward() -> None:
        clear()
        loss[None] = 0
        simulate()

    def gradient() -> None:
        clear()
        with qd.ad.Tape(loss):  # clears the loss and every adjoint
            simulate()

    return Case(
        forward, gradient, lambda: {"loss": loss.to_numpy()} | slopes(), lambda: fields.bytes
    )


def rollout() -> Case:
    a, fields = wl.rollout_inputs(), Fields()
    state, u = fields.history(a["state"], wl.POLE_STEPS + 1), fields.of(a["u"], grad=True)
    loss, moment = qd.field(qd.f32, (), needs_grad=True), wl.POLE_MASS * wl.POLE_HALF

    @qd.kernel
    def steps():
        for e in range(wl.POLE_ENVS):
            for t in range(wl.POLE_STEPS):
                x, v, angle, w = state[t, e]
                s, c = qd.sin(angle), qd.cos(angle)
                push = (u[t, e] + moment * w * w * s) / wl.POLE_TOTAL
                length = wl.POLE_HALF * 4 / 3 - moment / wl.POLE_TOTAL * c * c
                alpha = (wl.GRAVITY * s - c * push) / length
                v1 = v + wl.POLE_DT * (push - moment / wl.POLE_TOTAL * alpha * c)
                w1 = w + wl.POLE_DT * alpha
                state[t + 1, e] = vec4(x + wl.POLE_DT * v1, v1, angle + wl.POLE_DT * w1, w1)

    @qd.kernel
    def cost():
        for e in range(wl.POLE_ENVS):
            x, v, angle, w = state[wl.POLE_STEPS, e]
            loss[None] += x * x + 1 - qd.cos(angle) + 0.1 * (v * v + w * w)

    def simulate() -> None:
        steps()
        cost()

    return case(simulate, loss, fields, lambda: {"du": u.grad.to_numpy()})


def cloth() -> Case:
    a, fields, n = wl.cloth_inputs(), Fields(), wl.CLOTH_SIDE**2
    x, v = (fields.history(a[name], wl.CLOTH_STEPS + 1) for name in "xv")
    f, k = fields.history(np.zeros((n, 3)), wl.CLOTH_STEPS), fields.of(a["k"], grad=True)
    ends, rest, free = fields.of(a["ends"], 1), fields.of(a["rest"]), fields.of(a["free"])
    loss = qd.field(qd.f32, (), needs_grad=True)

    @qd.kernel
    def step(t: qd.i32):
        for s in range(k.shape[0]):
            i, j = ends[s]
            d = x[t, j] - x[t, i]
            length = d.norm()
            along = d * (1 / length)
            rate = (v[t, j] - v[t, i]).dot(along)
            pull = (k[s] * (length - rest[s]) + wl.CLOTH_DAMPING * rate) * along
            f[t, i] += pull
            f[t, j] -= pull
        for p in range(n):
            velocity = free[p] * (v[t, p] + wl.CLOTH_DT * (f[t, p] - vec3(0, 0, wl.GRAVITY)))
            v[t + 1, p] = velocity
            x[t + 1, p] = x[t, p] + wl.CLOTH_DT * velocity

    @qd.kernel
    def cost():
        for p in range(n):
            miss = x[wl.CLOTH_STEPS, p] - vec3(0.5, 0.5, -0.25)
            loss[None] += miss.norm_sqr() + 0.1 * v[wl.CLOTH_STEPS, p].norm_sqr()

    def simulate() -> None:
        for t in range(wl.CLOTH_STEPS):
            step(t)
        cost()

    def slopes() -> Arrays:
        return {"dv": v.grad.to_numpy()[0], "dk": k.grad.to_numpy()}

    return case(simulate, loss, fields, slopes, lambda: f.fill(0))


@qd.func
def stencil(x):
    """The first node, the position relative to it in cells, and the weights by offset and axis."""
    base = qd.cast(x * wl.MPM_GRID - 0.5, qd.i32)
    f = x * wl.MPM_GRID - base
    w = qd.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])
    return base[0] * wl.MPM_GRID + base[1], f, w


@qd.func
def wall(u, index):
    blocked = (index < wl.MPM_WALL) & (u < 0) | (index >= wl.MPM_GRID - wl.MPM_WALL) & (u > 0)
    return qd.select(blocked, 0.0, u)


def mpm2d() -> Case:
    a, fields, n, nodes = wl.mpm2d_inputs(), Fields(), wl.MPM_SIDE**2, wl.MPM_GRID**2
    x, v = (fields.history(a[name], wl.MPM_STEPS + 1) for name in "xv")
    starts = (np.tile(scale * np.eye(2), (n, 1, 1)) for scale in (0, 1))
    affine, strain = (fields.history(start, wl.MPM_STEPS + 1) for start in starts)
    grid, u = (fields.history(np.zeros((nodes, width)), wl.MPM_STEPS) for width in (3, 2))
    loss = qd.field(qd.f32, (), needs_grad=True)

    @qd.kernel
    def step(t: qd.i32):
        for p in range(n):
            base, f, w = stencil(x[t, p])
            m = strain[t, p] + wl.MPM_DT * affine[t, p] @ strain[t, p]
            strain[t + 1, p] = m
            r, det = vec2(m[0, 0] + m[1, 1], m[1, 0] - m[0, 1]).normalized(), m.determinant()
            stress = 2 * wl.MPM_MU * (m - mat2(r[0], -r[1], r[1], r[0])) @ m.transpose()
            pressure = wl.MPM_LAMBDA * det * (det - 1) * qd.Matrix.identity(qd.f32, 2)
            total = (wl.MPM_STRESS * (stress + pressure) + affine[t, p]) * wl.MPM_DX
            velocity = v[t, p]
            for i, j in qd.static(qd.ndrange(3, 3)):
                share = vec3(velocity + total @ (vec2(i, j) - f), 1)
                grid[t, base + i * wl.MPM_GRID + j] += w[i, 0] * w[j, 1] * share
        for node in range(nodes):
            sums = grid[t, node]
            free = sums.xy * (1 / (sums.z + 1e-10)) - vec2(0, wl.MPM_DT * wl.GRAVITY)
            u[t, node] = vec2(wall(free.x, node // wl.MPM_GRID), wall(free.y, node % wl.MPM_GRID))
        for p in range(n):
            base, f, w = stencil(x[t, p])
            velocity, spread = vec2(0), mat2(0)
            for i, j in qd.static(qd.ndrange(3, 3)):
                weighted = w[i, 0] * w[j, 1] * u[t, base + i * wl.MPM_GRID + j]
                velocity += weighted
                spread += weighted.outer_product(vec2(i, j) - f)
            x[t + 1, p] = x[t, p] + wl.MPM_DT * velocity
            v[t + 1, p] = velocity
            affine[t + 1, p] = 4 / wl.MPM_DX * spread

    @qd.kernel
    def cost():
        for p in range(n):
            miss = x[wl.MPM_STEPS, p] - 0.5
            loss[None] += miss.norm_sqr() + 0.1 * v[wl.MPM_STEPS, p].norm_sqr()

    def simulate() -> None:
        for t in range(wl.MPM_STEPS):
            step(t)
        cost()

    return case(simulate, loss, fields, lambda: {"dv": v.grad.to_numpy()[0]}, lambda: grid.fill(0))


CASES = {"rollout": rollout, "cloth": cloth, "mpm2d": mpm2d}
