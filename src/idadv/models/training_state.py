"""Unfinished training, in one file that is whole or absent."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.models.trainer import Trainer
from idadv.models.weights import tensors_digest, write_tensors

START_AGAIN = "delete the unfinished training to start again"


@dataclass
class TrainingState:
    inputs: dict[str, str]  # a digest of each thing that decides the weights
    numerics: dict[str, Any]
    step: int = 0
    epoch_totals: list[float] = field(default_factory=lambda: [0.0, 0.0])  # summed loss, and right answers
    history: list[dict[str, Any]] = field(default_factory=list)
    scaler: dict[str, Any] = field(default_factory=dict)


def write_state(path: Path, state: TrainingState, trainer: Trainer) -> None:
    network = trainer.classifier.network
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for name, parameter in network.named_parameters():
        tensors |= {f"{slot}/{name}": tensor for slot, tensor in trainer.optimiser.state.get(parameter, {}).items()}
    state.scaler = trainer.scaler.state_dict()
    write_tensors(path, tensors, {"state": json.dumps(asdict(state)), "sha256": tensors_digest(tensors)})


def read_state(path: Path) -> TrainingState:
    with explained(f"{path} is damaged", START_AGAIN), safe_open(path, "pt") as file:
        return TrainingState(**json.loads(file.metadata()["state"]))


def restore_trainer(path: Path, state: TrainingState, trainer: Trainer) -> None:
    network = trainer.classifier.network
    parameters = dict(network.named_parameters())
    with explained(f"{path} does not fit this architecture", START_AGAIN), safe_open(path, "pt") as file:
        tensors = load_file(path)
        if tensors_digest(tensors) != file.metadata()["sha256"]:
            raise IdadvError(f"{path} is damaged; {START_AGAIN}.")
        weights = {}
        for key, tensor in tensors.items():
            slot, _, name = key.partition("/")
            if slot == "network":
                weights[name] = tensor
            else:
                # Fused optimisers assume, and do not check, that a moment is laid out like its parameter.
                like = tensor if slot == "step" else parameters[name]
                restored = torch.empty_like(like, device=trainer.device).copy_(tensor)
                trainer.optimiser.state[parameters[name]][slot] = restored
        network.load_state_dict(weights)
    if state.scaler:
        trainer.scaler.load_state_dict(state.scaler)
