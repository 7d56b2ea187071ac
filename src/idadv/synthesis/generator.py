"""What RFLA and SNAFUE ask of a generator, be it the built-in one or the user's."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.models.randomness import forked_torch
from idadv.models.user_code import call_for_network, find_function, names_user_code

_TRUNCATION = 2.0
_NEEDS = "give the module `noise_size`, `classes` (names) and `layer` (the name of the submodule to perturb)"


class Generator:
    """Wraps a module from noise (N, `noise_size`) and class weights (N, classes) to square [0, 1] pictures.

    The module names its `classes`, and the `layer` whose output is perturbed. It may have a `discriminator`, from
    pictures to a score for each class, or to one score.
    """

    def __init__(self, module: nn.Module, description: str, device: torch.device) -> None:
        self.module, self.description, self.device = module.to(device).eval().requires_grad_(False), description, device
        with explained(f"{description} is not a generator", _NEEDS):
            self.noise_size, self.classes = int(module.noise_size), _names(module.classes)  # type: ignore[arg-type]
            self._layer = module.get_submodule(str(module.layer))
        self._discriminator: nn.Module | None = getattr(module, "discriminator", None)

    def noise(self, count: int) -> Tensor:
        return nn.init.trunc_normal_(torch.empty(count, self.noise_size), a=-_TRUNCATION, b=_TRUNCATION).to(self.device)

    def paint(self, noise: Tensor, classes: Tensor, offset: Tensor | None = None) -> Tensor:
        return self._through(noise, classes, lambda hidden: hidden if offset is None else hidden + offset)

    @torch.no_grad()
    def no_offset(self, noise: Tensor, classes: Tensor) -> Tensor:
        seen = []

        def keep(hidden: Tensor) -> Tensor:
            seen.append(hidden)
            return hidden

        self._through(noise, classes, keep)
        (hidden,) = seen
        return torch.zeros_like(hidden)

    def realism(self, pictures: Tensor) -> Tensor:
        """The discriminator's mean over its top half of classes, or 0 if there is none."""
        if self._discriminator is None:
            return pictures.new_zeros(len(pictures))
        scores: Tensor = self._discriminator(pictures).view(len(pictures), -1)
        return scores.topk(max(scores.shape[1] // 2, 1)).values.mean(1)

    def weights(self) -> list[Tensor]:
        """Unfrozen for fine-tuning. The discriminator's are not among them."""
        named = self.module.named_parameters()
        return [weight.requires_grad_() for name, weight in named if not name.startswith("discriminator.")]

    def _through(self, noise: Tensor, classes: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
        with self._layer.register_forward_hook(lambda _, __, hidden: change(hidden)):
            pictures: Tensor = self.module(noise, classes)
        return pictures


def load_generator(given: str | nn.Module, device: torch.device) -> Generator:
    """The user's, as a module or the `file.py:function` that returns one. It is tried out, so that it fails at once."""
    if isinstance(given, nn.Module):
        name, module = type(given).__name__, given
    elif names_user_code(given):
        name, module = given, call_for_network(given, find_function(given), {})
    else:
        raise IdadvError(f"--generator is {given!r}; write file.py:function, for a function that returns one.")
    generator = Generator(module, name, device)
    with (
        explained(f"The generator {name} fails", "it is called as module(noise, class_weights)"),
        forked_torch(device),
    ):
        inputs = generator.noise(2), torch.full((2, len(generator.classes)), 1 / len(generator.classes), device=device)
        pictures = generator.paint(*inputs, generator.no_offset(*inputs))
        shape, low, high = tuple(pictures.shape), pictures.min(), pictures.max()
    if len(shape) != 4 or shape != (2, 3, shape[2], shape[2]) or not 0 <= low <= high <= 1:
        raise IdadvError(
            f"The generator {name} gives shape {shape}, from {low:.2g} to {high:.2g}; "
            "make it give square pictures (N, 3, side, side), from 0 to 1."
        )
    with explained(f"The discriminator of {name} fails", "it is called on the generator's pictures"):
        generator.realism(pictures)
    return generator


def _names(classes: Sequence[str]) -> tuple[str, ...]:
    """A generator with no classes gets one weight, which it can ignore."""
    return tuple(map(str, classes)) or ("",)
