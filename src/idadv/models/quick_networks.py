"""The small members of each family, sized to train in minutes on two cores."""

from typing import Any

import torch
from timm.layers.pos_embed_sincos import build_sincos2d_pos_embed
from timm.models.deit import VisionTransformerDistilled
from timm.models.resnet import BasicBlock, ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from idadv.models.blueprint import Blueprint, Built, rounded_up

VIT_PATCHES_A_SIDE = 8
VIT_WIDTH = 64


def quick_resnet18(blueprint: Blueprint) -> Built:
    """ResNet-18 at a quarter of its width, with a 5 x 5 stem."""
    # Only timm's deep stem can be narrow, so ask for that, then replace its convolutions.
    network = ResNet(
        BasicBlock,  # type: ignore[arg-type]
        (2, 2, 2, 2),
        blueprint.n_classes,
        channels=(16, 32, 64, 128),
        stem_type="deep",
        stem_width=8,
    )
    stem = nn.Conv2d(3, 16, kernel_size=5, stride=2, padding=2, bias=False)
    nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
    network.add_module("conv1", stem)
    return Built(network, blueprint.image_size)


def quick_vit(blueprint: Blueprint) -> Built:
    return _quick_transformer(VisionTransformer, blueprint, class_token=False, global_pool="avg")


def quick_deit(blueprint: Blueprint, *, distilled: bool = False) -> Built:
    """With DeiT's class token and stochastic depth. Its heavy augmentation needs far more epochs, and is left out."""
    kind = VisionTransformerDistilled if distilled else VisionTransformer
    return _quick_transformer(kind, blueprint, drop_path_rate=0.1)


def _quick_transformer(kind: type[VisionTransformer], blueprint: Blueprint, **options: Any) -> Built:
    """Four blocks of width 64 on 8 x 8 patches, whatever the image's size."""
    patch = max(1, round(max(blueprint.image_size) / VIT_PATCHES_A_SIDE))
    size = rounded_up(blueprint.image_size, patch)
    options |= {"embed_dim": VIT_WIDTH, "depth": 4, "num_heads": 2, "mlp_ratio": 2, "weight_init": "jax"}
    network = kind(size, patch, num_classes=blueprint.n_classes, **options)
    for name, weight in network.named_parameters():
        if name in ("head.weight", "head_dist.weight"):
            nn.init.normal_(weight, std=0.02)  # a zero head would hide every other layer
    # A few epochs are too few to learn from nothing where each patch lies.
    positions = build_sincos2d_pos_embed([size[0] // patch, size[1] // patch], VIT_WIDTH, temperature=100)
    network.pos_embed = nn.Parameter(torch.cat([torch.zeros(network.num_prefix_tokens, VIT_WIDTH), positions])[None])
    return Built(network, size)
