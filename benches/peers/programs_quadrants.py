"""The whole programs of PROGRAMS.md in Quadrants: PROGRAM THREADS SECONDS.

It times one program, and again for each line of input. The kernels are as a user would write
them, with fields, and with Quadrants' default of fast math.
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import quadrants as qd

from peer_quadrants import Ref, field, init, vec3
from workloads import checksum, signed

vec2 = qd.math.vec2
# A function that takes a step, and one that returns the output.
Program = tuple[Callable[[], object], Callable[[], np.ndarray]]


def zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


def fluids() -> Program:
    n, dt = 512, 0.5
    i, j = np.indices((n, n))
    swirl = np.stack([j / 64 + signed(1, n, n) - 4, 4 - i / 64], axis=-1)
    velocity, advected = field(swirl.astype(np.float32), 1), field(zeros(n, n, 2), 1)
    divergence, pressure, spare = (field(zeros(n, n)) for _ in range(3))

    @qd.func
    def at(f: Ref, i, j):
        return f[qd.math.clamp(i, 0, n - 1), qd.math.clamp(j, 0, n - 1)]

    @qd.kernel
    def advect():
        for i, j in velocity:
            place = vec2(i, j) - velocity[i, j] * dt
            corner = qd.floor(place)
            a, b = int(corner.x), int(corner.y)
            share = place - corner
            low = qd.math.mix(at(velocity, a, b), at(velocity, a, b + 1), share.y)
            high = qd.math.mix(at(velocity, a + 1, b), at(velocity, a + 1, b + 1), share.y)
            advected[i, j] = qd.math.mix(low, high, share.x)
        for i, j in velocity:
            across = at(advected, i + 1, j).x - at(advected, i - 1, j).x
            divergence[i, j] = 0.5 * (across + at(advected, i, j + 1).y - at(advected, i, j - 1).y)

    @qd.kernel
    def sweep(old: Ref, new: Ref):
        for i, j in new:
            around = at(old, i - 1, j) + at(old, i + 1, j) + at(old, i, j - 1) + at(old, i, j + 1)
            new[i, j] = 0.25 * (around - divergence[i, j])

    @qd.kernel
    def project():
        for i, j in velocity:
            down = at(pressure, i + 1, j) - at(pressure, i - 1, j)
            across = at(pressure, i, j + 1) - at(pressure, i, j - 1)
            velocity[i, j] = advected[i, j] - vec2(down, across) * 0.5

    def step() -> None:
        advect()
        for _ in range(10):
            sweep(pressure, spare)
            sweep(spare, pressure)
        project()

    return step, velocity.to_numpy


def fem() -> Program:
    n, mu, lam, dt = 24, 30.0, 50.0, 0.002
    strides = [(n + 1) ** 2, n + 1, 1]
    places = np.indices((n + 1,) * 3).reshape(3, -1).T.astype(np.float64)
    paths = [[0, a, a + b, sum(strides)] for a, b in itertools.permutations(strides, 2)]
    mesh = (np.flatnonzero(places.max(axis=1) < n)[:, None, None] + np.array(paths)).reshape(-1, 4)
    edges = (places[mesh[:, :3]] - places[mesh[:, 3:]]).transpose(0, 2, 1)
    corners = field(mesh.astype(np.int32), 1)
    rest = field(np.linalg.inv(edges).astype(np.float32), 2)
    volume = field(zeros(len(mesh)) + 1 / 6)
    x = field((places + 0.1 * signed(1, *places.shape)).astype(np.float32), 1)
    v, forces = (field(zeros(*places.shape), 1) for _ in range(2))

    @qd.kernel
    def step():
        for i in forces:
            forces[i] = vec3(0)
        for t in corners:
            c = corners[t]
            f = qd.Matrix.cols([x[c[k]] - x[c[3]] for k in qd.static(range(3))]) @ rest[t]
            inverse = f.inverse().transpose()
            stress = (f - inverse) * mu + inverse * (lam * qd.log(f.determinant()))
            h = stress @ rest[t].transpose() * -volume[t]
            for k in qd.static(range(3)):
                forces[c[k]] += h[:, k]
            forces[c[3]] -= h[:, 0] + h[:, 1] + h[:, 2]
        for i in x:
            v[i] = (v[i] + forces[i] * dt) * 0.999
            x[i] = x[i] + v[i] * dt

    return step, v.to_numpy


def sph() -> Program:
    n, radius, cells, room = 32, 1.95, 20, 32
    sites = np.indices((n,) * 3).reshape(3, -1).T[:, ::-1] + 3
    x = field((sites + 0.3 * signed(1, *sites.shape)).astype(np.float32), 1)
    v = field(signed(2, *sites.shape).astype(np.float32), 1)
    density, force = field(zeros(n**3)), field(zeros(n**3, 3), 1)
    counts = qd.field(qd.i32, (cells,) * 3)
    members = qd.field(qd.i32, (cells, cells, cells, room))

    @qd.func
    def cell_of(i):
        return int(x[i].zyx / radius)

    @qd.kernel
    def step():
        for cell in qd.grouped(counts):
            counts[cell] = 0
        for i in x:
            cell = cell_of(i)
            members[cell, qd.atomic_add(counts[cell], 1)] = i
        for i in x:
            total = 0.0
            for offset in qd.grouped(qd.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = cell_of(i) + offset
                for k in range(counts[cell]):
                    squared = (x[i] - x[members[cell, k]]).norm_sqr()
                    if squared <= radius**2:
                        total += (1 - squared / radius**2) ** 3
            density[i] = total
        for i in x:
            total = vec3(0)
            for offset in qd.grouped(qd.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = cell_of(i) + offset
                for k in range(counts[cell]):
                    j = members[cell, k]
                    apart = x[i] - x[j]
                    if j != i and apart.norm_sqr() <= radius**2:
                        overlap = 1 - apart.norm() / radius
                        pressure = 50 * (density[i] + density[j] - 8)
                        push = apart * (pressure * overlap * overlap / apart.norm())
                        total += (push + (v[j] - v[i]) * overlap) / density[j]
            force[i] = total

    return step, force.to_numpy


def lbm() -> Program:
    nx, ny, omega = 801, 201, 1.2
    e = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    w = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    start = (np.array(w) * (1 + 0.1 * signed(1, nx, ny, 9))).astype(np.float32)
    fields = [field(start, 1), field(start, 1)]

    @qd.kernel
    def stream_and_collide(old: Ref, new: Ref):
        for i, j in qd.ndrange((1, nx - 1), (1, ny - 1)):
            f = qd.Vector([old[i - e[k][0], j - e[k][1]][k] for k in qd.static(range(9))])
            density = f.sum()
            u = vec2(0)
            for k in qd.static(range(9)):
                u += vec2(e[k][0], e[k][1]) * f[k]
            u /= density
            for k in qd.static(range(9)):
                along = e[k][0] * u.x + e[k][1] * u.y
                shape = 1 + 3 * along + 4.5 * along * along - 1.5 * u.norm_sqr()
                f[k] += omega * (w[k] * density * shape - f[k])
            new[i, j] = f

    def step() -> None:
        stream_and_collide(*fields)
        fields.reverse()

    return step, lambda: fields[0].to_numpy()


def hierarchy(centres: np.ndarray, radius: float) -> list[tuple[Any, ...]]:
    """Sorts the spheres, and returns each node's two corners, its first child and its count."""
    nodes: list[tuple[Any, ...]] = [()]

    def split(number: int, first: int, count: int, axis: int) -> None:
        own = centres[first : first + count]
        box = own.min(axis=0) - radius, own.max(axis=0) + radius
        nodes[number] = (*box, first, count)
        if count > 4:
            children = len(nodes)
            nodes[number] = (*box, children, 0)
            nodes.extend([(), ()])
            own[:] = own[np.argsort(own[:, axis], kind="stable")]
            split(children, first, count // 2, (axis + 1) % 3)
            split(children + 1, first + count // 2, count - count // 2, (axis + 1) % 3)

    split(0, 0, len(centres), 0)
    return nodes


def rays() -> Program:
    pixels, radius = 256, 0.02
    spheres = signed(1, 16384, 3).astype(np.float32)
    columns = [np.array(column) for column in zip(*hierarchy(spheres, radius), strict=True)]
    nodes = qd.Struct.field(
        {"low": vec3, "high": vec3, "first": qd.i32, "count": qd.i32}, shape=len(columns[0])
    )
    for name, column in zip(("low", "high", "first", "count"), columns, strict=True):
        getattr(nodes, name).from_numpy(column.astype(np.float32 if column.ndim > 1 else np.int32))
    centres, depths = field(spheres, 1), field(zeros(pixels, pixels))

    @qd.kernel
    def step():
        for i, j in depths:
            origin = vec3(0, 0, -3)
            direction = vec3((j + 0.5) / pixels - 0.5, (i + 0.5) / pixels - 0.5, 1.2).normalized()
            inverse = 1 / direction
            nearest = 10.0
            stack = qd.Vector.zero(qd.i32, 32)
            depth = 1
            while depth > 0:
                depth -= 1
                node = nodes[stack[depth]]
                to_low, to_high = (node.low - origin) * inverse, (node.high - origin) * inverse
                enters = qd.max(qd.min(to_low, to_high).max(), 0.0)
                if enters > qd.min(qd.max(to_low, to_high).min(), nearest):
                    continue
                if node.count == 0:
                    stack[depth], stack[depth + 1] = node.first + 1, node.first
                    depth += 2
                for k in range(node.first, node.first + node.count):
                    to_centre = centres[k] - origin
                    along = to_centre.dot(direction)
                    inside = radius**2 - (to_centre - direction * along).norm_sqr()
                    if inside > 0:
                        nearest = qd.min(nearest, along - qd.sqrt(inside))
            depths[i, j] = nearest

    return step, depths.to_numpy


def timed(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main(name: str, threads: str, seconds: str) -> None:
    init(int(threads))
    step, output = {make.__name__: make for make in (fluids, fem, sph, lbm, rays)}[name]()
    first = timed(step)
    values = output()
    report = {"checksum": checksum(values), "norm": float(np.linalg.norm(values.ravel()))}
    while True:
        times: list[float] = []
        deadline = time.perf_counter() + float(seconds)
        while len(times) < 3 or time.perf_counter() < deadline:
            times.append(timed(step))
        median = statistics.median(times)
        print(
            json.dumps(report | {"median_s": median, "cold_compile_s": first - median}), flush=True
        )
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
