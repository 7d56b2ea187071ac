"""An attack of your own: idadv unforeseen --attack examples/own_attack.py:tint"""

from torch.nn import functional


def tint(latent, images):
    """A smooth cast of colour."""
    return images * (1 + functional.interpolate(latent, images.shape[2:], mode="bilinear"))


tint.latent_shape = (3, 4, 4)
tint.epsilons = (0.1, 0.2, 0.4)
tint.num_steps = 20
