"""Memory that is shared with NumPy, PyTorch and JAX, and what is refused."""

import ctypes
import gc
import pickle
import resource
import sys
import threading
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from quadrille_example import KernelFault, QuadrilleError, Quadrupeds, Swing, full, saxpy


def ones(count=4):
    return np.ones(count, np.float32)


def test_each_library_gets_our_memory_itself():
    ours = full(4, 1.0)
    in_numpy, in_torch, in_jax = (
        np.from_dlpack(ours),
        torch.from_dlpack(ours),
        jnp.from_dlpack(ours),
    )
    assert (
        in_numpy.ctypes.data
        == in_torch.data_ptr()
        == in_jax.unsafe_buffer_pointer()
        == np.asarray(ours).ctypes.data
    )
    in_numpy[0] = 5
    in_torch[1] = 7
    saxpy(2.0, ones(), ours)
    assert in_numpy.tolist() == in_torch.tolist() == [7, 9, 3, 3]
    assert repr(ours) == "Array((4,) of float32 on cpu)"


def test_a_copy_is_made_only_when_it_is_asked_for():
    ours = full(2, 1.0)
    copy = np.from_dlpack(ours, copy=True)
    saxpy(1.0, ones(2), ours)
    assert (copy.tolist(), np.array(ours, np.float64).tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize(
    "source", [ones, lambda: torch.ones(4), lambda: jnp.ones(4), lambda: np.broadcast_to(ones(), 4)]
)
@pytest.mark.parametrize(
    "target", [ones, lambda: torch.ones(4), lambda: ones(5)[1:], lambda: torch.ones(5)[1:]]
)
def test_a_kernel_reads_and_writes_their_memory(source, target):
    y = target()
    saxpy(2.0, source(), y)
    assert y.tolist() == [3] * 4


def test_an_empty_tensor_is_taken_and_given():
    saxpy(1.0, ones(0), torch.ones(0))
    assert np.from_dlpack(full(0, 1.0)).shape == torch.from_dlpack(full(0, 1.0)).shape == (0,)


def test_a_transposed_tensor_is_used_as_it_lies():
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 12)).astype(np.float32)
    results = []
    for order in "CF":
        robots = Quadrupeds(3)
        robots.step(actions.copy(order))
        results.append(np.from_dlpack(robots.observations))
    assert np.array_equal(*results)


def test_a_tensor_follows_the_simulator_and_outlives_it():
    robots = Quadrupeds(2)
    observations = torch.from_dlpack(robots.observations)
    before = observations.clone()
    robots.step(torch.ones(2, 12))
    after = observations.clone()
    del robots
    gc.collect()
    others = [full(observations.numel(), 9.0) for _ in range(20)]
    assert not torch.equal(before, after) and torch.equal(observations, after) and others


def test_nothing_is_kept_after_a_call():
    x, y = ones(), ones()
    counts = sys.getrefcount(x), sys.getrefcount(y)
    saxpy(1.0, x, y)
    with pytest.raises(ValueError):
        saxpy(1.0, x, y[::2])
    assert (sys.getrefcount(x), sys.getrefcount(y)) == counts

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(500):
        ours = full(1 << 19, 1.0)
        ours.__dlpack__()
        ours.__dlpack__(max_version=(1, 0))
        torch.from_dlpack(ours)
        saxpy(1.0, torch.ones(1 << 19), ours)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < before + 200_000


class Elsewhere:
    """A tensor that says that it is on an NVIDIA GPU."""

    def __dlpack__(self, **_):
        capsule = ones().__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(address + 8).value = 2
        return capsule


@pytest.mark.parametrize(
    ("tensor", "error", "message"),
    [
        (np.ones(4), ValueError, "its type is float64.*needs `f32`"),
        (torch.ones(4, dtype=torch.bfloat16), ValueError, "its type is bfloat16"),
        (np.ones(4, np.complex64), ValueError, "its type is complex64"),
        (ones().reshape(2, 2), ValueError, r"its shape is \[2, 2\]"),
        (ones(8)[::2], ValueError, r"the strides \[2\]"),
        (ones()[::-1], ValueError, r"the strides \[-1\]"),
        (torch.ones(1).expand(4), ValueError, r"the strides \[0\]"),
        (np.broadcast_to(ones(), 4), ValueError, "read-only"),
        (jnp.ones(4), ValueError, "read-only"),
        (Elsewhere(), ValueError, "it is on cuda:0, and the array's device is cpu"),
        (torch.ones(4, requires_grad=True), BufferError, "detach"),
        (torch.ones(4).to_sparse(), BufferError, "strided"),
        (torch.ones(4, device="meta"), BufferError, "meta"),
        ([1.0] * 4, TypeError, "a `list` is no tensor"),
    ],
)
def test_a_wrong_tensor_is_an_exception_that_says_why(tensor, error, message):
    with pytest.raises(error, match=message):
        saxpy(1.0, ones(), tensor)


def test_a_view_whose_sign_is_only_a_flag_is_never_read_with_the_wrong_sign():
    with pytest.raises((ValueError, BufferError), match="neg"):
        saxpy(1.0, torch.tensor([1j]).conj().imag, ones(1))


def test_wrong_extents_are_named():
    with pytest.raises(ValueError, match=r"`actions` has the shape \[2, 11\], but needs \[2, 12\]"):
        Quadrupeds(2).step(torch.zeros(2, 11))
    with pytest.raises(ValueError, match=r"its shape is \[4, 3\].*needs \[_, 2\]"):
        Swing(np.zeros((4, 3)), np.zeros(4))


def test_memory_that_is_both_read_and_written_is_refused():
    theirs, ours = ones(8), full(4, 1.0)
    for x, y in [(theirs, theirs), (theirs[:4], theirs[3:7]), (np.from_dlpack(ours), ours)]:
        with pytest.raises(ValueError, match="the same memory as `x` and as `y`"):
            saxpy(1.0, x, y)
    saxpy(1.0, theirs[:4], theirs[4:])
    assert theirs.tolist() == [1] * 4 + [2] * 4


def test_the_protocols_own_errors():
    with pytest.raises(BufferError, match="the array is on cpu"):
        full(1, 1.0).__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="7 is not a stream of cpu"):
        full(1, 1.0).__dlpack__(stream=7)
    with pytest.raises(MemoryError):
        full(1 << 50, 1.0)


def test_a_fault_keeps_its_line_and_the_simulator_goes_on():
    with pytest.raises(KernelFault, match="out of bounds") as caught:
        saxpy(1.0, ones(5), ones(4))
    fault = pickle.loads(pickle.dumps(caught.value))
    source = (Path(__file__).parents[1] / fault.file).read_text().splitlines()
    assert isinstance(fault, QuadrilleError) and fault.kernel == "add_scaled"
    assert source[fault.line - 1].strip() == "y[i] += a * x[i];"

    robots = Quadrupeds(2)
    with pytest.raises(KernelFault, match="environment 1 was given the action NaN"):
        robots.step(torch.tensor([[0.0], [torch.nan]]).repeat(1, 12))
    robots.step(torch.zeros(2, 12))
    assert np.isfinite(robots.observations).all()


def test_another_thread_runs_during_a_launch():
    x, y = ones(1 << 24), ones(1 << 24)
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and seen.append(True))
    other.start()
    # Python now never switches threads by itself.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(100):
            if not seen:
                saxpy(1.0, x, y)
        has_run = bool(seen)
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert has_run


def test_a_tape_keeps_what_a_tensor_held_when_it_was_used():
    states, torques, adjoint = np.array([[1.0, 0.5]]), np.array([0.3]), np.ones((1, 2))
    expected = np.array(Swing(states.copy(), torques.copy()).backward(adjoint)[0])
    swing = Swing(states, torques)
    states[:] = 2
    assert np.array_equal(swing.backward(adjoint)[0], expected)
