"""Recomputes gradients.json in float64, with no automatic differentiation.

The checksum of a gradient is the derivative of the loss along the checksum's weights. A step of
`i * STEP` along them leaves that derivative, exact to rounding, in the loss's imaginary part.
"""

import json
from itertools import product
from pathlib import Path

import numpy as np

import gradients_inputs as wl
from workloads import Arrays, signed

STEP = 1e-30
LOSS_TOLERANCE = 1e-5  # of the loss
GRADIENT_TOLERANCE = 1e-4  # of the gradient's 2-norm, which is estimated along PROBES directions
PROBES = 8


def rollout(a: Arrays) -> complex:
    x, v, angle, w = a["state"].T
    moment = wl.POLE_MASS * wl.POLE_HALF
    for u in a["u"]:
        s, c = np.sin(angle), np.cos(angle)
        push = (u + moment * w * w * s) / wl.POLE_TOTAL
        length = wl.POLE_HALF * 4 / 3 - moment * c * c / wl.POLE_TOTAL
        alpha = (wl.GRAVITY * s - c * push) / length
        v = v + wl.POLE_DT * (push - moment * alpha * c / wl.POLE_TOTAL)
        w = w + wl.POLE_DT * alpha
        x, angle = x + wl.POLE_DT * v, angle + wl.POLE_DT * w
    return np.sum(x * x + 1 - np.cos(angle) + 0.1 * (v * v + w * w))


def cloth(a: Arrays) -> complex:
    x, v, (i, j) = a["x"], a["v"], a["ends"].T
    for _ in range(wl.CLOTH_STEPS):
        d = x[j] - x[i]
        length = np.sqrt(np.sum(d * d, axis=1))
        n = d / length[:, None]
        rate = np.sum((v[j] - v[i]) * n, axis=1)
        pull = (a["k"] * (length - a["rest"]) + wl.CLOTH_DAMPING * rate)[:, None] * n
        force = np.zeros_like(x)
        np.add.at(force, i, pull)
        np.add.at(force, j, -pull)
        v = a["free"][:, None] * (v + wl.CLOTH_DT * (force + [0, 0, -wl.GRAVITY]))
        x = x + wl.CLOTH_DT * v
    return np.sum((x - [0.5, 0.5, -0.25]) ** 2 + 0.1 * v * v)


def mpm2d(a: Arrays) -> complex:
    x, v, eye = a["x"], a["v"], np.eye(2)
    affine, strain = np.zeros((len(x), 2, 2)), np.tile(eye, (len(x), 1, 1))
    index = np.moveaxis(np.indices((wl.MPM_GRID, wl.MPM_GRID)), 0, -1)
    for _ in range(wl.MPM_STEPS):
        base = np.floor(x.real / wl.MPM_DX - 0.5).astype(int)
        f = x / wl.MPM_DX - base
        w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
        nodes = [
            (tuple((base + [i, j]).T), w[i][:, :1] * w[j][:, 1:], ([i, j] - f) * wl.MPM_DX)
            for i, j in product(range(3), repeat=2)
        ]
        strain = strain + wl.MPM_DT * affine @ strain
        (f00, f01), (f10, f11) = strain.transpose(1, 2, 0)
        c, s, det = f00 + f11, f10 - f01, f00 * f11 - f01 * f10
        rotation = (np.array([[c, -s], [s, c]]) / np.sqrt(c * c + s * s)).transpose(2, 0, 1)
        stress = 2 * wl.MPM_MU * (strain - rotation) @ strain.mT
        stress += (wl.MPM_LAMBDA * det * (det - 1))[:, None, None] * eye
        total = wl.MPM_STRESS * stress + affine
        momentum, mass = np.zeros(index.shape, complex), np.zeros_like(index[..., :1], complex)
        for node, weight, d in nodes:
            np.add.at(momentum, node, weight * (v + np.matvec(total, d)))
            np.add.at(mass, node, weight)
        u = momentum / (mass + 1e-10) + [0, -wl.MPM_DT * wl.GRAVITY]
        low, high = index < wl.MPM_WALL, index >= wl.MPM_GRID - wl.MPM_WALL
        u[low & (u.real < 0) | high & (u.real > 0)] = 0
        v = np.sum([weight * u[node] for node, weight, _ in nodes], axis=0)
        affine = np.sum(
            [(weight * u[node])[:, :, None] * d[:, None] for node, weight, d in nodes], axis=0
        )
        affine = affine * 4 / wl.MPM_DX**2
        x = x + wl.MPM_DT * v
    return np.sum((x - 0.5) ** 2 + 0.1 * v * v)


WORKLOADS = {
    "rollout": (rollout, wl.rollout_inputs, ["u"]),
    "cloth": (cloth, wl.cloth_inputs, ["v", "k"]),
    "mpm2d": (mpm2d, wl.mpm2d_inputs, ["v"]),
}


def entry(value: float, tolerance: float) -> dict[str, float]:
    return {"value": float(f"{value:.12g}"), "tolerance": float(f"{tolerance:.2g}")}


def expected(workload: str) -> dict[str, dict[str, float]]:
    loss, inputs, names = WORKLOADS[workload]
    a = {name: x.astype(complex) if x.dtype.kind == "f" else x for name, x in inputs().items()}
    value = loss(a).real
    entries = {"loss": entry(value, LOSS_TOLERANCE * value)}
    for name in names:
        steps = (1j * STEP * signed(1000 * k, *a[name].shape) for k in range(PROBES))
        slopes = np.array([loss(a | {name: a[name] + step}).imag / STEP for step in steps])
        norm = np.sqrt(3 * np.mean(slopes**2))
        entries[f"d{name}"] = entry(slopes[0], GRADIENT_TOLERANCE * norm)
    return entries


if __name__ == "__main__":
    text = json.dumps({workload: expected(workload) for workload in WORKLOADS}, indent=2)
    Path(__file__).with_name("gradients.json").write_text(text + "\n")
