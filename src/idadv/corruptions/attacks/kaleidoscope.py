import math

import torch
from kornia.color import hsv_to_rgb
from torch import Tensor

from idadv.corruptions.attack import Attack, Batch, Corruption, Few, Fraction, Odd, Schedule
from idadv.corruptions.ball import Ball


class Kaleidoscope(Attack):
    """Coloured discs, squares and triangles, with dark outlines."""

    imagenet = Schedule((0.05, 0.1, 0.15), 0.005, 90)
    cifar10 = Schedule(imagenet.epsilons, 0.005, 30, {"num_shapes": 5, "shape_size": 4, "transparency": 0.2})
    lengths = ("shape_size",)

    num_shapes: Few = 40
    shape_size: Few = 15
    edge_width: Odd = 5
    transparency: Fraction = 0.1
    min_value_saturation: Fraction = 0.7
    min_value_valence: Fraction = 0.8

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        count, (height, width) = self.num_shapes, batch.size
        shapes = self._shapes(batch)
        outlines = (_dilated(shapes, self.edge_width) & ~shapes).any(1, keepdim=True)
        shining_through = torch.where(shapes.any(1, keepdim=True), self.transparency, 1.0)
        stencils = shapes.flatten(2).to(batch.images)
        ranges = ((0, 2 * math.pi), (self.min_value_saturation, 1), (self.min_value_valence, 1))
        hsv = torch.stack([batch.uniform(count, 1, low=low, high=high) for low, high in ranges], 1)
        colours = hsv_to_rgb(hsv).squeeze(3)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            offsets, grey = latent.split([3 * count, height * width], 1)
            paint = ((colours + offsets.view(colours.shape)) @ stencils).view(images.shape)
            return torch.where(outlines, grey.view(outlines.shape).abs(), shining_through * images + paint)

        offsets = batch.uniform(3 * count, low=-ball.radius, high=ball.radius)
        return Corruption(torch.cat([offsets, batch.start(ball, height * width)], 1), corrupt)

    def _shapes(self, batch: Batch) -> Tensor:
        """(N, shapes, H, W) bool."""
        (height, width), half = batch.size, self.shape_size / 2
        inradius = math.floor(1.732 * self.shape_size) / (2 * math.sqrt(3))
        rows = torch.arange(height, device=batch.device)[:, None] + 0.5
        columns = torch.arange(width, device=batch.device) + 0.5

        def shape(kind: float, across: float, down: float, turn: float) -> Tensor:
            x, y, angle = columns - across * width, rows - down * height, 2 * math.pi * turn
            if kind < 1 / 3:
                return x * x + y * y <= half * half
            sides, reach = (4, half) if kind < 2 / 3 else (3, inradius)
            normals = (angle + 2 * math.pi * side / sides for side in range(sides))
            return torch.stack([x * math.cos(normal) + y * math.sin(normal) for normal in normals]).amax(0) <= reach

        drawn = batch.uniform(self.num_shapes, 4).tolist()
        return torch.stack([torch.stack([shape(*each) for each in image]) for image in drawn])


def _dilated(masks: Tensor, side: int) -> Tensor:
    for axis in (2, 3):
        grown, length = masks.clone(), masks.shape[axis]
        for shift in range(1, min(side // 2 + 1, length)):
            grown.narrow(axis, shift, length - shift).logical_or_(masks.narrow(axis, 0, length - shift))
            grown.narrow(axis, 0, length - shift).logical_or_(masks.narrow(axis, shift, length - shift))
        masks = grown
    return masks
