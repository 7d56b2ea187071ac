"""Train a classifier into a checkpoint, resuming wherever an earlier call was stopped."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from idadv.config import Config
from idadv.data.images import Images
from idadv.errors import IdadvError
from idadv.models.architectures import check_architecture, create_classifier, starts_pretrained, teacher_architecture
from idadv.models.batches import Batches, image_size
from idadv.models.checkpoint import RECORD_FILE, STATE_FILE, WEIGHTS_FILE, Checkpoint, read_checkpoint, write_record
from idadv.models.device import default_device, numerics
from idadv.models.epochs import run_epochs
from idadv.models.randomness import Stream, generator, seed_global_generators
from idadv.models.ranks import join_ranks
from idadv.models.timing import estimate_training_seconds, training_rate
from idadv.models.trainer import Trainer, repeatable
from idadv.models.training_state import TrainingState, read_state, restore_trainer
from idadv.models.user_code import names_user_code, source_digest
from idadv.models.weights import write_tensors
from idadv.runs.files import file_digest, value_digest
from idadv.runs.progress import say

__all__ = ["estimate_training_seconds", "train_classifier", "training_rate"]


def train_classifier(
    arch: str,
    images: Images,
    config: Config,
    folder: Path,
    *,
    seed: int,
    pretrained: bool | None,
    provenance: dict[str, Any],
    teacher: Checkpoint | None = None,
    teacher_arch: str | None = None,
    save_seconds: float = 120,
) -> Checkpoint:
    """Train, resume, or return what `folder` already holds. Work made from other inputs is refused.

    `pretrained=None` does as published. The caller keeps other writers out of `folder`.
    """
    check_architecture(arch)
    if (teacher is None) != (teacher_architecture(arch) is None):
        raise IdadvError(f"{arch} {'learns from no' if teacher else 'needs a'} --teacher; only deit-distilled has one.")
    pretrained = starts_pretrained(arch, config.train.model_size, pretrained)
    device = default_device()
    ranks = join_ranks(device)
    size = image_size(images)
    described = {
        "architecture": [arch, pretrained, source_digest(arch) if names_user_code(arch) else None],
        "configuration": config.model_dump(mode="json"),
        "seed": seed,
        "provenance": provenance,
        "set of images": [list(images.classes), size, _labels_digest(images)],
    }
    described |= {"teacher": teacher.digest} if teacher else {}
    inputs = {name: value_digest(value) for name, value in described.items()}
    state_path = folder / STATE_FILE

    if (folder / RECORD_FILE).exists():
        checkpoint = read_checkpoint(folder)
        _refuse_other_inputs(f"{folder} holds a model trained", checkpoint.inputs, inputs)
        if ranks.writes:
            state_path.unlink(missing_ok=True)
        return checkpoint

    fresh = TrainingState(inputs | {"number of processes": str(ranks.count)}, numerics(device))
    state = read_state(state_path) if state_path.exists() else fresh
    _refuse_other_inputs(f"{folder} holds unfinished training", state.inputs, fresh.inputs)
    if state.numerics != fresh.numerics:
        say(f"Training began with {state.numerics} and goes on with {fresh.numerics}, so rounding will differ.")

    with repeatable(device):
        seed_global_generators(generator(seed, Stream.WEIGHTS), device)
        download = pretrained and (state is fresh or names_user_code(arch))
        classifier = create_classifier(arch, images.classes, size, config.train.model_size, pretrained=download)
        taught_by = teacher.load(device, teacher_arch) if teacher else None
        trainer = Trainer(classifier, config.train, device, seed, ranks, taught_by)
        if state is not fresh:
            restore_trainer(state_path, state, trainer)
        ranks.wait_for_all()  # so that none reads a later state than the others
        batches = Batches(images, trainer.batch_size, config.augment, seed, ranks)
        run_epochs(trainer, batches, state, state_path, save_seconds)

    if ranks.writes:
        write_tensors(folder / WEIGHTS_FILE, classifier.network.state_dict())
        write_record(
            Checkpoint(
                folder=folder,
                architecture=arch,
                pretrained=pretrained,
                classes=classifier.classes,
                preprocessing=classifier.preprocess.spec,
                config=config,
                seed=seed,
                history=state.history,
                provenance=provenance,
                numerics=fresh.numerics | {"processes": ranks.count},
                inputs=inputs,
                weights_bytes=(folder / WEIGHTS_FILE).stat().st_size,
                weights_sha256=file_digest(folder / WEIGHTS_FILE),
            )
        )
        state_path.unlink(missing_ok=True)
    ranks.wait_for_all()
    return read_checkpoint(folder, hash_weights=False)


def _refuse_other_inputs(holding: str, found: dict[str, str], wanted: dict[str, str]) -> None:
    if changed := [name for name in wanted if found.get(name) != wanted[name]]:
        raise IdadvError(
            f"{holding} with another {' and '.join(changed)}; choose another --out, or pass --force to replace it."
        )


def _labels_digest(images: Images) -> str:
    return hashlib.sha256(np.ascontiguousarray(images.labels, np.int64).data).hexdigest()
