"""The processes that train one model together under `torchrun`."""

import atexit
from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def wait_for_all(self) -> None:
        if self.count > 1:
            dist.barrier()

    def summed(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor


def join_ranks(device: torch.device) -> Ranks:
    """Use the caller's process group, or start torchrun's and keep it until exit."""
    if not dist.is_available() or not (dist.is_initialized() or dist.is_torchelastic_launched()):
        return Ranks()
    if not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return Ranks(dist.get_rank(), dist.get_world_size())


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
