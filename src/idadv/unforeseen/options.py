"""The options of a run that can be checked without opening its model or its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, require_choice, require_count, require_seed
from idadv.runs.shards import Shard
from idadv.unforeseen.compat.devices import named_device
from idadv.unforeseen.compat.log import check_log
from idadv.unforeseen.saved import SAVES

ORIGINAL_BATCH_SIZE = 10
ORIGINAL_LOG = "./log.txt"


@dataclass(frozen=True)
class Options:
    """With the original's defaults filled in, where its flags are used."""

    n: int | None
    batch_size: int | None
    log: PathLike | None
    saves: list[str]
    device: torch.device
    shard: Shard


def checked_options(
    *,
    model: object = None,
    arch: str | None = None,
    architecture: str | None = None,
    weights: PathLike | None = None,
    dataset: str | None = None,
    n: int | None = None,
    n_others: int | None = None,
    eval_batch_size: int | None = None,
    num_batches: int = -1,
    log: PathLike | None = None,
    save: Sequence[str] | str = (),
    device: str | None = None,
    seed: int = 0,
    shard: str | None = None,
    **others: object,
) -> Options:
    """Of arguments for `measure_unforeseen`."""
    require_seed(seed)
    counts = {"--n": n, "--n-others": n_others, "--eval-batch-size": eval_batch_size}
    for flag, count in (counts | {"--num-batches": None if num_batches == -1 else num_batches}).items():
        if count is not None:
            require_count(flag, count)
    if architecture and (model is not None or arch):
        raise IdadvError(
            "--architecture and --weights are the original's way to name a model; drop --model and --arch."
        )
    if weights and not architecture:
        raise IdadvError("--weights needs --architecture; give both, or --model alone.")
    if architecture or dataset:
        eval_batch_size, log = eval_batch_size or ORIGINAL_BATCH_SIZE, log or ORIGINAL_LOG
    if num_batches > 0:
        if n is not None:
            raise IdadvError("--n and --num-batches both say how many images to use; drop one.")
        eval_batch_size = eval_batch_size or ORIGINAL_BATCH_SIZE
        n = num_batches * eval_batch_size
    if log:
        check_log(Path(log).expanduser())
    return Options(n, eval_batch_size, log or None, _saves(save), named_device(device), Shard.parse(shard))


def _saves(given: Sequence[str] | str) -> list[str]:
    listed = given if isinstance(given, str) else ",".join(given)
    names = {name.strip().lower().replace("-", "_") for name in listed.split(",")}
    return [require_choice("--save", name, SAVES) for name in sorted(names - {"", "none"})]
