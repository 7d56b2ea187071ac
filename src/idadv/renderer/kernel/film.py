"""Running sums for a batch of images, the error left in them, and the finished pixels.

Each view is lit by the same number of light sets, which share its camera rays. A *spot* is a pixel under one
set, and a *cell* is a spot under one of the set's four lights: cell = (pixel x sets + set) x 4 + light.
Cells are refined one by one, so one light's penumbra costs the other lights nothing.
"""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi

from idadv.config.schema import MAX_LIGHTS
from idadv.renderer.frames import GAMMA
from idadv.renderer.kernel.arrays import Array, launch, row
from idadv.renderer.kernel.footprint import OUTLINE
from idadv.renderer.kernel.views import Views

_UNSEEN_SLIVER = 0.05  # of a light's brightest: the contrast assumed wherever an outline crosses a pixel
_PEAK_WEIGHT = 4


@dataclass
class Film:
    views: Views
    sets: Array  # light sets for each view
    colours: Array  # 4 a light: red, green, blue, and about the most that a surface can reflect of it
    sums: Array  # 4 a cell, as `shade` gives them
    values: Array  # each cell's estimate, for a light of unit radiance

    def locate(self, spot: Array) -> tuple[Array, Array, Array, Array]:
        """View, image, x and y."""
        pixel = spot // self.sets
        view, x, y = self.views.locate(pixel)
        return view, (view - pixel) * self.sets + spot, x, y

    def radiance(self, spot: Array, image: Array) -> Array:
        colours = row(self.colours, image, 4 * MAX_LIGHTS)
        values = row(self.values, spot, MAX_LIGHTS)
        return sum(mi.Vector3f(colours[4 * light : 4 * light + 3]) * value for light, value in enumerate(values))

    def difference(self, cell: Array, other: Array, active: Array) -> Array:
        """How far apart two cells' estimates are. An inactive one counts as dark."""
        return dr.abs(dr.gather(mi.Float, self.values, other, active) - dr.gather(mi.Float, self.values, cell))

    def variance(self, cell: Array, samples: Array) -> Array:
        value = dr.gather(mi.Float, self.values, cell)
        return dr.abs(row(self.sums, cell, 4)[3] / samples - dr.square(value))


@dataclass
class TintedFilm(Film):
    """For surfaces that are not all white: a cell's value is multiplied by the mean albedo where its light arrived."""

    tint_sums: Array  # 4 a cell, as `prop_rays.shade` gives them
    tints: Array  # 4 a cell: the mean red, green and blue, and the sum of their variances

    def radiance(self, spot: Array, image: Array) -> Array:
        colours = row(self.colours, image, 4 * MAX_LIGHTS)
        return sum(
            mi.Vector3f(colours[4 * light : 4 * light + 3]) * self._tinted(spot * MAX_LIGHTS + light)
            for light in range(MAX_LIGHTS)
        )

    def difference(self, cell: Array, other: Array, active: Array) -> Array:
        return _brightest(dr.abs(self._tinted(other, active) - self._tinted(cell)))

    def variance(self, cell: Array, samples: Array) -> Array:
        of_colour = dr.square(dr.gather(mi.Float, self.values, cell)) * row(self.tints, cell, 4)[3]
        return super().variance(cell, samples) + of_colour

    def _tinted(self, cell: Array, active: Array = True) -> Array:
        return mi.Vector3f(row(self.tints, cell, 4, active)[:3]) * dr.gather(mi.Float, self.values, cell, active)


def add(film: Film, cells: Array, sums: list[Array], samples: Array) -> None:
    """Not a recorded launch, since a replay copies every array that it writes to."""
    total = mi.Vector4f(row(film.sums, cells, 4)) + mi.Vector4f(sums)
    dr.eval(total)
    unshadowed, arrived, sent, _ = total
    dr.scatter(film.sums, total, cells)
    dr.scatter(film.values, unshadowed * dr.select(sent > 0, arrived / sent, 0) / samples, cells)
    dr.eval()


def add_tints(film: TintedFilm, cells: Array, sums: Array) -> None:
    """Call it after `add`."""
    total = mi.Vector4f(row(film.tint_sums, cells, 4)) + sums
    dr.eval(total)
    arrived = row(film.sums, cells, 4)[1]
    mean = dr.select(arrived > 0, total / arrived, 0)
    dr.scatter(film.tint_sums, total, cells)
    dr.scatter(film.tints, mi.Vector4f(*mean.xyz, dr.abs(mean.w - dr.squared_norm(mean.xyz))), cells)
    dr.eval()


@launch
def find_peaks(lane: Array, film: Film, spots: Array, peaks: Array) -> None:
    """Each image's largest radiance, as its bits: they sort as the floats do, and a maximum needs no order."""
    image = film.locate(spots)[1]
    brightest = dr.fmax(_brightest(film.radiance(spots, image)), 1e-30)
    bits = dr.reinterpret_array(mi.UInt32, brightest)
    dr.scatter_reduce(dr.ReduceOp.Max, peaks, bits, image, mode=dr.ReduceMode.Local)  # the default bakes in a count


@launch
def errors(lane: Array, film: Film, cells: Array, samples: Array, peaks: Array, footprint: Array) -> Array:
    """The error that each cell is expected to leave in its pixel, in 8-bit levels."""
    spot = cells // MAX_LIGHTS
    view, image, x, y = film.locate(spot)
    left, top, width, height, *_ = row(film.views.windows, view, 8)
    *colour, brightest = row(film.colours, image * MAX_LIGHTS + cells % MAX_LIGHTS, 4)

    # Samples that all agree may have missed a sliver: of what lies in the next pixel or, on an outline, of anything.
    contrast = (_UNSEEN_SLIVER * brightest) & (dr.gather(mi.UInt32, footprint, spot // film.sets) == OUTLINE)
    stride = film.sets * MAX_LIGHTS
    for inside, neighbour in (
        (x > left, cells - stride),
        (x + 1 < left + width, cells + stride),
        (y > top, cells - stride * width),
        (y + 1 < top + height, cells + stride * width),
    ):
        contrast = dr.fmax(contrast, film.difference(cells, neighbour, inside))
    variance = film.variance(cells, samples) + dr.square(contrast) / samples
    error = mi.Vector3f(colour) * dr.sqrt(variance) * dr.power(samples, -0.75)  # how an edge converges on a lattice

    radiance, peak = film.radiance(spot, image), _peak(peaks, image)
    levels = dr.norm(_levels((radiance + error) / peak) - _levels(radiance / peak)) * 3**-0.5
    # The image is divided by its brightest pixel, so an error there spoils all the others.
    return levels * dr.select(_brightest(radiance + error) > 0.9 * peak, _PEAK_WEIGHT, 1)


@launch
def develop(lane: Array, film: Film, spots: Array, peaks: Array, size: Array, frames: Array) -> None:
    """Write the spots into `frames`, (image, y, x, channel): as radiance if it holds floats, else as 8 bits."""
    _, image, x, y = film.locate(spots)
    colour = film.radiance(spots, image)
    if not dr.is_float_v(frames):
        colour = dr.round(_levels(colour / _peak(peaks, image)))
    for channel, value in enumerate(colour):
        dr.scatter(frames, type(frames)(value), ((image * size + y) * size + x) * 3 + channel)


def _peak(peaks: Array, image: Array) -> Array:
    return dr.reinterpret_array(mi.Float, dr.gather(mi.UInt32, peaks, image))


def _brightest(colour: Array) -> Array:
    return dr.fmax(dr.fmax(colour.x, colour.y), colour.z)


def _levels(radiance: Array) -> Array:
    return 255 * dr.exp2(dr.log2(dr.fmax(radiance, 1e-12)) / GAMMA)
