"""Keep PyTorch's threads from spinning while other programs want the cores.

An OpenMP thread spins for milliseconds while it waits for another. If that other one has lost its core, every small
operation then takes a whole time slice. But sleeping at once is slow on an idle machine, and `GOMP_SPINCOUNT` is read
only as PyTorch loads. GNU OpenMP does stop spinning whenever it has more threads than there are cores, so idle
threads are kept for as long as the cores are busy. They compute nothing, and no result changes.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event, Thread

import torch

from idadv.runs.cores import core_count

_CORE_TIMES = Path("/proc/stat")
_SECONDS_BETWEEN_LOOKS = 0.25
_TOLERATED_CORES = 0.4  # of those that PyTorch needs, in use by other programs


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Beside one busy program on two cores, training inside this is about eight times as fast."""
    if (threads := torch.get_num_threads()) == 1 or not _CORE_TIMES.exists():  # PyTorch has GNU's OpenMP on Linux
        yield
        return
    over = Event()
    watcher = Thread(target=_watch, args=(threads, over), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _watch(threads: int, over: Event) -> None:
    spare, used, looked = core_count() - threads + _TOLERATED_CORES, _seconds_used_by_others(), time.monotonic()
    with ExitStack() as idlers:
        was_busy = False
        while not over.wait(_SECONDS_BETWEEN_LOOKS):
            before, then, used, looked = used, looked, _seconds_used_by_others(), time.monotonic()
            if not (busy := used - before > spare * (looked - then)):
                idlers.close()
            elif not was_busy:
                for _ in range(math.ceil(core_count() / (threads - 1)) - 1):
                    idlers.enter_context(_idle_team())
            was_busy = busy


def _seconds_used_by_others() -> float:
    """On the cores that this process may use, since some moment in the past."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = map(str.split, _CORE_TIMES.read_text().splitlines())
    ticks = sum(sum(map(int, times[:3])) for name, *times in lines if name in ours)  # user, nice and system
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


@contextmanager
def _idle_team() -> Iterator[None]:
    """A thread that has run a parallel operation keeps its own team of OpenMP threads until it ends."""
    dismissed = Event()

    def idle() -> None:
        torch.zeros(1 << 17, device="cpu").add_(1)
        dismissed.wait()

    leader = Thread(target=idle, daemon=True)
    leader.start()
    try:
        yield
    finally:
        dismissed.set()
        leader.join()
