"""Words for SNAFUE's patches, from a pretrained captioner such as BLIP, or from an image classifier's labels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image

from idadv.errors import IdadvError
from idadv.models.classifier import Classifier
from idadv.models.device import default_device
from idadv.models.huggingface import load_huggingface, loading_from_hub

MAX_TOKENS, THEME_WORDS = 20, 3

Captioner = Callable[[np.ndarray], list[str]]


def load_captioner(name: str) -> tuple[Captioner, str]:
    """Also what it gives: `captions`, or a classifier's `labels`."""
    device = default_device()
    with loading_from_hub(name, "a captioner or an image classifier") as transformers:
        architectures = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).architectures or ()
        if any(each.endswith("ForImageClassification") for each in architectures):
            return _labeller(name, device), "labels"
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
        model = model.float().to(device).eval()

        def captions(patches: np.ndarray) -> list[str]:
            pixels = processor.image_processor([Image.fromarray(each) for each in patches], return_tensors="pt")
            tokens = model.generate(**pixels.to(device), max_new_tokens=MAX_TOKENS, do_sample=False)
            return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

        captions(np.zeros((1, 8, 8, 3), np.uint8))  # one that needs a prompt fails here, and not after the search
    return captions, "captions"


def theme(captions: Sequence[str]) -> list[str]:
    """The words that most captions share. It stands in for the published step, which asks ChatGPT."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    said = (word for caption in captions for word in dict.fromkeys(re.findall(r"[^\W\d]+", caption.lower())))
    counts = Counter(word for word in said if word not in ENGLISH_STOP_WORDS)
    return [word for word, count in counts.most_common(THEME_WORDS) if count > 1]


def _labeller(name: str, device: torch.device) -> Captioner:
    network, spec, labels = load_huggingface(name)
    if labels is None:
        raise IdadvError(f"{name} has no names for its classes; give --captioner a model that has.")
    classifier = Classifier(network, labels, spec).to(device).eval()
    return lambda patches: [labels[best].split(",")[0] for best in classifier.logits(patches).argmax(1)]
