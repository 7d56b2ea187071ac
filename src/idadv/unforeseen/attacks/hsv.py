import math

from kornia.color import hsv_to_rgb, rgb_to_hsv
from torch import Tensor

from idadv.config.schema import Positive
from idadv.unforeseen.attack import Attack, Ball, Batch, Corruption, Odd, Schedule
from idadv.unforeseen.imaging import blurred, clipped


class Hsv(Attack):
    """Smooth noise on hue, saturation and value. As published, hue is clipped and does not wrap."""

    imagenet = Schedule((0.01, 0.02, 0.03), 0.006, 20)
    cifar10 = Schedule(imagenet.epsilons, 0.003, 20)

    kernel_size: Odd = 3
    sigma: Positive = 3

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        ranges = batch.images.new_tensor([2 * math.pi, 1, 1]).view(3, 1, 1)  # kornia's hue is an angle

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            moved = clipped(rgb_to_hsv(images) / ranges + blurred(latent, self.kernel_size, self.sigma))
            rgb: Tensor = hsv_to_rgb(moved * ranges)
            return rgb

        return Corruption(batch.start(ball, 3, *batch.size), corrupt)
