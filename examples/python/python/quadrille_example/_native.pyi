from typing import Any, ClassVar, Protocol, final

import numpy.typing as npt

__all__ = [
    "Array",
    "KernelFault",
    "KernelRefused",
    "QuadrilleError",
    "Quadrupeds",
    "Swing",
    "full",
    "saxpy",
]

class _Tensor(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Array:
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(self, *arguments: Any, **options: Any) -> npt.NDArray[Any]: ...

class QuadrilleError(RuntimeError):
    kernel: str | None
    file: str | None
    line: int | None

class KernelFault(QuadrilleError): ...
class KernelRefused(QuadrilleError): ...

@final
class Quadrupeds:
    MOTORS: ClassVar[int]
    OBSERVATIONS: ClassVar[int]
    def __new__(cls, envs: int) -> Quadrupeds: ...
    def reset(self, seed: int) -> None: ...
    def step(self, actions: _Tensor) -> None: ...
    @property
    def observations(self) -> Array: ...
    @property
    def rewards(self) -> Array: ...
    @property
    def terminated(self) -> Array: ...
    @property
    def truncated(self) -> Array: ...

@final
class Swing:
    def __new__(cls, states: _Tensor, torques: _Tensor) -> Swing: ...
    def result(self) -> Array: ...
    def backward(self, adjoint: _Tensor) -> tuple[Array, Array]: ...

def saxpy(a: float, x: _Tensor, y: _Tensor) -> None: ...
def full(count: int, value: float) -> Array: ...
