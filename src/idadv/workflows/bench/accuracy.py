"""A renderer's error against a converged stock render."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from idadv.renderer.frames import Renderer, tone_map
from idadv.renderer.reference import StockRenderer
from idadv.renderer.sampling import Sampling
from idadv.runs.files import atomic, cache_folder, value_digest
from idadv.runs.progress import progress
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes

Shot = tuple[Mesh, Scenes]  # a mesh and one scene of it

CONVERGED_SAMPLES = 4489
_CONVERGED_SEED = 7  # so that its noise is independent of the renders that it judges


@dataclass(frozen=True)
class Error:
    rmse: float  # in 8-bit levels, over all pixels that the objects touch
    rmse_by_scene: float  # the same with each scene weighted equally, however small its object
    radiance_ratio: float  # the mean over scenes of total radiance over the converged render's, weighted by pixels


class Truth:
    def __init__(self, shots: list[Shot], size: int, stock_variant: str) -> None:
        self.shots, self.size, self.variant = shots, size, stock_variant
        converged = self._stock("orthogonal", CONVERGED_SAMPLES, _CONVERGED_SEED)
        self.radiance, self.touched = converged[..., :3], converged[..., 3] > 0

    def of_stock(self, sampler: str, samples: int) -> Error:
        return self._error(self._stock(sampler, samples, 0)[..., :3])

    def of(self, renderer: Renderer, sampling: Sampling) -> Error:
        return self._error(
            np.concatenate([renderer.render(*shot, sampling, linear=True).numpy() for shot in self.shots])
        )

    def _error(self, radiance: np.ndarray) -> Error:
        squared = np.square(tone_map(radiance).round() - tone_map(self.radiance)).mean(axis=3) * self.touched
        sums, pixels = squared.sum(axis=(1, 2)), self.touched.sum(axis=(1, 2))
        light, true_light = (images.sum(axis=(1, 2, 3), dtype=np.float64) for images in (radiance, self.radiance))
        shown, lit = pixels > 0, true_light > 0
        return Error(
            rmse=float(np.sqrt(sums.sum() / pixels.sum())),
            rmse_by_scene=float(np.sqrt(np.mean(sums[shown] / pixels[shown]))),
            radiance_ratio=float(np.average(light[lit] / true_light[lit], weights=pixels[lit])),
        )

    def _stock(self, sampler: str, samples: int, seed: int) -> np.ndarray:
        """Cropped to the object, and cached scene by scene."""
        renderer, images = StockRenderer(self.size, sampler=sampler, mitsuba_variant=self.variant), []
        with progress(f"Stock Mitsuba's error, {sampler} at {samples}", len(self.shots)) as advance:
            for mesh, scene in self.shots:
                key = [
                    mesh.digest,
                    scene.record(0),
                    self.size,
                    sampler,
                    samples,
                    seed,
                    self.variant,
                    version("mitsuba"),
                ]
                path = cache_folder("stock-renders") / f"{value_digest(key)}.npz"
                if not path.exists():
                    with atomic(path, shared=True) as temporary, temporary.open("wb") as file:
                        np.savez_compressed(file, image=renderer.radiance_and_alpha(mesh, scene, samples, seed))
                with np.load(path) as cached:
                    images.append(cached["image"])
                advance(1)
        return np.stack(images)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
