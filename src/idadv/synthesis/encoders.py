"""The image encoders that answer the multiple choice: CLIP as published, or DINOv2 in its place."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from idadv.errors import IdadvError
from idadv.models.clip import EXAMPLE as CLIP
from idadv.models.clip import names_clip, open_clip_model
from idadv.models.device import default_device, true_float32
from idadv.models.huggingface import loading_from_hub, measured_input, whole_network
from idadv.models.preprocess import Preprocess, to_float
from idadv.models.weights import tensors_digest
from idadv.runs.files import value_digest
from idadv.runs.progress import say
from idadv.runs.store import cached_array

DINO = "facebook/dinov2-small"
SMALL_SIDE = 168  # DINOv2 takes any multiple of 14. This costs half of 224, and at 112 it misses true triggers
PROMPT = "a photo of a {}."
NOT_INSTALLED = 'judging needs open_clip or transformers; run: pip install "idadv[clip,huggingface]"'


@dataclass(frozen=True)
class Encoder:
    name: str
    digest: str
    preprocess: Preprocess
    network: Callable[[Tensor], Tensor]
    words: Callable[[Sequence[str]], np.ndarray] | None  # unit vectors, if it reads

    def pictures(self, pictures: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Unit vectors for a few uint8 pictures of any sizes. They are cached, so judging again costs little."""
        content = [(each.shape, hashlib.sha256(each.tobytes()).hexdigest()) for each in pictures]
        return cached_array(f"embeddings/{value_digest([self.digest, content])[:32]}", lambda: self._embed(pictures))

    def _embed(self, pictures: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        device = self.preprocess.mean.device
        with torch.no_grad(), true_float32(device):
            inputs = torch.cat(
                [self.preprocess(to_float(torch.tensor(each[None], device=device))) for each in pictures]
            )
            return functional.normalize(self.network(inputs).flatten(1)).cpu().numpy()


def is_installed() -> bool:
    return bool(find_spec("open_clip") or find_spec("transformers"))


def load_encoder(name: str | None, *, small: bool) -> Encoder:
    """Unnamed, it is CLIP or, announced, DINOv2 where that cannot be had. `small` suits images of up to 168 pixels."""
    if name is not None:
        return _clip(name) if names_clip(name) else _dino(name, small)
    if not is_installed():
        raise IdadvError(f"No encoder is installed, and {NOT_INSTALLED}.")
    try:
        return _clip(CLIP)
    except IdadvError as error:
        say(f"{error} Judging with {DINO} in CLIP's place.")
        return _dino(DINO, small)


def _clip(name: str) -> Encoder:
    model, tokenizer, spec = open_clip_model(name, device := default_device())

    @torch.no_grad()
    def words(phrases: Sequence[str]) -> np.ndarray:
        tokens = tokenizer([PROMPT.format(phrase) for phrase in phrases]).to(device)
        return np.asarray(model.encode_text(tokens, normalize=True).cpu())

    digest = value_digest([tensors_digest(model.state_dict()), spec.model_dump(), name])
    return Encoder(name, digest, Preprocess(spec).to(device), model.encode_image, words)


def _dino(name: str, small: bool) -> Encoder:
    """Any of Hugging Face's image encoders that has a pooled output."""
    device = default_device()
    with loading_from_hub(name, "an image encoder (or CLIP, named like clip:ViT-B-32/openai),") as transformers:
        model = whole_network(transformers.AutoModel, name, f"an encoder such as {DINO}")
        spec = measured_input(transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False))
        if small and model.config.model_type == "dinov2":
            spec = spec.model_copy(update={"size": (SMALL_SIDE, SMALL_SIDE)})
        model = model.float().to(device).eval()
        digest = value_digest([tensors_digest(model.state_dict()), spec.model_dump()])
        encoder = Encoder(
            name, digest, Preprocess(spec).to(device), lambda x: model(pixel_values=x).pooler_output, None
        )
        encoder.pictures([np.zeros((8, 8, 3), np.uint8)])  # a model of another kind fails here, with the remedy
    return encoder
