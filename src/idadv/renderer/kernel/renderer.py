"""Split scenes into batches of bounded size, and put the images back in order."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from idadv.renderer.frames import Frames, Masks
from idadv.renderer.kernel.arrays import Array, share_work_finely
from idadv.renderer.kernel.batch import Batch
from idadv.renderer.kernel.geometry import Geometry, build_geometry
from idadv.renderer.kernel.prop_batch import PropBatch, find_joint_windows
from idadv.renderer.kernel.views import find_windows
from idadv.renderer.sampling import Sampling
from idadv.renderer.variant import variant
from idadv.runs.allocator import reuse_freed_memory
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes
from idadv.scenes.props.placement import Placements
from idadv.scenes.props.prop import Prop

CPU_LANES = 1 << 22  # of one launch; also the most samples whose hits are held at once


class KernelRenderer:
    def __init__(self, backend: str, size: int, *, max_lanes: int = CPU_LANES, torch_device: Any = None) -> None:
        """With `torch_device`, images are handed to PyTorch where they lie."""
        self.variant, self.size, self.max_lanes, self.torch_device = f"{backend}_ad_rgb", size, max_lanes, torch_device
        self._geometries: WeakKeyDictionary[Mesh, Geometry] = WeakKeyDictionary()  # each lives as long as its mesh
        share_work_finely()
        reuse_freed_memory()

    def render(self, mesh: Mesh, scenes: Scenes, sampling: Sampling, *, linear: bool = False) -> Frames:
        frames = Frames.blank(len(scenes), self.size, linear, self.torch_device)
        with variant(self.variant):
            geometry = self._geometry(mesh)
            windows = find_windows(scenes.camera, geometry.corners, self.size)
            for rows in self._batches(scenes, self._costs(windows)):
                batch = Batch(geometry, scenes[rows.ravel()], windows[rows[:, 0]], self.size, self.max_lanes)
                frames.pixels[rows.ravel()] = self._images(batch.render(sampling, linear))
                frames.coverage[rows.ravel()] = batch.coverage
        return frames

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
        frames = Frames.blank(len(scenes), self.size, linear, self.torch_device)
        masks = Masks.blank(len(scenes), self.size)
        lanes = self.max_lanes // 4  # shadow rays wait in memory between launches
        with variant(self.variant):
            geometries = self._geometry(mesh), self._geometry(prop.mesh)
            windows = find_joint_windows(geometries, scenes, placements, self.size)
            views = np.arange(len(scenes))[:, None]
            for rows in map(np.ravel, _within_budget(views, self._costs(windows), lanes // 4)):
                batch = PropBatch(geometries, scenes[rows], prop, placements[rows], self.size, lanes)
                frames.pixels[rows] = self._images(batch.render(sampling, linear))
                masks.mesh[rows], masks.prop[rows] = batch.masks(sampling)
        frames.coverage[:] = masks.mesh.mean(axis=(1, 2))
        return frames, masks

    def _geometry(self, mesh: Mesh) -> Geometry:
        if mesh not in self._geometries:
            self._geometries[mesh] = build_geometry(mesh)
        return self._geometries[mesh]

    def _images(self, flat: Array) -> Any:
        return (flat.numpy() if self.torch_device is None else flat.torch()).reshape(-1, self.size, self.size, 3)

    def _costs(self, windows: np.ndarray) -> np.ndarray:
        """In pixels. A frame takes memory, however little of it is touched."""
        return np.asarray(np.maximum(windows[:, 2] * windows[:, 3], self.size**2 // 32))

    def _batches(self, scenes: Scenes, cost: np.ndarray) -> Iterator[np.ndarray]:
        """Row numbers, (views, light sets). Scenes with one camera, as in a light search, become one view."""
        budget = self.max_lanes // 8
        by_camera = defaultdict(list)
        for row, camera in enumerate(scenes.camera):
            by_camera[camera.tobytes()].append(row)
        by_sets = defaultdict(list)
        for rows in by_camera.values():
            most = max(budget // cost[rows[0]], 1)
            for first in range(0, len(rows), most):
                by_sets[len(rows[first : first + most])].append(rows[first : first + most])
        for views in map(np.array, by_sets.values()):
            yield from _within_budget(views, cost, budget)


def _within_budget(views: np.ndarray, cost: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    while len(views):
        count = max(np.searchsorted(cost[views].sum(axis=1).cumsum(), budget, side="right"), 1)
        yield views[:count]
        views = views[count:]
