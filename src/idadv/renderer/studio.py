"""Render scenes of many meshes."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from idadv.config.schema import RenderSettings
from idadv.renderer.backends import create_renderer
from idadv.renderer.frames import Frames, Masks
from idadv.renderer.sampling import QUALITIES, Sampling
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes
from idadv.scenes.pool import MeshPool
from idadv.scenes.props.placement import Placements
from idadv.scenes.props.prop import Prop

_GROUP_BYTES = 1 << 25
NO_MESH = Mesh(np.zeros((3, 3), np.float32), np.array([[0, 1, 2]], np.uint32))  # no ray hits a face of no area


class Studio:
    """The one pipeline behind sets, evaluation, search and replay."""

    def __init__(self, pool: MeshPool, settings: RenderSettings, backend: str, *, for_torch: bool = False) -> None:
        self.pool, self.backend, self.sampling = pool, backend, QUALITIES[settings.quality]
        self.renderer = create_renderer(backend, settings.size, for_torch=for_torch)
        self.images_at_once = max(_GROUP_BYTES // (3 * settings.size**2), 1)

    def with_noise(self, seed: int) -> Self:
        """The same pipeline with other samples. Seed 0 is the ordinary render's, and 1 the finer one's."""
        other = copy(self)
        other.sampling = replace(self.sampling, noise_seed=seed)
        return other

    def groups(self, meshes: np.ndarray, scenes: Scenes, *, fine: bool = False) -> Iterator[tuple[np.ndarray, Frames]]:
        """Row numbers and their images, a mesh at a time and in bounded memory."""
        for mesh, rows in self._by_mesh(meshes):
            yield rows, self.renderer.render(mesh, scenes[rows], self._sampling(fine))

    def render(self, meshes: np.ndarray, scenes: Scenes, *, fine: bool = False) -> Frames:
        frames = Frames.blank(len(scenes), self.renderer.size, False, self.renderer.torch_device)
        for rows, group in self.groups(meshes, scenes, fine=fine):
            frames.pixels[rows], frames.coverage[rows] = group.pixels, group.coverage
        return frames

    def render_with(
        self, meshes: np.ndarray, scenes: Scenes, prop: Prop, placements: Placements, *, fine: bool = False
    ) -> tuple[Frames, Masks]:
        """The scenes with a second object in each. Both are lit by the same lights, and shadow each other."""
        if not len(meshes) == len(scenes) == len(placements):
            raise ValueError(f"Each of the {len(scenes)} scenes needs one mesh and one placement.")
        frames = Frames.blank(len(scenes), self.renderer.size, False, self.renderer.torch_device)
        masks = Masks.blank(len(scenes), self.renderer.size)
        for mesh, rows in self._by_mesh(meshes):
            group, seen = self.renderer.render_with(mesh, scenes[rows], prop, placements[rows], self._sampling(fine))
            frames.pixels[rows], frames.coverage[rows] = group.pixels, group.coverage
            masks.mesh[rows], masks.prop[rows] = seen.mesh, seen.prop
        return frames, masks

    def render_alone(
        self, scenes: Scenes, prop: Prop, placements: Placements, *, fine: bool = False
    ) -> tuple[Frames, Masks]:
        """The prop with no mesh beside it."""
        return self.renderer.render_with(NO_MESH, scenes, prop, placements, self._sampling(fine))

    def _sampling(self, fine: bool) -> Sampling:
        return self.sampling.finer() if fine else self.sampling

    def _by_mesh(self, meshes: np.ndarray) -> Iterator[tuple[Mesh, np.ndarray]]:
        at_once = 1 if self.backend == "reference" else self.images_at_once
        # Meshes still in memory go first, or a sweep over more than fit would evict each just before its turn.
        for mesh in sorted(np.unique(meshes).tolist(), key=lambda mesh: not self.pool.holds(mesh)):
            all_rows = np.flatnonzero(meshes == mesh)
            for rows in np.split(all_rows, range(at_once, len(all_rows), at_once)):
                yield self.pool.load(mesh), rows
