"""JAX on its CPU back end.

Each component of a vector is an array of its own, and each step is recomputed in the backward pass.
Both are faster than the plain form. Barriers stop XLA from repeating shared work in each fusion.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import gradients_inputs as wl
from gradients_inputs import Case
from workloads import Arrays

Inputs = dict[str, Array]
Vector = list[Array]
Particles = tuple[Vector, Vector, list[Vector], list[Vector]]

FAST: dict[str, Any] = {"xla_cpu_enable_fast_math": True, "xla_cpu_prefer_vector_width": 512}
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
once = lax.optimization_barrier


def init(_threads: int) -> None:
    jax.config.update("jax_platforms", "cpu")


def case(loss: Callable[[Inputs], Array], inputs: Arrays, *wanted: str) -> Case:
    fixed = jax.device_put(inputs)
    varied = {name: fixed.pop(name) for name in wanted}

    def split(varied: Inputs, fixed: Inputs) -> Array:
        return loss(varied | fixed)

    forward = jax.jit(split, compiler_options=FAST)
    gradient = jax.jit(jax.value_and_grad(split), compiler_options=FAST)

    def outputs() -> Arrays:
        value, slopes = jax.device_get(gradient(varied, fixed))
        return {"loss": value} | {f"d{name}": slopes[name] for name in wanted}

    def array_bytes() -> int:
        m: Any = gradient.lower(varied, fixed).compile().memory_analysis()
        return m.argument_size_in_bytes + m.temp_size_in_bytes + m.output_size_in_bytes

    return Case(
        lambda: jax.block_until_ready(forward(varied, fixed)),
        lambda: jax.block_until_ready(gradient(varied, fixed)),
        outputs,
        array_bytes,
    )


def dot(a: Iterable[Any], b: Iterable[Any]) -> Any:
    return sum(p * q for p, q in zip(a, b, strict=True))


def moved(x: Vector, dt: float, v: Vector) -> Vector:
    return [p + dt * q for p, q in zip(x, v, strict=True)]


def cost(x: Vector, v: Vector, target: list[float]) -> Array:
    miss = [p - q for p, q in zip(x, target, strict=True)]
    return jnp.sum(dot(miss, miss) + 0.1 * dot(v, v))


def rollout(a: Inputs) -> Array:
    moment = wl.POLE_MASS * wl.POLE_HALF

    def step(state: Vector, u: Array) -> tuple[Vector, None]:
        x, v, angle, w = state
        s, c = once((jnp.sin(angle), jnp.cos(angle)))
        push = (u + moment * w * w * s) / wl.POLE_TOTAL
        length = wl.POLE_HALF * 4 / 3 - moment / wl.POLE_TOTAL * c * c
        alpha = (wl.GRAVITY * s - c * push) / length
        v += wl.POLE_DT * (push - moment / wl.POLE_TOTAL * alpha * c)
        w += wl.POLE_DT * alpha
        return [x + wl.POLE_DT * v, v, angle + wl.POLE_DT * w, w], None

    (x, v, angle, w), _ = lax.scan(jax.checkpoint(step), list(a["state"].T), a["u"])
    return jnp.sum(x * x + 1 - jnp.cos(angle) + 0.1 * (v * v + w * w))


def cloth(a: Inputs) -> Array:
    i, j = a["ends"].T

    def across(values: Vector) -> Vector:
        return once([c.at[j].get(**IN_BOUNDS) - c.at[i].get(**IN_BOUNDS) for c in values])

    def forces(pull: Array, weight: float) -> Array:
        start = jnp.full_like(a["free"], weight)
        return start.at[i].add(pull, **IN_BOUNDS).at[j].add(-pull, **IN_BOUNDS)

    def step(state: list[Vector], _: None) -> tuple[list[Vector], None]:
        x, v = state
        d = across(x)
        length = once(jnp.sqrt(dot(d, d)))
        n = [c / length for c in d]
        tension = a["k"] * (length - a["rest"]) + wl.CLOTH_DAMPING * dot(across(v), n)
        f = [forces(tension * c, g) for c, g in zip(n, (0, 0, -wl.GRAVITY), strict=True)]
        v = [a["free"] * c for c in moved(v, wl.CLOTH_DT, f)]
        return [moved(x, wl.CLOTH_DT, v), v], None

    start = [list(a["x"].T), list(a["v"].T)]
    (x, v), _ = lax.scan(jax.checkpoint(step), start, length=wl.CLOTH_STEPS)
    return cost(x, v, [0.5, 0.5, -0.25])


def stress(strain: list[Vector]) -> list[Vector]:
    (f00, f01), (f10, f11) = strain
    c, s, det = f00 + f11, f10 - f01, f00 * f11 - f01 * f10
    scale = lax.rsqrt(c * c + s * s)
    stretch = [[f00 - c * scale, f01 + s * scale], [f10 - s * scale, f11 - c * scale]]
    (a, b), (c, d) = ([2 * wl.MPM_MU * dot(row, other) for other in strain] for row in stretch)
    pressure = wl.MPM_LAMBDA * det * (det - 1)
    return [[a + pressure, b], [c, d + pressure]]


def mpm2d(a: Inputs) -> Array:
    size, axes = wl.MPM_GRID, range(2)
    offset = np.indices((3, 3), np.int32).reshape(2, 9, 1)
    index = np.indices((size, size)).reshape(2, -1)
    low, high = index < wl.MPM_WALL, index >= size - wl.MPM_WALL

    def spline(o: np.ndarray, r: Array) -> Array:
        return jnp.where(o == 1, 0.75 - r**2, 0.5 * (1.5 - (o - 1) * r) ** 2)

    def step(state: Particles, _: None) -> tuple[Particles, None]:
        x, v, affine, strain = state
        base = [jnp.floor(c * size - 0.5).astype(int) for c in x]
        r = [offset[k] - (x[k] * size - base[k]) for k in axes]  # to each of 9 nodes, in cells
        weight = once(spline(offset[0], r[0]) * spline(offset[1], r[1]))
        node = once((base[0] + offset[0]) * size + base[1] + offset[1])

        def to_grid(share: Array) -> Array:
            return jnp.zeros(size * size).at[node].add(share, **IN_BOUNDS)

        rate = [[dot(row, column) for column in zip(*strain, strict=True)] for row in affine]
        strain = once([moved(strain[k], wl.MPM_DT, rate[k]) for k in axes])
        total = once([moved(affine[k], wl.MPM_STRESS, row) for k, row in enumerate(stress(strain))])
        mass = to_grid(weight) + 1e-10
        u = [to_grid(weight * (v[k] + wl.MPM_DX * dot(total[k], r))) / mass for k in axes]
        u[1] -= wl.MPM_DT * wl.GRAVITY
        u = once([jnp.where(low[k] & (u[k] < 0) | high[k] & (u[k] > 0), 0, u[k]) for k in axes])

        weighted = once([weight * c.at[node].get(**IN_BOUNDS) for c in u])
        v = [c.sum(axis=0) for c in weighted]
        affine = [[4 / wl.MPM_DX * (c * d).sum(axis=0) for d in r] for c in weighted]
        return (moved(x, wl.MPM_DT, v), v, affine, strain), None

    zero, one = jnp.zeros(len(a["x"])), jnp.ones(len(a["x"]))
    start = list(a["x"].T), list(a["v"].T), [[zero, zero]] * 2, [[one, zero], [zero, one]]
    (x, v, _, _), _ = lax.scan(jax.checkpoint(step), start, length=wl.MPM_STEPS)
    return cost(x, v, [0.5, 0.5])


CASES = {
    "rollout": lambda: case(rollout, wl.rollout_inputs(), "u"),
    "cloth": lambda: case(cloth, wl.cloth_inputs(), "v", "k"),
    "mpm2d": lambda: case(mpm2d, wl.mpm2d_inputs(), "v"),
}
