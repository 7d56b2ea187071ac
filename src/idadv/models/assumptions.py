"""What idadv took a model from elsewhere to be, in words that its user can check."""

from collections.abc import Sequence
from dataclasses import dataclass

from idadv.models.input_spec import InputSpec


@dataclass(frozen=True)
class Assumptions:
    spec: InputSpec
    outputs: str  # what they are, and how they are matched to classes
    warnings: tuple[str, ...] = ()

    def line(self, crop: str) -> str:
        """`crop` says how the images are cut, which is their source's doing."""
        spec = self.spec
        size = f"resized to {spec.size[1]} x {spec.size[0]} ({spec.interpolation})" if spec.size else "not resized"
        scaled = f"normalised by mean {_three(spec.mean)} and std {_three(spec.std)}"
        scaled = "not normalised" if (spec.mean, spec.std) == (InputSpec().mean, InputSpec().std) else scaled
        return f"{'BGR' if spec.bgr else 'RGB'} images in [0, 1], {crop}, {size}, {scaled}; {self.outputs}"


def _three(numbers: Sequence[float]) -> str:
    return f"({', '.join(f'{number:.3g}' for number in numbers)})"
