"""Shading and masks for a mesh and a prop together.

Each has its own Mitsuba scene, and rays are carried into the prop's frame, so no pose rebuilds anything. OptiX takes
one scene a kernel: so shadow rays are aimed in one launch, traced in one for each scene, and summed in a fourth.
"""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi

from idadv.renderer.kernel.arrays import Array, launch, row, vectors
from idadv.renderer.kernel.footprint import MISS
from idadv.renderer.kernel.irradiance import Rectangle
from idadv.renderer.kernel.rays import LIFT, Stage, meet
from idadv.renderer.kernel.views import Views


@dataclass
class Hits:
    """One object's faces, and the face that each camera ray would hit if the object were alone."""

    planes: Array
    open_sides: Array
    faces: Array


@dataclass
class Pair:
    mesh: Hits
    prop: Hits
    poses: Array  # 16 a view: the rotation's three rows, position, the body's colour, scale
    paint: Array  # 4 a face of the prop: red, green, blue, and 1 on the body

    def nearest(self, view: Array, eye: Array, direction: Array, ray: Array) -> tuple[Array, Array, Array, Array]:
        """The face of the mesh and that of the prop, with MISS for one that is hidden; and the visible one's plane."""
        on_mesh, on_prop = (dr.gather(mi.UInt32, hits.faces, ray) for hits in (self.mesh, self.prop))
        mesh_plane, prop_plane = (
            mi.Vector4f(row(hits.planes, face, 4, face != MISS))
            for hits, face in ((self.mesh, on_mesh), (self.prop, on_prop))
        )
        pose = row(self.poses, view, 16)
        *rotation, position, _ = vectors(pose)
        normal = mi.Vector3f([dr.dot(axis, prop_plane.xyz) for axis in rotation])
        offset = dr.fma(pose[15], prop_plane.w, dr.dot(normal, position))
        to_mesh = (mesh_plane.w - dr.dot(mesh_plane.xyz, eye)) / dr.dot(mesh_plane.xyz, direction)
        to_prop = (offset - dr.dot(normal, eye)) / dr.dot(normal, direction)
        prop_shows = (on_prop != MISS) & ((on_mesh == MISS) | (to_prop < to_mesh))
        return (
            dr.select(prop_shows, MISS, on_mesh),
            dr.select(prop_shows, on_prop, MISS),
            dr.select(prop_shows, normal, mesh_plane.xyz),
            dr.select(prop_shows, offset, mesh_plane.w),
        )


@dataclass
class Samples:
    """For each sample of each job: what it would add with no shadow, and its shadow ray."""

    albedo: Array
    unshadowed: Array
    weight: Array
    origin: Array
    way: Array
    view: Array
    mesh_may_block: Array
    prop_may_block: Array


def shade(
    scenes: tuple[Any, Any], pair: Pair, views: Views, stage: Stage, lights: Array, jobs: Array, count: int
) -> tuple[Array, Array]:
    """Each job's four sums, as `rays.shade` has them; and those of the arriving weight times r, g, b and their squares.

    `scenes` are the mesh's and the prop's.
    """
    job_count = len(jobs) // 4
    samples = _aim(job_count * count, pair, views, stage, lights, jobs)
    by_mesh = _blocked(scenes[0], samples.origin, samples.way, samples.mesh_may_block)
    pose = row(pair.poses, samples.view, 16)
    *rotation, position, _ = vectors(pose)
    origin, way = (
        sum(axis * along for axis, along in zip(rotation, vector, strict=True)) / pose[15]
        for vector in (samples.origin - position, samples.way)
    )
    by_prop = _blocked(scenes[1], origin, way, samples.prop_may_block & ~by_mesh)
    sums, tints = _total(job_count, samples, by_mesh, by_prop, stage.count)
    return sums, tints


@launch
def shares(place: Array, pair: Pair, views: Views, stage: Stage, pixels: Array) -> list[Array]:
    """The share of each pixel's camera rays that see the mesh, and the share that see the prop."""
    view, x, y = views.locate(pixels)
    eye, corner, right, down = views.pixel_rays(view, x, y)
    shift = stage.shift(x, y)

    def step(sample: Array, seen: Array) -> tuple[Array, Array]:
        point = stage.point(sample, shift)
        faces = pair.nearest(view, eye, corner + right * point.x + down * point.y, place * stage.count + sample)[:2]
        return sample + 1, seen + mi.Vector2f([dr.select(face != MISS, 1.0, 0.0) for face in faces])

    seen = dr.while_loop((mi.UInt32(0), mi.Vector2f(0)), lambda sample, _: sample < stage.count, step)[1]
    return list(seen / mi.Float(stage.count))


@launch
def _aim(lane: Array, pair: Pair, views: Views, stage: Stage, lights: Array, jobs: Array) -> Samples:
    job = lane // stage.count
    sample = lane - job * stage.count
    pixel, place, light, _ = row(jobs, job, 4)
    view, x, y = views.locate(pixel)
    eye, corner, right, down = views.pixel_rays(view, x, y)
    point = stage.point(sample, stage.shift(x, y))
    direction = corner + right * point.x + down * point.y
    on_mesh, on_prop, normal, offset = pair.nearest(view, eye, direction, place * stage.count + sample)
    position, facing = meet(eye, direction, normal, offset)

    centre, across, along = vectors(row(lights, light, 16)[:9])
    rectangle = Rectangle(centre - position, across, along)
    shines = ((on_mesh != MISS) | (on_prop != MISS)) & rectangle.shines_on(facing)
    way, weight = rectangle.sample(facing, point.z, point.w)
    weight = dr.select(shines, weight, 0)
    # A face of an object's convex hull can be shadowed only by the other object.
    mesh_may_block, prop_may_block = (
        (weight > 0) & (dr.gather(mi.Float, hits.open_sides, face, face != MISS) * dr.dot(facing, normal) <= 0)
        for hits, face in ((pair.mesh, on_mesh), (pair.prop, on_prop))
    )

    paint = mi.Vector4f(row(pair.paint, on_prop, 4, on_prop != MISS))
    albedo = dr.select(paint.w > 0, vectors(row(pair.poses, view, 16))[4], paint.xyz)
    return Samples(
        albedo=dr.select(on_prop != MISS, albedo, 1),
        unshadowed=dr.select(shines, rectangle.form_factor(facing), 0),
        weight=weight,
        origin=dr.fma(facing, LIFT, position),
        way=way,
        view=view,
        mesh_may_block=mesh_may_block,
        prop_may_block=prop_may_block,
    )


def _blocked(scene: Any, origin: Array, way: Array, active: Array) -> Array:
    ray = mi.Ray3f(origin, way)
    ray.maxt = mi.Float(1)
    blocked = scene.ray_test(ray, False, active) & active
    dr.eval(blocked)
    return blocked


@launch
def _total(job: Array, samples: Samples, by_mesh: Array, by_prop: Array, count: Array) -> tuple[Array, Array]:
    def step(sample: Array, sums: Array, tints: Array) -> tuple[Array, Array, Array]:
        lane = job * count + sample
        arrives = ~(dr.gather(mi.Bool, by_mesh, lane) | dr.gather(mi.Bool, by_prop, lane))
        unshadowed, weight, *albedo = (
            dr.gather(mi.Float, values, lane) for values in (samples.unshadowed, samples.weight, *samples.albedo)
        )
        arrived = weight & arrives
        return (
            sample + 1,
            sums + mi.Vector4f(unshadowed, arrived, weight, dr.square(unshadowed) & arrives),
            tints + arrived * mi.Vector4f(*albedo, dr.squared_norm(mi.Vector3f(albedo))),
        )

    start = (mi.UInt32(0), mi.Vector4f(0), mi.Vector4f(0))
    _, sums, tints = dr.while_loop(start, lambda sample, *_: sample < count, step)
    return sums, tints
