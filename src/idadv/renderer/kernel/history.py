"""Dr.Jit's record of what it ran."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import drjit as dr


class Operation(NamedTuple):
    is_launch: bool  # of a compiled kernel; the others are copies, fills, sums and the like
    lanes: int
    seconds: float


@contextmanager
def recording_on_one_thread() -> Iterator[None]:
    """With no pool of threads, a CPU's time is either in an operation or the host's."""
    threads = dr.thread_count()
    dr.set_thread_count(1)
    try:
        with dr.scoped_set_flag(dr.JitFlag.KernelHistory, True):
            yield
    finally:
        dr.set_thread_count(threads)


def take_operations() -> list[Operation]:
    """Those recorded since the last call."""
    return [
        Operation(each["type"] == dr.KernelType.JIT, each["size"], each["execution_time"] / 1000)
        for each in dr.kernel_history()
    ]
