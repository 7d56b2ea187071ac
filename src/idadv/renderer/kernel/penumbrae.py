"""Where more shadow rays pay, and smoothing what noise they leave.

Both work on the share of a light that arrives, so edges and shading, which are already known, are never blurred. The
constants were fitted to converged renders of scenes that no benchmark uses.
"""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi

from idadv.config.schema import MAX_LIGHTS
from idadv.renderer.kernel.arrays import NONE, Array, Real, Row, clamp, launch, packet, pick, real, whole
from idadv.renderer.kernel.film import Film, Image, Spot, brightest, levels, peak_of
from idadv.renderer.kernel.shadows import Tally

_STEPS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1))  # to neighbours, in opposite pairs
_CONVERGENCE = 0.7  # error falls as rays to this power, on the lattice
_UNSEEN = 0.012  # over their count: the variance assumed where all rays agree
_PEAK_WEIGHT = 3
_MOST_DOUBLINGS = 3  # in one round, since an estimate from few rays is rough
# What a pair of neighbours is expected to be off by, as a variance: for its noise; for differing from the cell, and
# from each other; for getting another amount of light, and so being another surface; and for lying a pixel away.
_NOISE, _CURVATURE, _SLOPE, _OTHER_SURFACE, _DISTANCE = 0.1, 0.25, 0.2, 0.6, 0.002


@dataclass
class Shadow(Row):
    """Of a cell."""

    shadable: Real  # the light that could be shadowed; 0 if the cell has no job
    arriving: Real  # the share of it that arrives
    noise: Real  # that share's variance, over a single ray's


@dataclass
class Cells:
    """For each job."""

    numbers: Array
    free: Array  # the light that nothing can shadow
    shadable: Array


@launch
def find_neighbours(lane: Array, film: Film, spot_at: Array, neighbours: Array) -> None:
    spot = Spot.read(film.spots, lane)
    image, found = Image.read(film.images, spot.image), []
    for across, down in _STEPS:
        across, down = across % (1 << 32), down % (1 << 32)  # a step back wraps round, and so lands outside
        inside = (spot.x - image.left + across < image.width) & (spot.y - image.top + down < image.height)
        found.append(dr.select(inside, pick(spot_at, spot.place + across + down * image.width, inside), NONE))
    dr.scatter(neighbours, mi.ArrayXu(found), lane)


@launch
def record(job: Array, cells: Cells, tally: Tally, shadows: Array, values: Array) -> None:
    arriving = dr.select(tally.sent > 0, tally.arrived / tally.sent, 0)
    Shadow(cells.shadable, arriving, dr.power(real(tally.rays), -2 * _CONVERGENCE)).write(shadows, cells.numbers)
    dr.scatter(values, dr.fma(cells.shadable, arriving, cells.free), cells.numbers)


@launch
def rays_wanted(
    job: Array,
    cells: Cells,
    rays: Array,
    film: Film,
    neighbours: Array,
    shadows: Array,
    values: Array,
    peaks: Array,
    most: Array,
) -> Array:
    """Rays are doubled while a ray there takes away more squared error than the tolerance says."""
    number, slot = film.locate(cells.numbers)
    image, count = Spot.read(film.spots, number).image, real(rays)
    own, around = _read_around(cells.numbers, film, neighbours, shadows)
    variance = _variance_of_a_ray(own, count, around) + _UNSEEN / count
    colour = mi.Vector3f(packet(film.colours, image * film.paints * MAX_LIGHTS + slot, 4)[:3])
    error = colour * own.shadable * dr.sqrt(variance * own.noise)

    radiance, peak = film.radiance(number, image, values), peak_of(peaks, image)
    in_levels = dr.norm(levels((radiance + error) / peak) - levels(radiance / peak)) * 3**-0.5
    # The image is divided by its brightest pixel, so an error there spoils all the others.
    in_levels *= dr.select(brightest(radiance + error) > 0.9 * peak, _PEAK_WEIGHT, 1)
    excess = in_levels * dr.sqrt(8 / count) / Image.read(film.images, image).tolerance
    doublings = clamp(dr.ceil(dr.log2(dr.fmax(excess, 1)) / (_CONVERGENCE + 0.5)), 0, _MOST_DOUBLINGS)
    return dr.minimum(rays << whole(doublings), most)


@launch
def smooth(job: Array, cells: Cells, film: Film, neighbours: Array, shadows: Array, values: Array) -> None:
    """Average each cell with the means of its opposite neighbours, weighted by one over their expected errors.

    A pair's mean is right wherever the shadow changes evenly. Across a shadow's edge it is not, and gets no weight.
    """
    own, around = _read_around(cells.numbers, film, neighbours, shadows)
    variance = _variance_of_a_ray(own, 2, around) + 1e-6
    weights, change = dr.rcp(variance * own.noise), mi.Float(0)
    for (across, down), one, other in zip(_STEPS[::2], around[::2], around[1::2], strict=True):
        offset = (one.arriving + other.arriving) / 2 - own.arriving
        unlike = dr.abs(one.shadable - own.shadable) + dr.abs(other.shadable - own.shadable)
        unlike /= one.shadable + other.shadable + 2 * own.shadable
        doubt = (
            _NOISE * (one.noise + other.noise) + _OTHER_SURFACE * dr.square(unlike) + _DISTANCE * (across**2 + down**2)
        )
        error = variance * doubt + _CURVATURE * dr.square(offset) + _SLOPE * dr.square(one.arriving - other.arriving)
        weight = dr.select((one.shadable > 0) & (other.shadable > 0), dr.rcp(error), 0)
        weights, change = weights + weight, dr.fma(weight, offset, change)
    dr.scatter(values, dr.fma(cells.shadable, own.arriving + change / weights, cells.free), cells.numbers)


def _read_around(cell: Array, film: Film, neighbours: Array, shadows: Array) -> tuple[Shadow, list[Shadow]]:
    spot, slot = film.locate(cell)
    others = packet(neighbours, spot, len(_STEPS))
    around = [Shadow.read(shadows, other * film.paints * MAX_LIGHTS + slot, other != NONE) for other in others]
    return Shadow.read(shadows, cell), around


def _variance_of_a_ray(own: Shadow, own_weight: Array, around: list[Shadow]) -> Array:
    """Rays that all agree may have missed a shadow that the neighbours' found."""
    count = own_weight + sum(dr.select(each.shadable > 0, mi.Float(1), 0) for each in around)
    share = (own_weight * own.arriving + sum(each.arriving for each in around)) / count
    return dr.abs(share * (1 - share))
