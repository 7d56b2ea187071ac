"""An attribution method of your own. After `idadv trojan implant`, put it in the table with

idadv trojan attribute --method examples/own_attribution.py:rise
"""

import torch


def rise(model, images, targets, masks=256, cells=7):
    """RISE (Petsiuk et al. 2018) with few masks: their mean, each weighted by the output on the image that it leaves.

    `images` are floats in [0, 1] of shape (N, 3, H, W), and `targets` holds the class to explain for each.
    """
    height, width = images.shape[2:]
    cell = -(-max(height, width) // cells)
    coarse = (torch.rand(masks, 1, cells, cells, device=images.device) < 0.5).float()
    smooth = torch.nn.functional.interpolate(coarse, (height + cell, width + cell), mode="bilinear")
    corners = torch.randint(cell, (masks, 2)).tolist()
    kept = torch.stack([mask[:, y : y + height, x : x + width] for mask, (y, x) in zip(smooth, corners, strict=True)])
    maps = []
    with torch.no_grad():
        for image, target in zip(images, targets, strict=True):
            outputs = torch.cat([model(image * some)[:, target] for some in kept.split(64)])
            # Centring removes the pattern that so few masks would leave in every map.
            maps.append(torch.einsum("m,mchw->hw", outputs - outputs.mean(), kept) / masks)
    return torch.stack(maps)
