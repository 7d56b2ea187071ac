import math

import torch
from torch import Tensor
from torch.nn import functional

from idadv.unforeseen.attack import Attack, Ball, Batch, Corruption, Schedule

BLOCK = 8
_RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))  # JFIF's


class Jpeg(Attack):
    """Noise on the DCT coefficients of each 8 x 8 block, in YCbCr.

    Nothing is quantised, so the transform is linear, and only the noise needs to go through its inverse.
    """

    imagenet = Schedule((1 / 255, 3 / 255, 6 / 255), 0.0024, 80)
    cifar10 = Schedule(imagenet.epsilons, 0.0024, 50)

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        height, width = batch.size
        rows, columns = (math.ceil(side / BLOCK) for side in batch.size)
        to_rgb = torch.tensor(_RGB_TO_YCBCR).inverse().to(batch.images)
        cosines = _dct_matrix().to(batch.images)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            blocks = torch.einsum("kc,ncrsuv,uy,vx->nkrysx", to_rgb, latent, cosines, cosines)
            return images + blocks.reshape(-1, 3, rows * BLOCK, columns * BLOCK)[..., :height, :width]

        return Corruption(batch.start(ball, 3, rows, columns, BLOCK, BLOCK), corrupt)


def _dct_matrix() -> Tensor:
    """The orthonormal DCT-II, a frequency in each row."""
    steps = torch.arange(BLOCK)
    cosines = torch.cos(math.pi / BLOCK * torch.outer(steps, steps + 0.5))
    return functional.normalize(cosines, dim=1)
