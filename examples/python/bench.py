"""Times a call from Python that borrows two tensors and launches a kernel on one element. It fails past 5 µs for NumPy or PyTorch."""

import sys
import timeit

import jax.numpy as jnp
import numpy as np
import torch
from quadrille_example import full, saxpy

LIMIT_MICROSECONDS = 5.0
CALLS = 20_000


def main() -> int:
    def numpy() -> np.ndarray:
        return np.ones(1, np.float32)

    cases = {
        "Quadrille's own arrays": (full(1, 1.0), full(1, 1.0)),
        "NumPy": (numpy(), numpy()),
        "PyTorch": (torch.ones(1), torch.ones(1)),
        "JAX, into NumPy": (jnp.ones(1), numpy()),
    }
    timers = {
        name: timeit.Timer("f(1.0, x, y)", globals={"f": saxpy, "x": x, "y": y})
        for name, (x, y) in cases.items()
    }
    turns = [
        {name: timer.timeit(CALLS) / CALLS * 1e6 for name, timer in timers.items()}
        for _ in range(9)
    ]
    medians = {name: float(np.median([turn[name] for turn in turns])) for name in cases}
    for name, microseconds in medians.items():
        print(f"{name:24}{microseconds:6.2f} µs a call")
    return int(max(medians["NumPy"], medians["PyTorch"]) > LIMIT_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
