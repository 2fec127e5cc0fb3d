"""The order of work between our streams and another library's, on the stand-in for CUDA.

The stand-in runs work as late as it may, so a missing dependency changes a result. This file plays the other library, by calling
the driver. It needs `QUADRILLE_DEVICE=cuda`.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from quadrille_example import full, saxpy

if os.environ.get("QUADRILLE_DEVICE") != "cuda":
    pytest.skip("it needs the stand-in for CUDA", allow_module_level=True)

COUNT = 4
BYTES = 4 * COUNT
DRIVER = ctypes.CDLL("libcuda.so.1")
POINTER_OF = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def call(name, *arguments):
    assert getattr(DRIVER, name)(*arguments) == 0, name


def made(name, *arguments):
    handle = c_uint64()
    call(name, byref(handle), *arguments)
    return handle


def waits():
    return sum(
        DRIVER.stand_in_calls(f"cu{what}Synchronize".encode())
        for what in ["Stream", "Event", "Ctx"]
    )


@pytest.fixture
def stream():
    # The first launches load code, which may wait.
    saxpy(1.0, full(COUNT, 1.0), full(COUNT, 1.0))
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    return made("cuStreamCreate", 1)


def pinned(value):
    address = made("cuMemHostAlloc", c_size_t(BYTES), 0)
    numbers = np.ctypeslib.as_array((ctypes.c_float * COUNT).from_address(address.value))
    numbers[:] = value
    return address, numbers


def write(address, value, stream):
    call("cuMemcpyHtoDAsync_v2", address, pinned(value)[0], c_size_t(BYTES), stream)


def start_read(address, stream):
    host, numbers = pinned(np.nan)
    call("cuMemcpyDtoHAsync_v2", host, address, c_size_t(BYTES), stream)
    return numbers


def consume(array, stream):
    """Returns a capsule, which holds the array until it is dropped, and the array's address."""
    capsule = array.__dlpack__(stream=stream.value or 1)
    return capsule, c_uint64.from_address(POINTER_OF(capsule, b"dltensor"))


class Theirs:
    """A tensor of the other library's. Its capsule is NumPy's, with another address and device."""

    def __init__(self, stream):
        self.stream = stream
        self.address = made("cuMemAlloc_v2", c_size_t(BYTES))
        self.host = np.zeros(COUNT, np.float32)
        self.__cuda_array_interface__ = {"stream": stream.value}

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        event = made("cuEventCreate", 2)
        call("cuEventRecord", event, self.stream)
        call("cuStreamWaitEvent", c_uint64(stream), event, 0)
        capsule = self.host.__dlpack__()
        tensor = POINTER_OF(capsule, b"dltensor")
        c_uint64.from_address(tensor).value = self.address.value
        ctypes.c_int32.from_address(tensor + 8).value = 2
        return capsule


@pytest.mark.parametrize("is_default", [False, True])
def test_a_consumer_takes_turns_with_our_kernels(stream, is_default):
    stream = c_uint64(0) if is_default else stream
    x, y = full(COUNT, 1.0), full(COUNT, 10.0)
    assert y.__dlpack_device__() == (2, 0)
    before = waits()
    saxpy(1.0, x, y)
    _capsule, address = consume(y, stream)
    first = start_read(address, stream)
    saxpy(1.0, x, y)
    second = start_read(address, stream)
    write(address, 100, stream)
    saxpy(1.0, x, y)
    third = start_read(address, stream)
    assert waits() == before
    call("cuStreamSynchronize", stream)
    assert [first[0], second[0], third[0]] == [11, 12, 101]


def test_memory_is_reused_only_after_the_consumers_work(stream):
    capsule, address = consume(full(COUNT, 1.0), stream)
    address = c_uint64(address.value)
    read = start_read(address, stream)
    before = waits()
    del capsule
    other = made("cuStreamCreate", 1)
    successors = [consume(full(COUNT, 2.0), other) for _ in range(8)]
    assert waits() == before and address.value in [own.value for _, own in successors]
    call("cuStreamSynchronize", other)
    call("cuStreamSynchronize", stream)
    assert read[0] == 1


def test_a_producer_takes_turns_with_our_kernels(stream):
    x, y = Theirs(stream), Theirs(stream)
    before = waits()
    write(x.address, 1, stream)
    write(y.address, 10, stream)
    saxpy(2.0, x, y)
    write(x.address, 1000, stream)
    read = start_read(y.address, stream)
    assert waits() == before
    call("cuStreamSynchronize", stream)
    assert read[0] == 12


def test_a_borrowed_tensor_is_given_back_once_its_kernel_has_run(stream):
    x, y = Theirs(stream), Theirs(stream)

    def references():
        return sys.getrefcount(x.host)

    free = references()
    saxpy(1.0, x, y)
    saxpy(1.0, y, Theirs(stream))
    assert references() > free
    call("cuCtxSynchronize")
    saxpy(1.0, y, Theirs(stream))
    assert references() == free


def test_a_tensor_of_the_cpu_is_refused(stream):
    with pytest.raises(ValueError, match="it is on the CPU, and the array's device is cuda:0"):
        saxpy(1.0, np.ones(COUNT, np.float32), full(COUNT, 1.0))
