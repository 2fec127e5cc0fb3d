"""Float64 reference for every workload. Running it rewrites expected.json."""

import itertools
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import workloads as wl
from workloads import F64, ITERATIONS, Arrays


def f64(values: np.ndarray) -> F64:
    return values.astype(np.float64)


def dot(a: F64, b: F64) -> F64:
    return (a * b).sum(axis=-1, keepdims=True)


def normalize(q: F64) -> F64:
    return q / np.sqrt(dot(q, q))


def conjugate(q: F64) -> F64:
    return q * [-1, -1, -1, 1]


def rotate(q: F64, v: F64) -> F64:
    t = 2 * np.cross(q[..., :3], v)
    return v + q[..., 3:] * t + np.cross(q[..., :3], t)


def multiply(a: F64, b: F64) -> F64:
    av, aw, bv, bw = a[..., :3], a[..., 3:], b[..., :3], b[..., 3:]
    return np.concatenate([aw * bv + bw * av + np.cross(av, bv), aw * bw - dot(av, bv)], axis=-1)


def spin(q: F64, w: F64) -> F64:
    """The rate of change of q under the body-frame angular velocity w."""
    return 0.5 * multiply(q, np.concatenate([w, np.zeros_like(w[..., :1])], axis=-1))


def launch(count: int) -> Arrays:
    increment = 1 + np.sum([f64(a) for a in wl.launch_inputs(count)], axis=0)
    return {"a0": ITERATIONS[f"launch_{count}"] * increment}


def saxpy() -> Arrays:
    x, y = map(f64, wl.saxpy_inputs())
    return {"y": y + ITERATIONS["saxpy"] * wl.SAXPY_A * x}


def reduce() -> Arrays:
    x, y = map(f64, wl.reduce_inputs())
    return {"total": dot(x, y)}


def stencil() -> Arrays:
    u = f64(wl.stencil_input())
    for _ in range(ITERATIONS["stencil"]):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return {"u": u}


def nbody() -> Arrays:
    pos, mass = map(f64, wl.nbody_inputs())
    acc = np.empty_like(pos)
    for i, p in enumerate(pos):
        d = pos - p
        acc[i] = mass @ (d * (dot(d, d) + wl.NBODY_EPS2) ** -1.5)
    return {"acc": acc}


def hessian_cholesky(n: int) -> Arrays:
    mass, jac, weights, rhs = map(f64, wl.hessian_inputs(n))
    hessian = mass + jac.transpose(0, 2, 1) @ (weights[..., None] * jac)
    return {"x": np.linalg.solve(hessian, rhs[..., None])}


def delay_buffer() -> Arrays:
    data, lag, flags = wl.delay_inputs()
    ring = np.zeros((wl.DELAY_HISTORY, *data.shape))
    count = np.zeros_like(lag)
    buffer, env = np.indices(lag.shape)
    for t in range(ITERATIONS["delay_buffer"]):
        count = np.minimum(np.where(flags[t], 0, count) + 1, wl.DELAY_HISTORY)
        ring[t % wl.DELAY_HISTORY] = f64(data) + t
        out = ring[(t - np.minimum(lag, count - 1)) % wl.DELAY_HISTORY, buffer, env]
    return {"out": out, "count": count}


def xpbd_chain() -> Arrays:
    x, q, v, w, mass, inertia = map(f64, wl.chain_inputs().values())
    h, arm = wl.CHAIN_H, np.array([wl.CHAIN_HALF, 0, 0])
    for _ in range(ITERATIONS["xpbd_chain"] * wl.CHAIN_SUBSTEPS):
        x_old, q_old = x, q
        x = x + h * (v + [0, 0, -h * wl.GRAVITY])
        q = normalize(q + spin(q, h * (w - h * np.cross(w, inertia * w) / inertia)))
        for joint in range(wl.CHAIN_BODIES):
            # (body, sign): the child's anchor is at -arm and the parent's at +arm.
            ends = [(joint, -1)] + ([(joint - 1, 1)] if joint else [])
            d = np.sum([-s * (x[:, b] + rotate(q[:, b], s * arm)) for b, s in ends], axis=0)
            k = wl.CHAIN_ALPHA * np.eye(3)
            for b, s in ends:
                # Row i of `lever` is the body-frame torque of a unit impulse along world axis i.
                lever = np.cross(s * arm, rotate(conjugate(q[:, b, None]), np.eye(3)))
                k = k + np.eye(3) / mass[:, b, None] + lever / inertia[:, b, None] @ lever.mT
            impulse = np.linalg.solve(k, d[..., None])[..., 0]
            for b, s in ends:
                torque = np.cross(s * arm, rotate(conjugate(q[:, b]), s * impulse))
                x[:, b] += s * impulse / mass[:, b]
                q[:, b] = normalize(q[:, b] + spin(q[:, b], torque / inertia[:, b]))
        v = (x - x_old) / h
        w = 2 / h * multiply(conjugate(q_old), q)[..., :3]
    return {"x": x, "q": q, "v": v, "w": w}


def quadrotor() -> Arrays:
    state, command = np.split(f64(wl.quadrotor_inputs()), [17], axis=1)
    inertia = np.array([wl.QUAD_IX, wl.QUAD_IY, wl.QUAD_IZ])
    signs = np.array([[1, 1, -1, -1], [-1, 1, 1, -1], [1, -1, 1, -1]])
    mixer = signs.T * [wl.QUAD_ARM, wl.QUAD_ARM, wl.QUAD_YAW]

    def rate(s: F64) -> F64:
        _, v, q, w, r = wl.quadrotor_outputs(s).values()
        thrust = wl.QUAD_THRUST * r * r
        lift = rotate(q, thrust.sum(axis=1, keepdims=True) * [0, 0, 1 / wl.QUAD_MASS])
        dv = lift - wl.QUAD_DRAG * v - [0, 0, wl.GRAVITY]
        dw = (thrust @ mixer - np.cross(w, inertia * w)) / inertia
        return np.concatenate([v, dv, spin(q, w), dw, (command - r) / wl.QUAD_LAG], axis=1)

    dt = wl.QUAD_DT
    for _ in range(ITERATIONS["quadrotor"] * wl.QUAD_STEPS):
        k1 = rate(state)
        k2 = rate(state + dt / 2 * k1)
        k3 = rate(state + dt / 2 * k2)
        k4 = rate(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        state[:, 6:10] = normalize(state[:, 6:10])
    return wl.quadrotor_outputs(state)


def mpm() -> Arrays:
    x, v, c, f = map(f64, wl.mpm_inputs().values())
    n, dx, dt, eye = wl.MPM_GRID, wl.MPM_DX, wl.MPM_DT, np.eye(3)
    coords = np.indices((n, n, n)).reshape(3, -1).T
    for _ in range(ITERATIONS["mpm"]):
        base = np.floor(x / dx - 0.5).astype(int)
        fx = x / dx - base
        w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
        nodes = [
            (
                (base + [i, j, k]) @ [n * n, n, 1],
                w[i][:, :1] * w[j][:, 1:2] * w[k][:, 2:],
                ([i, j, k] - fx) * dx,
            )
            for i, j, k in itertools.product(range(3), repeat=3)
        ]
        log_j = np.log(np.linalg.det(f))[:, None, None]
        stress = wl.MPM_MU * (f @ f.transpose(0, 2, 1) - eye) + wl.MPM_LAMBDA * log_j * eye
        affine = wl.MPM_STRESS * stress + wl.MPM_MASS * c
        momentum, mass = np.zeros((n**3, 3)), np.zeros((n**3, 1))
        for node, weight, d in nodes:
            np.add.at(momentum, node, weight * (wl.MPM_MASS * v + np.matvec(affine, d)))
            np.add.at(mass, node, weight * wl.MPM_MASS)
        u = momentum / np.where(mass > 0, mass, 1) - (mass > 0) * [0, 0, dt * wl.GRAVITY]
        u[(coords < wl.MPM_WALL) & (u < 0) | (coords >= n - wl.MPM_WALL) & (u > 0)] = 0
        v = np.sum([weight * u[node] for node, weight, _ in nodes], axis=0)
        c = np.sum([(w * u[node])[:, :, None] * d[:, None, :] for node, w, d in nodes], axis=0)
        c *= 4 / dx**2
        x = x + dt * v
        f = f + dt * c @ f
    return wl.mpm_outputs(x, v, c, f)


def mandelbrot() -> Arrays:
    n = wl.MANDELBROT_N
    axis = (np.arange(n) + 0.5) * (3 / n)
    c = ((axis - 2)[None, :] + 1j * (axis - 1.5)[:, None]).ravel()
    z, alive, counts = np.zeros_like(c), np.arange(n * n), np.zeros(n * n, np.int32)
    for _ in range(wl.MANDELBROT_LIMIT):
        z = z * z + c
        counts[alive] += 1
        inside = z.real**2 + z.imag**2 <= 4
        z, c, alive = z[inside], c[inside], alive[inside]
    return wl.mandelbrot_outputs(counts)


def transcendental() -> Arrays:
    x = f64(wl.map_input())
    return {"y": np.sin(x) * np.exp(-0.25 * x) + np.log(1 + x * x)}


# Each reference with its tolerance, relative to the 2-norm of the output.
REFERENCES: dict[str, tuple[Callable[[], Arrays], float | dict[str, float]]] = {
    "launch_1": (partial(launch, 1), 0),
    "launch_16": (partial(launch, 16), 0),
    "launch_16_bound": (partial(launch, 16), 0),
    "saxpy": (saxpy, 1e-6),
    "reduce": (reduce, 0),
    "stencil": (stencil, 1e-6),
    "nbody": (nbody, 1e-5),
    "hessian_cholesky_32": (partial(hessian_cholesky, 32), 1e-5),
    "hessian_cholesky_111": (partial(hessian_cholesky, 111), 2e-5),
    "delay_buffer": (delay_buffer, {"out": 1e-6, "count": 1e-9}),
    "xpbd_chain": (xpbd_chain, {"x": 5e-5, "q": 2e-4, "v": 3e-3, "w": 3e-3}),
    "quadrotor": (quadrotor, 1e-5),
    "mpm": (mpm, {"x": 1e-6, "v": 2e-5, "C": 1e-4, "F": 1e-6}),
    "mpm_any_scatter": (mpm, {"x": 1e-6, "v": 2e-5, "C": 1e-4, "F": 1e-6}),
    "mandelbrot": (mandelbrot, {"counts": 5e-2, "total": 6e-4}),
    "transcendental": (transcendental, 2e-6),
}


def main() -> None:
    expected: dict[str, dict[str, dict[str, float]]] = {}
    for name, (compute, relative) in REFERENCES.items():
        expected[name] = {}
        for output, values in compute().items():
            scale = relative[output] if isinstance(relative, dict) else relative
            expected[name][output] = {
                "value": float(f"{wl.checksum(values):.12g}"),
                "tolerance": float(f"{scale * np.linalg.norm(f64(values).ravel()):.1e}"),
            }
    Path(__file__).with_name("expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()
