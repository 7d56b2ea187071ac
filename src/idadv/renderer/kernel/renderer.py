"""Split scenes into batches of bounded size, and put the images back in order."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from idadv.renderer.frames import Frames
from idadv.renderer.kernel.arrays import share_work_finely
from idadv.renderer.kernel.batch import Batch
from idadv.renderer.kernel.geometry import Geometry, build_geometry
from idadv.renderer.kernel.views import find_windows
from idadv.renderer.sampling import Sampling
from idadv.renderer.variant import variant
from idadv.runs.allocator import reuse_freed_memory
from idadv.scenes.mesh import Mesh
from idadv.scenes.parameters import Scenes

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
            if mesh not in self._geometries:
                self._geometries[mesh] = build_geometry(mesh)
            geometry = self._geometries[mesh]
            windows = find_windows(scenes.camera, geometry.corners, self.size)
            for rows in self._batches(scenes, windows[:, 2] * windows[:, 3]):
                batch = Batch(geometry, scenes[rows.ravel()], windows[rows[:, 0]], self.size, self.max_lanes)
                flat = batch.render(sampling, linear)
                pixels = flat.numpy() if self.torch_device is None else flat.torch()
                frames.pixels[rows.ravel()] = pixels.reshape(rows.size, self.size, self.size, 3)
                frames.coverage[rows.ravel()] = batch.coverage
        return frames

    def _batches(self, scenes: Scenes, areas: np.ndarray) -> Iterator[np.ndarray]:
        """Row numbers, (views, light sets). Scenes with one camera, as in a light search, become one view."""
        budget = self.max_lanes // 8
        cost = np.maximum(areas, self.size**2 // 32)  # a frame takes memory, however little of it is touched
        by_camera = defaultdict(list)
        for row, camera in enumerate(scenes.camera):
            by_camera[camera.tobytes()].append(row)
        by_sets = defaultdict(list)
        for rows in by_camera.values():
            most = max(budget // cost[rows[0]], 1)
            for first in range(0, len(rows), most):
                by_sets[len(rows[first : first + most])].append(rows[first : first + most])
        for views in map(np.array, by_sets.values()):
            while len(views):
                count = max(np.searchsorted(cost[views].sum(axis=1).cumsum(), budget, side="right"), 1)
                yield views[:count]
                views = views[count:]
