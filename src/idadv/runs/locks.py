"""Locks that end with the process that holds them, however that ends, also where a file system has no `flock`."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from idadv.errors import Busy
from idadv.runs.progress import say

LEASE_SECONDS = 60.0  # all versions must agree on it
_RENEWALS_A_LEASE = 20
# How Lustre, NFS with no lock service, FUSE and Cray's DVS (the kernel's own ENOTSUPP) refuse `flock`.
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524}


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[Callable[[], None]]:
    """Wait for the lock or, given the message `busy`, raise that if a living process holds it.

    What is yielded raises if the lock has been lost, as a lease can be while its job is suspended.
    """
    try:
        lock = _acquire(path, wait=busy is None)
    except Timeout:
        raise Busy(busy) from None

    def require_held() -> None:
        if isinstance(lock, SoftFileLease) and lock.compromise:
            raise Busy(f"This job lost its lock {lock.lock_file}, perhaps to another job; type the same command again.")

    try:
        yield require_held
    finally:
        lock.release()


def _acquire(path: Path, wait: bool) -> BaseFileLock:
    # The library's own fallback is a file that only a process on the same machine can find to be abandoned.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return _lease(path.with_name(f"{path.name}.lease"), wait)
    return lock


def _lease(path: Path, wait: bool) -> SoftFileLease:
    """A file that its holder keeps touching. Only one clock judges its age, so machines need not agree on the time."""
    renewal = LEASE_SECONDS / _RENEWALS_A_LEASE
    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=renewal)
    seen, since, told = _stamp(path), time.monotonic(), False
    while True:
        try:
            lease.acquire(timeout=2 * renewal)
        except Timeout:
            if (stamp := _stamp(path)) != seen:
                if not wait and stamp is not None:  # a file that has just gone is no sign of life
                    raise
                seen, since = stamp, time.monotonic()
            elif time.monotonic() - since > 2 * LEASE_SECONDS:
                path.unlink(missing_ok=True)  # its job died before its name reached the file, so the library left it
            elif not told:
                say(f"The job that holds {path} seems to have died; waiting {LEASE_SECONDS:.0f} s to be sure.")
                told = True
        else:
            return lease


def _stamp(path: Path) -> int | None:
    try:
        with path.open("rb"):  # opening makes NFS ask its server, and not its cache
            return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
