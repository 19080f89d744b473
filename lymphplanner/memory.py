"""Recognise an allocation failure in each form that the libraries report it."""

import errno
import re

from lymphplanner.errors import LymphPlannerError

_ALLOCATION_FAILURE = re.compile(
    "failed to allocate memory"  # ITK, and ONNX Runtime's arena
    "|bad[_ ]alloc"  # C++ in any library: std::bad_alloc, or MSVC's "bad allocation"
    "|can't allocate memory|DefaultCPUAllocator: not enough memory"  # torch on the CPU
    "|out of memory|CU[A-Z]+_STATUS_ALLOC_FAILED"  # CUDA
    "|can't start new thread|failed to map segment"  # No address space for a stack or a library
    "|pthread_create failed",
    re.IGNORECASE,
)


class OutOfMemoryError(LymphPlannerError):
    """A job needs more memory than is available."""

    def __init__(
        self,
        cause: str = "There is not enough memory for this job.",
        *,
        advice: str = "Close other programs and try again, or use a computer with more memory.",
    ) -> None:
        super().__init__(cause, advice=advice)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error`, or an exception in its cause chain, is an allocation failure."""
    visited: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in visited:
        visited.add(id(link))
        if isinstance(link, MemoryError | OutOfMemoryError):
            return True
        if isinstance(link, OSError):
            if link.errno == errno.ENOMEM:
                return True
        elif not isinstance(link, LymphPlannerError) and _ALLOCATION_FAILURE.search(str(link)):
            return True
        link = link.__cause__ or link.__context__
    return False


def convert_memory_error[E: BaseException](error: E) -> E | OutOfMemoryError:
    """Return an `OutOfMemoryError` if an allocation failure caused `error`, and else `error`."""
    if isinstance(error, OutOfMemoryError) or not is_out_of_memory(error):
        return error
    return OutOfMemoryError()


def raise_if_out_of_memory(error: BaseException) -> None:
    """Raise `OutOfMemoryError` from a handler that would otherwise treat `error` as bad input."""
    if is_out_of_memory(error):
        raise OutOfMemoryError from error
