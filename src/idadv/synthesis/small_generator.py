"""The built-in stand-in for BigGAN: a small class-conditional VAE-GAN (Larsen et al. 2016), trained on a corpus.

In minutes on a CPU a GAN alone learns little. Reconstruction gives every class its shapes, and the discriminator
sharpens them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from idadv.models.optimisers import rate_factor
from idadv.models.preprocess import to_float
from idadv.runs.progress import progress
from idadv.synthesis.corpus import Corpus

NOISE_SIZE, EMBEDDING, BATCH = 12, 48, 32
RATE, CRITIC_RATE = 4e-3, 5e-4
DIVERGENCE, ADVERSARY, ADVERSARY_FROM = 1e-3, 0.006, 0.6
_SMALLEST = 4


class Critic(nn.Module):
    """From pictures to `outputs` numbers."""

    def __init__(self, side: int, width: int, outputs: int) -> None:
        super().__init__()
        widths = [3, *(min(width << level, 8 * width) for level in range(_doublings(side)))]
        layers = [(nn.Conv2d(given, made, 4, 2, 1), nn.LeakyReLU(0.1)) for given, made in pairwise(widths)]
        self.layers = nn.Sequential(*sum(layers, ()), nn.Flatten(), nn.Linear(widths[-1] * _SMALLEST**2, outputs))

    def forward(self, pictures: Tensor) -> Tensor:
        scores: Tensor = self.layers((4 * pictures - 2).contiguous(memory_format=torch.channels_last))
        return scores


class SmallGenerator(nn.Module):
    noise_size, layer = NOISE_SIZE, "body.0"  # of 8 x 8 places

    def __init__(self, classes: Sequence[str], side: int) -> None:
        super().__init__()
        self.classes, widths = classes, [min(12 << level, 96) for level in range(_doublings(side), -1, -1)]
        self.embedding = nn.Parameter(torch.randn(len(classes), EMBEDDING))
        self.stem = nn.Sequential(
            nn.Linear(NOISE_SIZE + EMBEDDING, 192),
            nn.LeakyReLU(0.1),
            nn.Linear(192, widths[0] * _SMALLEST**2),
            nn.LeakyReLU(0.1),
            nn.Unflatten(1, (widths[0], _SMALLEST, _SMALLEST)),
        )
        self.body = nn.Sequential(*map(_doubling, widths, widths[1:]), nn.Conv2d(widths[-1], 3, 3, padding=1))
        self.discriminator = Critic(side, 16, len(classes))

    def forward(self, noise: Tensor, classes: Tensor) -> Tensor:
        first = self.stem(torch.cat([noise, classes @ self.embedding], 1))
        pictures: Tensor = self.body(first.contiguous(memory_format=torch.channels_last)).sigmoid()
        return pictures


def train_generator(generator: SmallGenerator, corpus: Corpus, steps: int) -> None:
    device, critic = generator.embedding.device, generator.discriminator
    encoder = Critic(corpus.side, 16, 2 * NOISE_SIZE).to(device)
    painting = [weight for name, weight in generator.named_parameters() if not name.startswith("discriminator.")]
    learning = [*painting, *encoder.parameters()]
    optimiser = torch.optim.Adam(learning, betas=(0.8, 0.99), fused=True)
    critic_optimiser = torch.optim.Adam(critic.parameters(), CRITIC_RATE, (0.5, 0.99), fused=True)
    with progress("Training the generator", steps) as advance:
        for step in range(steps):
            rows = torch.randint(len(corpus), (BATCH,)).numpy()
            real, labels = (torch.from_numpy(each[rows]).to(device) for each in (corpus.patches, corpus.labels))
            real, classes = to_float(real), functional.one_hot(labels, len(corpus.classes)).float()
            mean, log_variance = encoder(real).chunk(2, 1)
            painted = generator(mean + torch.randn_like(mean) * (log_variance / 2).exp(), classes)
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
            loss = ((painted - real).square().mean((1, 2, 3)) + 1e-4).sqrt().mean() + DIVERGENCE * divergence
            if step >= ADVERSARY_FROM * steps:
                scores = (critic(torch.cat([real, painted.detach()])) * classes.repeat(2, 1)).sum(1)
                critic_optimiser.zero_grad()
                ((1 - scores[:BATCH]).relu() + (1 + scores[BATCH:]).relu()).mean().backward()
                critic_optimiser.step()
                loss = loss - ADVERSARY * (critic(painted) * classes).sum(1).mean()
            optimiser.param_groups[0]["lr"] = RATE * rate_factor("one-cycle", step / steps)
            optimiser.zero_grad()
            loss.backward(inputs=learning)
            nn.utils.clip_grad_norm_(learning, 1)
            optimiser.step()
            advance(1)


def _doublings(side: int) -> int:
    return round(math.log2(side / _SMALLEST))


def _doubling(given: int, made: int) -> nn.Module:
    return nn.Sequential(nn.ConvTranspose2d(given, made, 4, 2, 1, bias=False), nn.BatchNorm2d(made), nn.LeakyReLU(0.1))
