"""The two launches that trace rays: camera rays for pixels, then light and shadow for what they hit.

Eight lanes serve one pixel, so their rays travel together, and each loops over its share of the stage's samples.
"""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi

from idadv.renderer.kernel.arrays import Array, row, vectors
from idadv.renderer.kernel.footprint import MISS, SEVERAL_FACES, first_face
from idadv.renderer.kernel.geometry import Geometry
from idadv.renderer.kernel.irradiance import Rectangle
from idadv.renderer.kernel.views import Views
from idadv.renderer.sampling import LANES

LIFT = 1.2e-4  # of a shadow ray off its surface, as Mitsuba's at this scale


@dataclass
class Stage:
    """Samples `first` to `first + count` of the lattice."""

    lattice: Array
    first: Array
    count: Array
    noise_seed: Array

    def shift(self, x: Array, y: Array) -> Array:
        """A pixel's own offset of the lattice. It depends on no lane, batch or scene."""
        key = _mix(x + (y << 16)) + self.noise_seed
        first, second = _mix(key), _mix(key ^ 0x9E3779B9)
        return mi.Vector4f(first >> 16, first & 0xFFFF, second >> 16, second & 0xFFFF) * 2.0**-16

    def point(self, sample: Array, shift: Array) -> Array:
        point = mi.Vector4f(row(self.lattice, self.first + sample, 4)) + shift
        return point - dr.floor(point)


def trace(scene: Any, views: Views, stage: Stage, footprint: Array, pixels: Array, faces: Array) -> None:
    """Fill `faces` with the face that each sample of each pixel hits. One that a face fills needs no rays."""
    lane = dr.arange(mi.UInt32, len(pixels) * LANES)
    place = lane // LANES
    pixel = dr.gather(mi.UInt32, pixels, place)
    known = dr.gather(mi.UInt32, footprint, pixel)
    in_doubt = (known >= SEVERAL_FACES) & (known != MISS)
    view, x, y = views.locate(pixel)
    eye, corner, right, down = views.pixel_rays(view, x, y)
    shift = stage.shift(x, y)

    def step(sample: Array) -> tuple[Array]:
        def traced() -> Array:
            point = stage.point(sample, shift)
            return first_face(scene, eye, corner + right * point.x + down * point.y)

        dr.scatter(faces, dr.if_stmt((), in_doubt, traced, lambda: known), place * stage.count + sample)
        return (sample + LANES,)

    dr.while_loop((lane % LANES,), lambda sample: sample < stage.count, step)
    dr.eval()


def shade(geometry: Geometry, views: Views, stage: Stage, lights: Array, faces: Array, jobs: Array) -> list[Array]:
    """Four sums for each job (a pixel, its place in `faces`, and a light).

    They are the unshadowed light, the weight of the shadow rays that arrive, the weight of all, and the square of
    the shadowed light. The first times the second over the third is the ratio estimator of Heitz, Hill and
    McGuire (2018), which has noise only in penumbrae.
    """
    lane = dr.arange(mi.UInt32, len(jobs) // 4 * LANES)
    pixel, place, light, _ = row(jobs, lane // LANES, 4)
    view, x, y = views.locate(pixel)
    eye, corner, right, down = views.pixel_rays(view, x, y)
    centre, across, along = vectors(row(lights, light, 16)[:9])
    shift = stage.shift(x, y)

    def step(sample: Array, sums: Array) -> tuple[Array, Array]:
        face = dr.gather(mi.UInt32, faces, place * stage.count + sample)
        *normal, offset = row(geometry.planes, face, 4, face != MISS)
        point = stage.point(sample, shift)
        position, facing = meet(eye, corner + right * point.x + down * point.y, mi.Vector3f(normal), offset)
        rectangle = Rectangle(centre - position, across, along)

        def shadow_ray() -> tuple[Array, Array]:
            way, weight = rectangle.sample(facing, point.z, point.w)
            ray = mi.Ray3f(dr.fma(facing, LIFT, position), way)
            ray.maxt = mi.Float(1)
            return weight, ~geometry.scene.ray_test(ray, False, weight > 0)

        def lit() -> Array:
            unshadowed = rectangle.form_factor(facing)
            is_open = dr.gather(mi.Float, geometry.open_sides, face) * dr.dot(facing, mi.Vector3f(normal)) > 0
            weight, arrives = dr.if_stmt((), is_open, lambda: (unshadowed, mi.Bool(True)), shadow_ray)
            return mi.Vector4f(unshadowed, weight & arrives, weight, dr.square(unshadowed) & arrives)

        shines = (face != MISS) & rectangle.shines_on(facing)
        return sample + LANES, sums + dr.if_stmt((), shines, lit, lambda: mi.Vector4f(0))

    sums = dr.while_loop((lane % LANES, mi.Vector4f(0)), lambda sample, _: sample < stage.count, step)[1]
    dr.eval(sums)
    return [dr.block_sum(lanes, LANES) for lanes in sums]


def meet(eye: Array, direction: Array, normal: Array, offset: Array) -> tuple[Array, Array]:
    """Where a ray meets a plane, and the normal on the eye's side."""
    height = dr.dot(normal, eye) - offset
    position = eye - direction * (height / dr.dot(normal, direction))
    return position - normal * (dr.dot(normal, position) - offset), dr.mulsign(normal, height)


def _mix(key: Array) -> Array:
    """MurmurHash3's finaliser."""
    key = (key ^ (key >> 16)) * 0x85EBCA6B
    key = (key ^ (key >> 13)) * 0xC2B2AE35
    return key ^ (key >> 16)
