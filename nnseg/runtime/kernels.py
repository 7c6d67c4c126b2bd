"""Loops that numba compiles, but only for a job that is large enough to repay it.

Loading numba takes half a second, and compiling takes several after each install. A job of a few small cases is done
sooner by the interpreter, which runs the same source on memoryviews. So a kernel and its helpers keep to what those
offer: single elements, slices of the first axis, `len` and `shape`. Their callers allocate every array, which also
halves the time to compile.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final, Generic, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable)

_FEW_CASES: Final = 3

_lock: Final = threading.Lock()
_unregistered: Final[list[Callable]] = []
_left_ns = 8e8  # For the whole process: one that runs many small jobs is better off with compiled kernels.
_is_job_small = False
_is_numba_loaded = False


def expect_cases(count: int) -> None:
    """Announce a job. A few cases may start in the interpreter; without this call, every kernel is compiled."""
    global _is_job_small
    _is_job_small = count <= _FEW_CASES


def spares_numba(cost_ns: Callable[[], float]) -> bool:
    """Return whether to do without numba a piece of work that then takes about this long, and if so count it."""
    global _left_ns
    with _lock:
        if _is_numba_loaded or not _is_job_small or _left_ns <= 0:
            return False
        _left_ns -= cost_ns()
        return _left_ns > 0


def unsigned(index: int) -> int:
    """Mark an index as not negative, which spares compiled code a test and lets its loop run on vector units."""
    return index


def helper(function: Function) -> Function:
    """Let kernels call this function. A kernel's cache is renewed only when the kernel's own file changes."""
    _unregistered.append(function)
    return function


@dataclass(slots=True)
class Kernel(Generic[Arguments, Result]):
    loop: Callable[Arguments, Result]
    cost_ns: Callable[..., float] | None
    options: dict[str, Any]
    _compiled: Callable[Arguments, Result] | None = field(default=None, init=False)

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        cost_ns = self.cost_ns
        if cost_ns and spares_numba(lambda: cost_ns(*arguments)):
            return self.loop(*map(_plain, arguments), **keywords)
        with _lock:
            self._compiled = self._compiled or _compile(self.loop, self.options)
        return self._compiled(*arguments, **keywords)


def kernel(
    cost_ns: Callable[..., float] | None = None, **options: Any
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    """`cost_ns` takes the loop's arguments and estimates the interpreter's time. Without it the loop is compiled."""
    return lambda loop: Kernel(loop, cost_ns, options)


def _plain(value: Any) -> Any:
    """The elements of a memoryview are Python's numbers, which are faster than NumPy's and do not wrap around."""
    if isinstance(value, np.ndarray):
        return value.view(value.dtype.str).data  # A memoryview refuses a byte order that is spelled out.
    return value.item() if isinstance(value, np.generic) else value


def _compile(loop: Callable, options: dict[str, Any]) -> Callable:
    global _is_numba_loaded
    import numba
    from numba.extending import overload, register_jitable

    if not _is_numba_loaded:
        overload(unsigned, inline="never")(lambda index: lambda index: np.uint64(index))
        _is_numba_loaded = True
    while _unregistered:
        register_jitable(no_cfunc_wrapper=True)(_unregistered.pop())
    # Without numba's runtime, which would count references to the arrays at each call of a helper.
    return numba.njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True, **options)(loop)  # type: ignore[call-overload]
