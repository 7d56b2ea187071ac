import torch
from torch import Tensor

from idadv.config.schema import Positive
from idadv.unforeseen.attack import Attack, Ball, Batch, Corruption, Odd, Schedule
from idadv.unforeseen.imaging import blend, blurred


class Blur(Attack):
    """A blurred copy shows through in places."""

    imagenet = Schedule((0.1, 0.3, 0.6), 0.03, 40)
    cifar10 = Schedule(imagenet.epsilons, 0.015, 20)

    kernel_size: Odd = 17
    kernel_sigma: Positive = 25
    interp_kernel_size: Odd = 9
    interp_kernel_sigma: Positive = 18

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        soft = blurred(batch.images, self.kernel_size, self.kernel_sigma)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            return blend(images, soft, blurred(latent, self.interp_kernel_size, self.interp_kernel_sigma))

        return Corruption(batch.start(ball, 1, *batch.size), corrupt, confine=torch.relu)
