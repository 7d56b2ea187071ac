"""Render one batch of a mesh and a prop: the stages of `Batch`, with two objects to trace and a colour to each cell."""

import drjit as dr
import mitsuba as mi
import numpy as np

from idadv.renderer.kernel import prop_rays, rays
from idadv.renderer.kernel.arrays import Array, opaque, table, zeros
from idadv.renderer.kernel.batch import CELL, Batch, number_pixels, shine_towards
from idadv.renderer.kernel.film import TintedFilm, add, add_tints
from idadv.renderer.kernel.footprint import MISS, OUTLINE, SEVERAL_FACES, find_footprint
from idadv.renderer.kernel.geometry import Geometry
from idadv.renderer.kernel.views import find_windows, upload_views
from idadv.renderer.sampling import STAGES, Sampling, lattice
from idadv.scenes.parameters import FOV, POSITION, Scenes, camera_axes
from idadv.scenes.props.placement import Placements
from idadv.scenes.props.prop import BODY, Prop

_MASK_SAMPLES = 128  # of a pixel on an outline, or the quality's most if that is fewer


class PropBatch(Batch):
    """Each scene is a view of its own."""

    def __init__(
        self,
        geometries: tuple[Geometry, Geometry],
        scenes: Scenes,
        prop: Prop,
        placements: Placements,
        size: int,
        max_lanes: int,
    ) -> None:
        """`geometries` are the mesh's and the prop's."""
        windows = find_joint_windows(geometries, scenes, placements, size)
        super().__init__(geometries[0], scenes, windows, size, max_lanes)
        self.geometries = geometries
        self.reaches |= shine_towards(scenes, placements.carry(geometries[1].corners))
        self.paint = table(np.column_stack([prop.palette[prop.parts], prop.parts == BODY]))
        rotation = placements.rotation.reshape(-1, 9)
        self.poses = table(np.column_stack([rotation, placements.position, placements.colour, placements.scale]))

        self.views = self.film.views, upload_views(_in_prop_frame(scenes.camera, placements), windows, size)
        self.footprints = self.footprint, find_footprint(geometries[1], self.views[1], max_lanes)
        known = np.stack([footprint.numpy() for footprint in self.footprints])
        touched, outline = known != MISS, (known == OUTLINE).any(axis=0)
        self.footprint = table(np.select([outline, touched.any(axis=0)], [OUTLINE, SEVERAL_FACES], MISS))
        self.mixed = outline | touched.all(axis=0)
        self.unmixed = touched.any(axis=0) & ~self.mixed  # one object fills them, or only grazes their border

        tint_sums, tints = (zeros(mi.Float, len(self.film.sums)) for _ in range(2))
        self.film: TintedFilm = TintedFilm(**vars(self.film), tint_sums=tint_sums, tints=tints)

    def masks(self, sampling: Sampling) -> np.ndarray:
        """(2, images, H, W): the share of each pixel where the mesh is seen, then the prop."""
        masks = np.zeros((2, self.images, self.size, self.size), np.float32)
        places, points = self.film.views.pixels.numpy().reshape(-1, 4), table(lattice())
        for chosen, count in ((self.unmixed, STAGES[0]), (self.mixed, min(sampling.most, _MASK_SAMPLES))):
            stage = rays.Stage(points, opaque(0), opaque(count), opaque(sampling.noise_seed))
            waiting, at_once = np.flatnonzero(chosen), self.max_lanes // count
            for first in range(0, len(waiting), at_once):
                pixels = waiting[first : first + at_once]
                pair = self._trace(pixels, stage, count)
                shares = prop_rays.shares(len(pixels), pair, self.film.views, stage, table(pixels))
                view, x, y, _ = places[pixels].T
                masks[:, view, y, x] = [share.numpy() for share in shares]  # joining them there would recompile
        return masks

    def _sample(self, jobs: np.ndarray, stage: rays.Stage, count: int, samples: Array) -> None:
        pair = self._trace(number_pixels(jobs), stage, count)
        scenes = self.geometries[0].scene, self.geometries[1].scene
        sums, tints = prop_rays.shade(scenes, pair, self.film.views, stage, self.rectangles, table(jobs), count)
        cells = table(jobs[:, CELL])
        add(self.film, cells, sums, samples)
        add_tints(self.film, cells, tints)

    def _trace(self, pixels: np.ndarray, stage: rays.Stage, count: int) -> prop_rays.Pair:
        hits = []
        for geometry, views, footprint in zip(self.geometries, self.views, self.footprints, strict=True):
            faces = dr.empty(mi.UInt32, len(pixels) * count)
            rays.trace(geometry.scene, views, stage, footprint, table(pixels), faces)
            hits.append(prop_rays.Hits(geometry.planes, geometry.open_sides, faces))
        return prop_rays.Pair(hits[0], hits[1], self.poses, self.paint)


def find_joint_windows(
    geometries: tuple[Geometry, Geometry], scenes: Scenes, placements: Placements, size: int
) -> np.ndarray:
    """One window for each scene, around both objects."""
    mesh_corners = np.broadcast_to(geometries[0].corners, (len(scenes), 8, 3))
    return find_windows(scenes.camera, np.hstack([mesh_corners, placements.carry(geometries[1].corners)]), size)


def _in_prop_frame(camera: np.ndarray, placements: Placements) -> np.ndarray:
    """The cameras that see the unmoved prop as these see the placed one."""
    _, down, forward = camera_axes(camera)
    eye = (camera[:, POSITION].astype(np.float64) - placements.position) / placements.scale[:, None]
    eye, forward, up = (np.einsum("nij,ni->nj", placements.rotation, vector) for vector in (eye, forward, -down))
    return np.column_stack([eye, eye + forward, up, camera[:, FOV]])
