"""The work on meshes of GEOMETRY.md, in Warp on its CPU device."""

import numpy as np
import warp as wp

from workloads import Case, f32, signed, unit

QUERIES = 100_000
REACH = [1.6, 1.6, 0.6]

jit = wp.kernel(module="unique", module_options={"fast_math": True, "enable_backward": False})


@jit
def find_distances(mesh: wp.uint64, points: wp.array[wp.vec3], distances: wp.array[float]):
    i = wp.tid()
    found = wp.mesh_query_point_no_sign(mesh, points[i], 10.0)
    distances[i] = wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - points[i])


@jit
def cast_rays(
    mesh: wp.uint64,
    origins: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    distances: wp.array[float],
):
    i = wp.tid()
    found = wp.mesh_query_ray(mesh, origins[i], directions[i], 10.0)
    distances[i] = wp.where(found.result, found.t, 0.0)


def torus(around: int = 400, across: int = 125) -> tuple[wp.array, wp.array]:
    i, j = np.indices((around, across)).reshape(2, -1)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    tube = 0.35 + 0.05 * np.sin(9 * u) * np.cos(5 * v)
    out = 1 + tube * np.cos(v)
    vertices = np.stack([out * np.cos(u), out * np.sin(u), tube * np.sin(v)], axis=1)
    steps = [(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)]
    faces = np.stack([(i + a) % around * across + (j + b) % across for a, b in steps], axis=1)
    return wp.array(f32(vertices), wp.vec3), wp.array(faces.ravel(), int)


def normalized(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def case(work: str, _threads: int) -> Case:
    wp.config.log_level = wp.LOG_WARNING
    wp.config.optimization_level = 3
    wp.init()
    wp.set_device("cpu")
    arrays = torus()
    mesh, distances = wp.Mesh(*arrays), wp.zeros(QUERIES)
    start = 3 * normalized(unit(2, QUERIES, 3) - 0.5)
    aims = normalized(signed(3, QUERIES, 3) * REACH - start)
    points, origins, directions = (
        wp.array(f32(own), wp.vec3) for own in (signed(1, QUERIES, 3) * REACH, start, aims)
    )
    steps = {
        "build": lambda _: wp.Mesh(*arrays),
        "closest": lambda _: wp.launch(find_distances, QUERIES, [mesh.id, points, distances]),
        "rays": lambda _: wp.launch(cast_rays, QUERIES, [mesh.id, origins, directions, distances]),
    }

    def outputs() -> dict[str, np.ndarray]:
        steps["rays" if work == "rays" else "closest"](0)
        return {"output": distances.numpy()}

    return Case(steps[work], outputs)
