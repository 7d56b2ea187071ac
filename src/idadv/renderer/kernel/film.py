"""The light in a batch's pixels: exact with no shadows, then times the share that shadow rays find to arrive.

That is the ratio estimator of Heitz, Hill and McGuire (2018), which has noise only in penumbrae. A *spot* is a pixel of
one image that shows something, and a *cell* is a spot under one light: cell = spot x lights + light. Cells are refined
one by one, so one light's penumbra costs the other lights nothing. Where objects have several paints, each light counts
once for each paint, and lights only that one.
"""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi

from idadv.config.schema import MAX_LIGHTS
from idadv.renderer.frames import GAMMA
from idadv.renderer.kernel.arrays import (
    Array,
    Four,
    Real,
    Row,
    Runs,
    Whole,
    bits,
    divide,
    launch,
    packet,
    pick,
    whole,
)
from idadv.renderer.kernel.raster import Surface
from idadv.renderer.kernel.shadows import Job, Light


@dataclass
class Image(Row):
    view: Whole
    first_pixel: Whole  # its view's
    left: Whole
    top: Whole
    width: Whole
    height: Whole
    origin: Whole  # where its top left pixel would be in the output, were its band the whole frame
    tolerance: Real
    lights: Whole


@dataclass
class Spot(Row):
    image: Whole
    x: Whole  # in the frame
    y: Whole
    place: Whole  # among the pixels of all the images' windows
    first_fragment: Whole
    fragments: Whole
    lights: Whole  # how many its image has


@dataclass
class Lit(Row):
    amounts: Four
    share: Real  # as a `Surface` has it
    paint: Whole


@dataclass
class Film:
    images: Array
    spots: Array
    paints: Array  # how many
    colours: Array  # 4 for each light of each image: red, green and blue

    def locate(self, cell: Array) -> tuple[Array, Array]:
        """Its spot, and its light among the image's."""
        group = cell // MAX_LIGHTS
        spot = dr.if_stmt((), self.paints > 1, lambda: group // dr.maximum(self.paints, 1), lambda: group)
        return spot, cell - spot * self.paints * MAX_LIGHTS

    def radiance(self, spot: Array, image: Array, values: Array) -> Array:
        """`values` has each cell's, for a light of unit radiance."""

        def add(paint: Array, total: Array) -> tuple[Array, Array]:
            colours = packet(self.colours, image * self.paints + paint, 4 * MAX_LIGHTS)
            for light, value in enumerate(packet(values, spot * self.paints + paint, MAX_LIGHTS)):
                total = dr.fma(mi.Vector3f(colours[4 * light : 4 * light + 3]), value, total)
            return paint + 1, total

        return dr.while_loop((mi.UInt32(0), mi.Vector3f(0)), lambda paint, _: paint < self.paints, add)[1]


@launch
def shows_something(place: Array, places: Runs, images: Array, fragment_counts: Array) -> Array:
    image, within = places.locate(place)
    return pick(fragment_counts, Image.read(images, image).first_pixel + within) > 0


@launch
def number_spots(
    spot: Array, shown: Array, places: Runs, images: Array, counts: Array, starts: Array, spot_at: Array
) -> tuple[Spot, Array]:
    """With each spot's count of fragments. `counts` and `starts` are those of each view's pixels."""
    number = pick(places.owners, shown)
    image, within = Image.read(images, number), shown - pick(places.starts, number)
    (y, x), pixel = divide(within, image.width), image.first_pixel + within
    count = pick(counts, pixel)
    dr.scatter(spot_at, spot, shown)
    return Spot(number, image.left + x, image.top + y, shown, pick(starts, pixel), count, image.lights), count


@launch
def light_fragments(lane: Array, fragments: Runs, film: Film, surfaces: Array, lights: Array) -> Lit:
    """For each fragment of each spot: what it reflects of each light of unit radiance, times its share of the pixel."""
    number, index = fragments.locate(lane)
    spot = Spot.read(film.spots, number)
    surface = Surface.read(surfaces, spot.first_fragment + index)

    def add(light: Array, factors: Array) -> tuple[Array, Array]:
        rectangle = Light.read(lights, spot.image * MAX_LIGHTS + light).seen_from(surface.centre)
        shines = rectangle.shines_on(surface.normal)
        factor = dr.if_stmt((), shines, lambda: rectangle.form_factor(surface.normal), lambda: mi.Float(0))
        return light + 1, dr.select(light == mi.Vector4u(*range(MAX_LIGHTS)), factor, factors)

    factors = dr.while_loop((mi.UInt32(0), mi.Vector4f(0)), lambda light, _: light < spot.lights, add)[1]
    return Lit(factors * dr.abs(surface.share), surface.share, surface.paint)


@launch
def light_cells(
    lane: Array, starts: Array, film: Film, lit: Array, weights: Array, free: Array, shadable: Array
) -> Array:
    """Sum each cell's light: that which is `free` of any shadow, and the rest. A lane has a spot's cells of one paint.

    It gives that paint's share of the pixel.
    """
    number, slot = film.locate(lane * MAX_LIGHTS)
    spot, paint, first = Spot.read(film.spots, number), slot // MAX_LIGHTS, pick(starts, number)

    def add(index: Array, sure: Array, unsure: Array, share: Array) -> tuple[Array, Array, Array, Array]:
        fragment = Lit.read(lit, first + index)
        painted = fragment.paint == paint
        is_open = (fragment.share < 0) & (film.paints == 1)  # a second object can shadow any face
        sure, unsure = sure + (fragment.amounts & is_open), unsure + (fragment.amounts & (painted & ~is_open))
        dr.scatter(weights, unsure, first * film.paints + paint * spot.fragments + index)
        return index + 1, sure, unsure, share + (dr.abs(fragment.share) & painted)

    start = mi.UInt32(0), mi.Vector4f(0), mi.Vector4f(0), mi.Float(0)
    _, sure, unsure, share = dr.while_loop(start, lambda index, *_: index < spot.fragments, add)
    dr.scatter(free, sure, lane)
    dr.scatter(shadable, unsure, lane)
    return share


def coverage_steps(size: int) -> int:
    """Of a pixel. Whole numbers can be summed in any order, but a frame's must fit 32 bits."""
    return min(2048, (1 << 31) // size**2)


@launch
def add_coverage(spot: Array, film: Film, shares: Array, steps_a_pixel: Array, coverage: Array) -> None:
    """Of each image by the first paint."""
    steps, image = whole(dr.round(pick(shares, spot * film.paints) * steps_a_pixel)), Spot.read(film.spots, spot).image
    dr.scatter_add(coverage, steps, image, mode=dr.ReduceMode.Local)  # the default bakes in a count


@launch
def list_jobs(lane: Array, cells: Array, shadable: Array, film: Film, starts: Array, noise_seed: Array) -> Job:
    number, slot = film.locate(cells)
    spot, paint, light = Spot.read(film.spots, number), slot // MAX_LIGHTS, slot % MAX_LIGHTS
    return Job(
        view=Image.read(film.images, spot.image).view,
        light=spot.image * MAX_LIGHTS + light,
        first_fragment=spot.first_fragment,
        fragments=spot.fragments,
        first_weight=(pick(starts, number) * film.paints + paint * spot.fragments) * MAX_LIGHTS + light,
        total=shadable,
        scramble=_mix(_mix(_mix(spot.x + (spot.y << 16)) + noise_seed) + light),
    )


@launch
def find_peaks(spot: Array, film: Film, values: Array, peaks: Array) -> None:
    """Each image's largest radiance, as its bits: they sort as the floats do, and a maximum needs no order."""
    image = Spot.read(film.spots, spot).image
    largest = dr.fmax(brightest(film.radiance(spot, image, values)), 1e-30)
    dr.scatter_reduce(dr.ReduceOp.Max, peaks, bits(largest), image, mode=dr.ReduceMode.Local)


@launch
def develop(lane: Array, film: Film, values: Array, peaks: Array, size: Array, output: Array) -> None:
    """Write the spots into `output`, (row, x, channel): as radiance if it holds floats, else as 8 bits."""
    spot = Spot.read(film.spots, lane)
    colour = film.radiance(lane, spot.image, values)
    if not dr.is_float_v(output):
        colour = dr.round(levels(colour / peak_of(peaks, spot.image)))
    pixel = Image.read(film.images, spot.image).origin + spot.y * size + spot.x
    for channel, value in enumerate(colour):
        dr.scatter(output, type(output)(value), pixel * 3 + channel)


def peak_of(peaks: Array, image: Array) -> Array:
    return dr.reinterpret_array(mi.Float, pick(peaks, image))


def brightest(colour: Array) -> Array:
    return dr.fmax(dr.fmax(colour.x, colour.y), colour.z)


def levels(radiance: Array) -> Array:
    return 255 * dr.exp2(dr.log2(dr.fmax(radiance, 1e-12)) / GAMMA)


def _mix(key: Array) -> Array:
    """MurmurHash3's finaliser."""
    key = (key ^ (key >> 16)) * 0x85EBCA6B
    key = (key ^ (key >> 13)) * 0xC2B2AE35
    return key ^ (key >> 16)
