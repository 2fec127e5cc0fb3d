"""Times the main job in PyTorch on a GPU, on systems of the sizes that `workloads` solves."""

import sys
import time
from collections.abc import Callable

import torch

# The environments, the degrees of freedom and the constraints.
SIZES = [(1024, 32, 64), (128, 111, 128)]
CALLS = 10


def seconds(call: Callable[[], object]) -> float:
    """Returns the least time of a call, over several samples."""

    def sample() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / CALLS

    return min(sample() for _ in range(5))


def report(envs: int, dofs: int, constraints: int) -> None:
    mass = 2 * torch.eye(dofs, device="cuda").repeat(envs, 1, 1)
    jacobian = 2 * torch.rand(envs, constraints, dofs, device="cuda") - 1
    weights = 0.5 + torch.rand(envs, constraints, 1, device="cuda")
    b = 2 * torch.rand(envs, dofs, 1, device="cuda") - 1

    def hessian() -> torch.Tensor:
        return torch.baddbmm(mass, jacobian.mT, weights * jacobian)

    # `cholesky_ex` is `cholesky` without the wait that looks for failures.
    whole = seconds(lambda: torch.cholesky_solve(b, torch.linalg.cholesky_ex(hessian()).L))
    formed = hessian()
    factor = seconds(lambda: torch.linalg.cholesky_ex(formed))
    print(
        f"{envs} environments of {dofs} DOFs: {whole * 1e3:.4f} ms, "
        f"and {factor * 1e3:.4f} ms for the factorisation alone"
    )


if __name__ == "__main__":
    # Each argument multiplies the environments, as `--scale` does.
    for scale in map(int, sys.argv[1:] or ["1"]):
        for envs, dofs, constraints in SIZES:
            report(envs * scale, dofs, constraints)
