"""Run the blocks of a job in this process, or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import Any, Protocol, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
Advance = Callable[[int], None]


class Work(Protocol[Result_co]):
    """A block's result depends on the block alone. For Ray it is pickled before it has loaded anything."""

    def __call__(self, block: range, advance: Advance, /) -> Result_co: ...


class Background:
    """A thread with one task at a time, so that memory is bounded and an error surfaces at the next."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._thread.shutdown()
        self._wait()

    def run(self, task: Callable[..., None], *arguments: object) -> None:
        self._wait()
        self._pending = self._thread.submit(task, *arguments)

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int) -> Iterator[Result]:
    """`map` on a pool of threads, which stay at most `ahead` items in front of the reader."""
    pool = ThreadPoolExecutor(threads)
    try:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """A thread makes the next item while the reader works on this one. No item may be None."""
    for item in map_ahead(lambda _: next(items, None), count(), threads=1, ahead=1):
        if item is None:
            return
        yield item


def blocks(items: range, size: int) -> Iterator[range]:
    return (range(first, min(first + size, items.stop)) for first in items[::size])


def run_blocks(
    work: Work[Result], todo: Iterable[range], keep: Callable[[range, Result], Any], advance: Advance, ray: str | None
) -> None:
    """Hand each result to `keep` as it comes, in any order. `advance` counts the blocks' items."""
    if ray is None:
        for block in todo:
            keep(block, work(block, advance))
        return
    from idadv.runs.cluster import run_on_ray

    with closing(run_on_ray(work, todo, ray)) as results:
        for block, result in results:
            keep(block, result)
            advance(len(block))
