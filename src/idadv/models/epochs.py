"""The loop over steps, which saves its state as it goes."""

import math
import time
from pathlib import Path

import torch

from idadv.errors import IdadvError
from idadv.models.batches import Batches
from idadv.models.trainer import Trainer
from idadv.models.training_state import TrainingState, write_state
from idadv.runs.progress import progress, say

STEPS_BETWEEN_LOSS_CHECKS = {"cpu": 16, "cuda": 256}  # reading the loss waits for a card


def run_epochs(trainer: Trainer, batches: Batches, state: TrainingState, path: Path, save_seconds: float) -> None:
    epochs, n_images = trainer.settings.epochs, len(batches.images)
    steps = range(state.step, epochs * batches.steps_an_epoch)
    if state.step:
        say(f"Resuming training at step {state.step:,} of {steps.stop:,}.")
    totals = torch.tensor(state.epoch_totals, dtype=torch.float64, device=trainer.device)
    trainer.capture(batches.images)
    saved_at = time.monotonic()
    with progress("Training", epochs * n_images, batches.images_before(state.step)) as advance:
        for step, batch in zip(steps, batches.loader(steps, trainer.device), strict=True):
            totals += trainer.step(batch, step, steps.stop)
            state.step = step + 1
            epoch_ends = state.step % batches.steps_an_epoch == 0
            saves = trainer.ranks.writes and (epoch_ends or time.monotonic() - saved_at >= save_seconds)
            if saves or epoch_ends or step % STEPS_BETWEEN_LOSS_CHECKS[trainer.device.type] == 0:
                _refuse_divergence(trainer, totals, state.step, check_weights=saves)
            if epoch_ends:
                loss, accuracy = (totals / n_images).tolist()
                state.history.append({"epoch": len(state.history) + 1, "loss": loss, "accuracy": accuracy})
                say(f"Epoch {len(state.history)}/{epochs}: loss {loss:.3f}, training accuracy {accuracy:.3f}")
                totals.zero_()
            if saves:
                state.epoch_totals = totals.tolist()
                write_state(path, state, trainer)
                saved_at = time.monotonic()
            advance(batches.images_before(step + 1) - batches.images_before(step))


def _refuse_divergence(trainer: Trainer, totals: torch.Tensor, step: int, *, check_weights: bool) -> None:
    weights = trainer.classifier.parameters() if check_weights else ()
    if not (math.isfinite(totals[0]) and all(weight.isfinite().all() for weight in weights)):
        raise IdadvError(
            f"Training diverged: the loss or the weights are NaN or infinite by step {step:,}; "
            f"lower train.{trainer.rate_key} in a --config file."
        )
