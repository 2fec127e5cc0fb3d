"""Memory that is shared with PyTorch and JAX on a real NVIDIA GPU.

Each stream is first kept busy, so that a missing dependency changes a result.
"""

import os

import pytest
import torch
from quadrille_example import full, saxpy

if os.environ.get("QUADRILLE_DEVICE") != "cuda" or not torch.cuda.is_available():
    pytest.skip("it needs a GPU, and `QUADRILLE_DEVICE=cuda`", allow_module_level=True)

COUNT = 1 << 22


def keep_busy():
    torch.cuda._sleep(20_000_000)


def holds(tensor, value):
    return bool((tensor == value).all())


@pytest.fixture(autouse=True, params=["default", "another"])
def stream(request):
    # The first launches load code, which waits for the whole GPU.
    saxpy(1.0, full(COUNT, 1.0), torch.ones(COUNT, device="cuda"))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "another" else None):
        yield


def test_our_kernels_take_turns_with_a_producers():
    x, y = torch.zeros(2, COUNT, device="cuda")
    for _ in range(3):
        keep_busy()
        x += 1
        saxpy(2.0, x, y)
        y *= 10
    assert holds(y, 2460)


def test_our_kernels_take_turns_with_a_consumers():
    x, ours = full(COUNT, 1.0), full(COUNT, 0.0)
    theirs = torch.from_dlpack(ours)
    for _ in range(3):
        keep_busy()
        theirs *= 10
        saxpy(1.0, x, ours)
    assert holds(theirs, 111)


def test_memory_is_reused_only_after_the_consumers_work():
    theirs = torch.from_dlpack(full(COUNT, 1.0))
    keep_busy()
    doubled = theirs * 2
    del theirs
    successors = [full(COUNT, 9.0) for _ in range(8)]
    assert holds(doubled, 2) and holds(torch.from_dlpack(successors[0]), 9)


def test_a_view_that_is_not_aligned_gives_the_same_result():
    y = torch.ones(COUNT + 1, device="cuda")
    saxpy(2.0, torch.ones(COUNT + 3, device="cuda")[3:], y[1:])
    assert holds(y[1:], 3) and y[0] == 1


def test_jax_gives_and_takes_arrays():
    jnp = pytest.importorskip("jax.numpy")
    ours = full(COUNT, 1.0)
    saxpy(2.0, jnp.ones(COUNT) * 3, ours)
    assert holds(jnp.from_dlpack(ours), 7)
