"""The neighbour search and the sparse systems of GEOMETRY.md, in SciPy."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import cKDTree

from workloads import Case, unit

SIDE, ROUNDS = 100, 30


def neighbours(threads: int) -> Callable[[], np.ndarray]:
    points = unit(4, SIDE**3, 3)

    def count() -> np.ndarray:
        tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        counts = np.empty(len(points), np.int64)
        counts[tree.indices] = tree.query_ball_point(
            points[tree.indices], 2 / SIDE, workers=threads, return_length=True
        )
        return counts

    return count


def system(work: str) -> Callable[[], np.ndarray]:
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    matrix = sparse.csr_array(sparse.kronsum(sparse.kronsum(line, line), line))
    matrix.indices, matrix.indptr = (
        own.astype(np.int32) for own in (matrix.indices, matrix.indptr)
    )
    b = unit(5, SIDE**3)
    if work == "product":
        return lambda: matrix @ b
    return lambda: cg(matrix, b, rtol=0, maxiter=ROUNDS)[0]


def case(work: str, threads: int) -> Case:
    compute = neighbours(threads) if work == "neighbours" else system(work)
    latest: dict[str, np.ndarray] = {}
    return Case(lambda _: latest.update(output=compute()), lambda: latest)
