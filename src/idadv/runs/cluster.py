"""Ray: one worker for each GPU or group of cores, with retries. Results come back to the process that writes."""

import logging
import os
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any
from unittest.mock import patch

from idadv.errors import IdadvError, TryAgain
from idadv.runs.allocator import reuse_freed_memory
from idadv.runs.progress import say

RETRIES = 5
MOST_CORES_A_WORKER = 4

_loaded: dict[str, Any] = {}  # in a worker: the job in hand, with the meshes and model that it has loaded


def run_on_ray(
    work: Callable[..., Any], todo: Iterable[range], address: str
) -> Generator[tuple[range, Any], None, None]:
    todo = iter(todo)
    with connected(address) as ray:
        needs, workers = _worker_shape(ray)
        say(f"Running on Ray with {workers} worker{'s' * (workers > 1)}.")
        # max_calls=0 keeps GPU workers alive between blocks, as Ray keeps the others.
        task = ray.remote(max_retries=RETRIES, max_calls=0, **needs)(_run_block)
        job, shared = uuid.uuid4().hex, [ray.put(work)]  # in a list, so that Ray does not unpickle it for each block
        running: dict[Any, range] = {}
        while True:
            room = max(2 * _worker_shape(ray)[1] - len(running), 0)  # a cluster may grow
            running |= {task.remote(job, shared, block): block for block in islice(todo, room)}
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                raise TryAgain(
                    f"Ray lost a block for good ({type(error).__name__}); mend the cluster and type the same command."
                ) from None
            yield running.pop(done), result


def _run_block(job: str, shared: list[Any], block: range) -> Any:
    import ray

    if job not in _loaded:
        reuse_freed_memory()
        _loaded.clear()
        _loaded[job] = ray.get(shared[0])
    return _loaded[job](block, lambda count: None)


def _worker_shape(ray: Any) -> tuple[dict[str, int], int]:
    resources = ray.cluster_resources()
    cores, cards = int(resources.get("CPU", 1)), int(resources.get("GPU", 0))
    largest_node = int(max(node["Resources"].get("CPU", 1) for node in ray.nodes()))
    each = max(min(MOST_CORES_A_WORKER, cores // (cards or 2), largest_node), 1)
    return {"num_cpus": each, "num_gpus": min(cards, 1)}, cards or cores // each


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A program that has connected to Ray already keeps its connection."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name: bind to loopback, on any system
    try:
        import ray
    except ImportError:
        raise IdadvError('--ray needs Ray; in idadv\'s folder, run: pip install ".[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == "local":
            # Ray reads that variable on import, which the program may have done before.
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
            # With the dashboard and usage reports both off, the API server has no job left but to ask cloud
            # metadata addresses where it runs. No public option leaves it out.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init("local", include_dashboard=False, **options)
        else:
            ray.init(address, **options)
    except (ConnectionError, ValueError) as error:
        raise TryAgain(
            f"No Ray cluster answers at {address} ({error}); check the address, or use --ray local."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()
