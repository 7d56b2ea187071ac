"""How many cores this process may use."""

import os


def thread_count() -> int:
    """The cores that this process may use. Ray, torchrun and many clusters say so in `OMP_NUM_THREADS`."""
    return _count_in("OMP_NUM_THREADS") or core_count()


def core_count() -> int:
    """Not every Slurm cluster binds a job to the cores that it granted, so its word counts beside the system's."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(bound, _count_in("SLURM_CPUS_PER_TASK") or bound, _count_in("SLURM_CPUS_ON_NODE") or bound)


def _count_in(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) or None if text.isdecimal() else None
