"""Go on training a classifier that exists."""

from pathlib import Path
from typing import Any

from idadv.config.schema import Augmentation, Training
from idadv.data.images import Images
from idadv.models.batches import Batches
from idadv.models.classifier import Classifier
from idadv.models.device import numerics
from idadv.models.ranks import Ranks
from idadv.models.trainer import Trainer, repeatable
from idadv.models.training import TrainingState, read_state, restore_trainer, run_epochs


def fine_tune(
    classifier: Classifier,
    images: Images,
    settings: Training,
    augment: Augmentation,
    seed: int,
    state_path: Path,
    *,
    save_seconds: float = 120,
) -> list[dict[str, Any]]:
    """Train `classifier` in place, in this process alone, and give each epoch's loss and accuracy.

    It resumes from `state_path`, which must belong to these very inputs; the caller deletes it once the weights
    are stored. Parameters that need no gradient stay as they are.
    """
    device, ranks = classifier.device, Ranks()
    with repeatable(device):
        trainer = Trainer(classifier, settings, device, seed, ranks)
        trainer.hold_frozen_layers()
        state = TrainingState({}, numerics(device))
        if state_path.exists():
            state = read_state(state_path)
            restore_trainer(state_path, state, trainer)
        run_epochs(trainer, Batches(images, trainer.batch_size, augment, seed, ranks), state, state_path, save_seconds)
    classifier.eval().zero_grad()
    return state.history
