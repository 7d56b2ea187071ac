"""A renderer's error against a converged stock render, scene by scene."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np

from idadv.errors import IdadvError
from idadv.renderer.frames import Renderer, tone_map
from idadv.renderer.reference import StockRenderer
from idadv.renderer.sampling import Sampling
from idadv.runs.files import value_digest
from idadv.runs.progress import progress
from idadv.runs.store import cached_array
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes

Shot = tuple[Mesh, Scenes]  # a mesh and one scene of it

CONVERGED_SAMPLES = 4489
_CONVERGED_SEED = 7  # so that its noise is independent of the renders that it judges
_SAMPLES_WORTH_COMPILING = 3_000_000  # stock's JIT compiles a kernel for each crop, which takes as long as so many


@dataclass(frozen=True)
class Error:
    """Of each scene that shows a lit object."""

    squared: np.ndarray  # the mean squared error in 8-bit levels, over the pixels that the object touches
    pixels: np.ndarray  # how many those are
    light: np.ndarray  # total radiance, over the converged render's

    @property
    def rmse_by_scene(self) -> float:
        return float(np.sqrt(self.squared.mean()))

    @property
    def rmse(self) -> float:
        """Pooled over pixels, so the few largest objects decide it."""
        return float(np.sqrt(np.average(self.squared, weights=self.pixels)))

    @property
    def radiance_ratio(self) -> float:
        return float(np.average(self.light, weights=self.pixels))

    def summary(self) -> dict[str, float]:
        return {"rmse": self.rmse, "rmse_by_scene": self.rmse_by_scene, "radiance_ratio": self.radiance_ratio}


class Truth:
    """Scenes in which nothing is lit have no error, and are dropped from `shots`."""

    def __init__(self, shots: list[Shot], size: int, stock_variant: str) -> None:
        self.size, self.variant = size, stock_variant
        self.shots: list[Shot] = []
        self._converged: list[tuple[np.ndarray, np.ndarray]] = []  # the touched pixels, and their radiance
        for shot, image in zip(
            shots, self._stock(shots, "orthogonal", CONVERGED_SAMPLES, _CONVERGED_SEED), strict=True
        ):
            if image[..., :3].any():
                touched = np.flatnonzero(image[..., 3])
                self.shots.append(shot)
                self._converged.append((touched, image.reshape(-1, 4)[touched, :3]))
        if not self.shots:
            raise IdadvError("Nothing is lit in any scene on which error is measured; give more --error-scenes.")

    def of_stock(self, sampler: str, samples: int, first: int | None = None) -> Error:
        """On the `first` scenes, or all."""
        return self._error(image[..., :3] for image in self._stock(self.shots[:first], sampler, samples, 0))

    def of(self, renderer: Renderer, sampling: Sampling) -> Error:
        error = self._error(renderer.render(*shot, sampling, linear=True).numpy()[0] for shot in self.shots)
        renderer.unload()  # stock is timed next
        return error

    def _error(self, images: Iterable[np.ndarray]) -> Error:
        rows = []
        for image, (touched, truth) in zip(images, self._converged, strict=False):
            levels = tone_map(image).round().reshape(-1, 3)[touched]
            light = image.sum(dtype=np.float64) / truth.sum(dtype=np.float64)
            rows.append((np.square(levels - tone_map(truth[None])).mean(), len(touched), light))
        return Error(*np.transpose(rows))

    def _stock(self, shots: list[Shot], sampler: str, samples: int, seed: int) -> Iterator[np.ndarray]:
        """Cropped to the object, and cached scene by scene."""
        scalar, jit = (
            StockRenderer(self.size, sampler=sampler, mitsuba_variant=each) for each in ("scalar_rgb", self.variant)
        )
        with progress(f"Stock Mitsuba's error, {sampler} at {samples}", len(shots)) as advance:
            for mesh, scene in shots:
                *_, width, height = scalar.window(mesh.vertices, scene)
                renderer = jit if width * height * samples > _SAMPLES_WORTH_COMPILING else scalar
                settings = self.size, sampler, samples, seed, renderer.variant, version("mitsuba")
                name = f"stock-renders/{value_digest([mesh.digest, scene.record(0), *settings])}"
                yield cached_array(name, partial(renderer.radiance_and_alpha, mesh, scene, samples, seed))
                advance(1)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
