"""Any network in timm's own list, at any image size."""

import re
from difflib import get_close_matches
from typing import Any

import timm
from torch import nn

from idadv.errors import IdadvError
from idadv.models.blueprint import Blueprint, Built, Size, count_outputs, rounded_up
from idadv.models.failures import explained


def is_timm_name(name: str) -> bool:
    """A listed name, with a listed tag if any. A prefix such as `hf-hub:` would make timm fetch a configuration."""
    if not re.fullmatch(r"\w+(\.[\w.-]+)?", name) or not timm.is_model(name):
        return False
    return "." not in name or name in timm.list_models(name.partition(".")[0], include_tags=True)


def nearest_names(name: str, others: list[str], *, pretrained: bool = False) -> str:
    valid = {*others, *(timm.list_pretrained() if pretrained or "." in name else timm.list_models())}
    return ", ".join(get_close_matches(name.lower()[:100], sorted(valid), n=3, cutoff=0))


def has_pretrained_weights(name: str) -> bool:
    settings = timm.models.get_pretrained_cfg(name)
    return bool(settings and settings.has_weights)


def build_timm(name: str, blueprint: Blueprint) -> Built:
    if blueprint.pretrained and not has_pretrained_weights(name):
        raise IdadvError(f"timm has no pretrained weights for {name}; pass --no-pretrained.")
    network, size = _at_a_size_that_fits(name, blueprint)
    if blueprint.pretrained:
        with explained(f"Cannot fetch the pretrained weights of {name}", "go online, or pass --no-pretrained"):
            network = _create(name, blueprint.n_classes, size, pretrained=True)
    return Built(network, size)


def _at_a_size_that_fits(name: str, blueprint: Blueprint) -> tuple[nn.Module, Size]:
    """The images' own size, else the next multiple of 32, else the size that the network was designed for."""
    for size in dict.fromkeys((blueprint.image_size, rounded_up(blueprint.image_size, 32))):
        try:
            return _tried(name, blueprint.n_classes, size)
        except Exception:  # each family refuses a size in its own way
            continue
    settings = timm.models.get_pretrained_cfg(name)
    with explained(f"timm's {name} cannot classify images", "choose another --arch"):
        return _tried(name, blueprint.n_classes, settings.input_size[1:] if settings else (224, 224))


def _tried(name: str, n_classes: int, size: Size) -> tuple[nn.Module, Size]:
    network = _create(name, n_classes, size)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", None)
    if isinstance(patch, tuple) and (whole := rounded_up(size, patch[0])) != size:
        # Pixels past the last whole patch would be dropped without a word.
        network, size = _create(name, n_classes, whole), whole
    count_outputs(network, size)
    return network, size


def _create(name: str, n_classes: int, size: Size, *, pretrained: bool = False) -> nn.Module:
    settings = timm.models.get_pretrained_cfg(name)
    options: dict[str, Any] = {}
    if settings and settings.fixed_input_size and size != tuple(settings.input_size[1:]):
        options["img_size"] = size[0] if size[0] == size[1] else size
    return timm.create_model(name, pretrained=pretrained, num_classes=n_classes, **options)
