"""Render scenes of many meshes."""

from collections.abc import Iterator

import numpy as np

from idadv.config.schema import RenderSettings
from idadv.renderer.backends import create_renderer
from idadv.renderer.frames import Frames
from idadv.renderer.sampling import QUALITIES
from idadv.scenes.parameters import Scenes
from idadv.scenes.pool import MeshPool

_GROUP_BYTES = 1 << 25


class Studio:
    """The one pipeline behind sets, evaluation, search and replay."""

    def __init__(self, pool: MeshPool, settings: RenderSettings, backend: str, *, for_torch: bool = False) -> None:
        self.pool, self.backend, self.sampling = pool, backend, QUALITIES[settings.quality]
        self.renderer = create_renderer(backend, settings.size, for_torch=for_torch)
        self.images_at_once = max(_GROUP_BYTES // (3 * settings.size**2), 1)

    def groups(self, meshes: np.ndarray, scenes: Scenes, *, fine: bool = False) -> Iterator[tuple[np.ndarray, Frames]]:
        """Row numbers and their images, a mesh at a time and in bounded memory."""
        sampling = self.sampling.finer() if fine else self.sampling
        at_once = 1 if self.backend == "reference" else self.images_at_once
        # Meshes still in memory go first, or a sweep over more than fit would evict each just before its turn.
        for mesh in sorted(np.unique(meshes).tolist(), key=lambda mesh: not self.pool.holds(mesh)):
            all_rows = np.flatnonzero(meshes == mesh)
            for rows in np.split(all_rows, range(at_once, len(all_rows), at_once)):
                yield rows, self.renderer.render(self.pool.load(mesh), scenes[rows], sampling)

    def render(self, meshes: np.ndarray, scenes: Scenes, *, fine: bool = False) -> Frames:
        frames = Frames.blank(len(scenes), self.renderer.size, False, self.renderer.torch_device)
        for rows, group in self.groups(meshes, scenes, fine=fine):
            frames.pixels[rows], frames.coverage[rows] = group.pixels, group.coverage
        return frames
