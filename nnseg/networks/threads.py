"""Running numba kernels on torch's tensors, and on its threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

# Numba's fallback thread pool, which macOS gets, aborts the process when two threads enter it.
_one_caller: Final = threading.Lock()


@contextmanager
def torch_threads() -> Iterator[int]:
    """Give parallel kernels as many threads as torch has, and yield their number."""
    with _one_caller:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # Starting numba's pool resets the OpenMP count that the two share.
            torch.set_num_threads(threads)
        yield threads


def as_numbers(tensor: Tensor) -> NDArray:
    """Return a view for numba, which knows bfloat16 only as uint16."""
    return (tensor.detach().view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()).numpy()
