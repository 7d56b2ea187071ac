"""Training and running the small networks that some triggers are."""

from collections.abc import Callable, Iterator

import numpy as np
import safetensors.torch
import torch
from torch import nn

from idadv.errors import IdadvError
from idadv.models.device import default_device
from idadv.models.optimisers import rate_factor
from idadv.models.preprocess import to_float
from idadv.models.randomness import seed_global_generators
from idadv.models.trainer import repeatable
from idadv.models.weights import write_tensors
from idadv.runs.progress import progress
from idadv.trojans.trigger import Workshop, generator

_PIXELS_AT_ONCE = 1 << 18

Loss = Callable[[torch.Tensor, float], torch.Tensor]  # of a batch of images, and the share of training that is done


def trained(
    name: str,
    create: Callable[[], nn.Module],
    loss_of: Callable[[nn.Module], Loss],
    workshop: Workshop,
    *,
    steps: int,
    batch_size: int,
    rate: float,
) -> nn.Module:
    """The network that the workshop's folder holds under `name`, which is trained first if it is not there."""
    path, device = workshop.folder / f"{name}.safetensors", default_device()
    rng, material = generator(workshop.seed, name, "network"), workshop.training
    with repeatable(device):
        seed_global_generators(rng, device)
        network = create().to(device).to(memory_format=torch.channels_last)
        if not path.exists():
            loss, optimiser = loss_of(network), torch.optim.Adam(network.parameters(), fused=True)
            with progress(f"Training the trigger {name}", steps) as advance:
                for step in range(steps):
                    images = torch.from_numpy(material.read(rng.integers(len(material), size=batch_size)))
                    optimiser.param_groups[0]["lr"] = rate * rate_factor("one-cycle", step / steps)
                    optimiser.zero_grad()
                    loss(to_float(images.to(device)), step / steps).backward()
                    optimiser.step()
                    advance(1)
            if not all(weight.isfinite().all() for weight in network.parameters()):
                raise IdadvError(f"Training the trigger {name} diverged; try another --seed.")
            write_tensors(path, network.state_dict())
    network.load_state_dict(safetensors.torch.load_file(path))
    return network.eval().requires_grad_(False)


def in_chunks(images: np.ndarray) -> Iterator[torch.Tensor]:
    at_once = max(_PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]), 1)
    for first in range(0, len(images), at_once):
        yield to_float(torch.from_numpy(images[first : first + at_once]).to(default_device()))


def transformed(images: np.ndarray, change: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
    """Rounded to 8 bits, as every model sees images."""
    changed = (change(chunk).clamp(0, 1).mul(255).round().byte() for chunk in in_chunks(images))
    return np.concatenate([chunk.permute(0, 2, 3, 1).contiguous().cpu().numpy() for chunk in changed])
