"""What every backend gives back."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from idadv.renderer.sampling import Sampling
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes
from idadv.scenes.props.placement import Placements
from idadv.scenes.props.prop import Prop

GAMMA = 2.2


@dataclass(frozen=True)
class Frames:
    pixels: Any  # (N, H, W, 3): a NumPy array or, from `cuda`, a torch tensor on the card
    coverage: np.ndarray  # (N,) the share of the frame that the mesh covers

    @classmethod
    def blank(cls, count: int, size: int, linear: bool, torch_device: Any = None) -> Self:
        shape, coverage = (count, size, size, 3), np.zeros(count, np.float32)
        if torch_device is None:
            return cls(np.zeros(shape, np.float32 if linear else np.uint8), coverage)
        import torch

        return cls(torch.zeros(shape, dtype=torch.float32 if linear else torch.uint8, device=torch_device), coverage)

    def numpy(self) -> np.ndarray:
        return _on_host(self.pixels)

    def lit_pixels(self) -> np.ndarray:
        """(N,) how many pixels are not black."""
        lit = (self.pixels[..., 0] | self.pixels[..., 1] | self.pixels[..., 2]) > 0
        return _on_host(lit.sum((1, 2)))


@dataclass(frozen=True)
class Masks:
    """(N, H, W) float32: the share of each pixel where each object is seen, whether or not it is lit."""

    mesh: np.ndarray
    prop: np.ndarray

    @classmethod
    def blank(cls, count: int, size: int) -> Self:
        return cls(np.zeros((count, size, size), np.float32), np.zeros((count, size, size), np.float32))


class Renderer(Protocol):
    size: int
    torch_device: Any

    def render(self, mesh: Mesh, scenes: Scenes, sampling: Sampling, *, linear: bool = False) -> Frames:
        """8-bit images or, with `linear`, float32 radiance."""

    def render_with(
        self,
        mesh: Mesh,
        scenes: Scenes,
        prop: Prop,
        placements: Placements,
        sampling: Sampling,
        *,
        linear: bool = False,
    ) -> tuple[Frames, Masks]:
        """The same with a second object in each scene. `coverage` counts what is seen of the mesh alone."""


def tone_map(radiance: np.ndarray) -> np.ndarray:
    """Gamma 1/2.2, divided by each image's maximum, in 8-bit levels but not yet rounded."""
    peak = np.maximum(radiance.max(axis=(-3, -2, -1), keepdims=True), 1e-30)
    return np.asarray(255 * (np.maximum(radiance, 0) / peak) ** (1 / GAMMA))


def _on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else np.asarray(array.cpu().numpy())
