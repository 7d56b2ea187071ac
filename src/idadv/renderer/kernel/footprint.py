"""Find exactly the pixels that a mesh touches.

A pixel that no outline edge crosses is wholly covered or wholly empty, so rays through its corners decide it.
The edges are drawn conservatively, so no part is too thin to be found.
"""

from typing import Any

import drjit as dr
import mitsuba as mi

from idadv.renderer.kernel.arrays import Array, clamp, launch, opaque, row, vectors
from idadv.renderer.kernel.geometry import Geometry
from idadv.renderer.kernel.views import NEAR, Views

# What is known of a pixel, if not the one face that fills it. No mesh has so many faces.
MISS, OUTLINE, SEVERAL_FACES = 0xFFFFFFFF, 0xFFFFFFFE, 0xFFFFFFFD


def find_footprint(geometry: Geometry, views: Views, max_lanes: int) -> Array:
    """For each of the views' pixels: MISS, OUTLINE, SEVERAL_FACES, or the face that fills it."""
    view_count = len(views.rays) // 16
    corners = _corner_faces(geometry.scene, views)
    footprint = _whole_faces(len(corners), views, corners)
    step = max(max_lanes // view_count, 1)
    for first in range(0, geometry.edge_count, step):
        count = min(step, geometry.edge_count - first)
        edges = opaque(first), opaque(count)
        pairs = dr.compress(_on_outline(count * view_count, geometry.edge_planes, views, *edges))
        if len(pairs):
            _draw(len(pairs), pairs, geometry.edge_ends, views, *edges, footprint)
    return footprint


def first_face(scene: Any, eye: Array, direction: Array) -> Array:
    hit = scene.ray_intersect_preliminary(mi.Ray3f(eye, direction), False)  # measured: faster than coherent rays
    return dr.select(hit.is_valid(), hit.prim_index, MISS)


def _corner_faces(scene: Any, views: Views) -> Array:
    eye, corner, _, _ = views.pixel_rays(*views.locate(dr.arange(mi.UInt32, len(views.pixels) // 4)))
    faces = first_face(scene, eye, corner)
    dr.eval(faces)
    return faces


@launch
def _whole_faces(pixel: Array, views: Views, corners: Array) -> Array:
    """A triangle is convex, so one that holds a pixel's four corners holds the pixel."""
    view, x, y = views.locate(pixel)
    left, top, width, height, *_ = row(views.windows, view, 8)
    inner = (x + 1 < left + width) & (y + 1 < top + height)
    right, below, both = (dr.gather(mi.UInt32, corners, pixel + step, inner) for step in (1, width, width + 1))
    same = (right == corners) & (below == corners) & (both == corners)
    return dr.select(dr.select(inner, same, corners == MISS), corners, SEVERAL_FACES)


@launch
def _on_outline(pair: Array, edge_planes: Array, views: Views, first: Array, count: Array) -> Array:
    view = pair // count
    eye = mi.Vector3f(*row(views.projections, 4 * view, 4)[:3])
    planes = row(edge_planes, first + pair - view * count, 8)
    one, other = (dr.dot(mi.Vector3f(*plane[:3]), eye) - plane[3] for plane in (planes[:4], planes[4:]))
    return one * other > -1e-10


@launch
def _draw(
    lane: Array, pair: Array, edge_ends: Array, views: Views, first: Array, count: Array, footprint: Array
) -> None:
    view = pair // count
    ends = row(edge_ends, first + pair - view * count, 8)
    eye, *matrix = vectors(row(views.projections, view, 16)[:12])
    left, top, width, height, first_pixel, *_ = row(views.windows, view, 8)
    origin, extent = mi.Vector2f(left, top), mi.Vector2f(width, height)

    # Clip to the window before dividing by depth, since an end may lie behind the eye.
    a, b = (mi.Vector3f([dr.dot(axis, mi.Vector3f(*end) - eye) for axis in matrix]) for end in (ends[:3], ends[4:7]))
    a, b = (mi.Vector3f(p.x - origin.x * p.z, p.y - origin.y * p.z, p.z) for p in (a, b))
    enter, leave = mi.Float(0), mi.Float(1)
    margins = ((p.x, p.y, extent.x * p.z - p.x, extent.y * p.z - p.y, p.z - NEAR) for p in (a, b))
    for at_a, at_b in zip(*margins, strict=True):
        crossing = dr.select((at_a < 0) & (at_b < 0), 2, at_a / (at_a - at_b))
        enter = dr.select(at_a < 0, dr.fmax(enter, crossing), enter)
        leave = dr.select(at_b < 0, dr.fmin(leave, crossing), leave)
    start, stop = (mi.Vector2f(p.x, p.y) / p.z for p in (dr.lerp(a, b, enter), dr.lerp(a, b, leave)))

    # Walk along the longer axis: within one step the edge crosses at most two pixels.
    steep = dr.abs(stop.y - start.y) > dr.abs(stop.x - start.x)
    start, stop, extent = (dr.select(steep, p.yx, p) for p in (start, stop, extent))
    along_stride, across_stride = dr.select(steep, width, 1), dr.select(steep, 1, width)
    slope = dr.select(stop.x == start.x, 0, (stop.y - start.y) / (stop.x - start.x))
    low, high = dr.fmin(start.x, stop.x), dr.fmax(start.x, stop.x)
    last = dr.select(enter <= leave, dr.fmin(high, extent.x - 1), -1)

    def mark(along: Array) -> tuple[Array]:
        for x in (dr.fmax(along, low), dr.fmin(along + 1, high)):
            across = mi.UInt32(clamp(start.y + (x - start.x) * slope, 0, extent.y - 1))
            dr.scatter(footprint, OUTLINE, first_pixel + mi.UInt32(along) * along_stride + across * across_stride)
        return (along + 1,)

    dr.while_loop((dr.floor(clamp(low, 0, extent.x - 1)),), lambda along: along <= last, mark)
