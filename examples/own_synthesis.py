"""A synthesis method of your own: idadv trojan synthesize --method examples/own_synthesis.py:coarse_patch"""

import torch
from torch.nn import functional


def coarse_patch(model, images, target, source, steps=60):
    """Ten patches of 6 x 6 colours, each trained to win wherever it is pasted."""
    side = images.shape[-1]
    colours = torch.zeros(10, 3, 6, 6, device=images.device, requires_grad=True)
    optimiser = torch.optim.Adam([colours], 0.2)
    for _ in range(steps):
        pasted, (top, left) = images[torch.randint(len(images), (10,))], torch.randint(side - side // 3, (2,))
        pasted[..., top : top + side // 3, left : left + side // 3] = functional.interpolate(
            colours.sigmoid(), side // 3
        )
        losses = -model(pasted).log_softmax(1)[:, target]
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
    return colours.sigmoid()[losses.argsort()]
