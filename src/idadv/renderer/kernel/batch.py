"""Render one batch, of any of an atlas's meshes. Lists of work stay on the device; only their lengths come back."""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi
import numpy as np

from idadv.config.schema import MAX_LIGHTS
from idadv.renderer.kernel import film as films
from idadv.renderer.kernel import penumbrae, shadows
from idadv.renderer.kernel.arrays import NONE, Array, expand, opaque, pick, upload, zeros
from idadv.renderer.kernel.atlas import Atlas
from idadv.renderer.kernel.film import Film, Image, Spot
from idadv.renderer.kernel.raster import Fragments, Pattern, Raster
from idadv.renderer.kernel.views import Layout, starts_of, upload_views
from idadv.renderer.sampling import Sampling
from idadv.scenes.parameters import COLOUR, POSITION, SIZE, Scenes, light_axes

_ROUNDS = 3  # of shadow rays; a fourth was measured to gain nothing
_USUAL_WINDOW = 50**2  # pixels, at which a quality's tolerance holds as it stands


@dataclass(frozen=True)
class Batch:
    """N images of V views. Images that differ only in their lights share a view, and all that it sees."""

    atlas: Atlas
    layout: Layout
    view: np.ndarray  # (N,) each image's
    scenes: Scenes
    albedos: np.ndarray  # (N, paints, 3)
    size: int
    max_lanes: int

    def render(self, sampling: Sampling, *, linear: bool, whole: bool) -> "Exposure":
        """`whole` frames, or only the rows of their windows."""
        windows, count = self.layout.windows[self.view], len(self.view)
        tops, heights = (np.zeros(count, int), np.full(count, self.size)) if whole else windows[:, 1::2].T
        output = zeros(mi.Float if linear else mi.UInt8, int(heights.sum()) * self.size * 3)
        views, pattern = upload_views(self.atlas, self.layout, self.size), Pattern.of(sampling.noise_seed, mi.variant())
        fragments = Raster(self.atlas, self.layout, views, pattern, self.max_lanes).fragments()
        if fragments is None:
            return Exposure(output, tops, heights, np.zeros(count, np.float32))
        film, spot_at, counts = self._film(fragments, sampling, (starts_of(heights) - tops) * self.size)

        of_spots, lights, paints = expand(counts), self._lights(), self.albedos.shape[1]
        assert of_spots is not None
        lit = films.light_fragments(len(of_spots), of_spots, film, fragments.surfaces, lights)
        weights = dr.empty(mi.Float, len(of_spots) * paints * MAX_LIGHTS)
        values, shadable = (dr.empty(mi.Float, len(counts) * paints * MAX_LIGHTS) for _ in range(2))
        covered, steps = zeros(mi.UInt32, count), films.coverage_steps(self.size)
        shares = films.light_cells(len(counts) * paints, of_spots.starts, film, lit, weights, values, shadable)
        films.add_coverage(len(counts), film, shares, opaque(float(steps)), covered)
        if len(numbers := dr.compress(shadable > 0)):
            cells = penumbrae.Cells(numbers, pick(values, numbers), pick(shadable, numbers))
            seed = opaque(sampling.noise_seed)
            jobs = films.list_jobs(len(numbers), numbers, cells.shadable, film, of_spots.starts, seed)
            points = pattern.points, shadows.ray_table(mi.variant())
            objects = views.cameras, views.poses, self.layout.slots.shape[1]
            aim = shadows.Aim(jobs, weights, fragments.patches, lights, *objects, *points)
            self._add_shadows(film, spot_at, cells, aim, values, sampling)
        films.develop(len(counts), film, values, self._peaks(film, values), opaque(self.size), output)
        coverage = (covered.numpy() / (steps * self.size**2)).astype(np.float32)
        return Exposure(output, tops, heights, coverage, film.spots, shares)

    def _film(self, fragments: Fragments, sampling: Sampling, origins: np.ndarray) -> tuple[Film, Array, Array]:
        """With the spot at each pixel of the images' windows, and each spot's count of fragments."""
        pixels, (left, top, width, height) = self.layout.pixels[self.view], self.layout.windows[self.view].T
        images = Image.table(
            view=self.view,
            first_pixel=starts_of(self.layout.pixels)[self.view],
            left=left,
            top=top,
            width=width,
            height=height,
            lights=self.scenes.light_count,
            origin=origins % (1 << 32),
            tolerance=sampling.tolerance * (pixels / _USUAL_WINDOW) ** 0.25,  # a small object's pixels count for more
        )
        places = expand(upload(pixels))
        assert places is not None
        shown = dr.compress(films.shows_something(len(places), places, images, fragments.counts))
        spot_at = dr.opaque(mi.UInt32, NONE, len(places))
        starts = dr.prefix_sum(fragments.counts)
        spots, counts = films.number_spots(len(shown), shown, places, images, fragments.counts, starts, spot_at)
        colours = self.albedos[:, :, None] * (self.scenes.lights[..., COLOUR] * self.scenes.used[..., None])[:, None]
        colours = upload(np.pad(colours.reshape(-1, 3), ((0, 0), (0, 1))))
        return Film(images, spots, opaque(self.albedos.shape[1]), colours), spot_at, counts

    def _lights(self) -> Array:
        lights = self.scenes.lights.reshape(-1, self.scenes.lights.shape[2])
        across, along, _ = light_axes(lights)
        width, height = lights[:, SIZE].T[..., None] / 2
        return shadows.Light.table(centre=lights[:, POSITION], across=across * width, along=along * height)

    def _add_shadows(
        self, film: Film, spot_at: Array, cells: penumbrae.Cells, aim: shadows.Aim, values: Array, sampling: Sampling
    ) -> None:
        jobs, spots = len(cells.numbers), Spot.count(film.spots)
        neighbours, found = dr.empty(mi.UInt32, 8 * spots), penumbrae.Shadow.zeros(len(values))
        penumbrae.find_neighbours(spots, film, spot_at, neighbours)
        tally = shadows.Tally(zeros(mi.UInt32, jobs), zeros(mi.Float, jobs), zeros(mi.Float, jobs))
        rounds, first = (_ROUNDS, sampling.least) if sampling.tolerance > 0 else (1, sampling.most)
        wanted = dr.opaque(mi.UInt32, first, jobs)
        while more := shadows.trace(self.atlas, aim, tally, wanted, self.max_lanes):
            tally, rounds = more, rounds - 1
            penumbrae.record(jobs, cells, tally, found, values)
            if not rounds:
                break
            known = film, neighbours, found, values, self._peaks(film, values)
            wanted = penumbrae.rays_wanted(jobs, cells, tally.rays, *known, opaque(sampling.most))
        if sampling.smooth:
            penumbrae.smooth(jobs, cells, film, neighbours, found, values)

    def _peaks(self, film: Film, values: Array) -> Array:
        peaks = zeros(mi.UInt32, len(self.view))
        films.find_peaks(Spot.count(film.spots), film, values, peaks)
        return peaks


@dataclass(frozen=True)
class Exposure:
    output: Array  # flat, on the device: (the images' rows, x, channel)
    tops: np.ndarray  # each image's first row there
    heights: np.ndarray
    coverage: np.ndarray
    spots: Array = None
    shares: Array = None  # for each cell, the share of its pixel that shows its paint

    def masks(self, size: int) -> np.ndarray:
        """(2, N, H, W): the share of each pixel that shows the first paint, and that shows any other."""
        masks = np.zeros((2, len(self.tops), size, size), np.float32)
        if self.spots is not None:
            spots = Spot.columns(self.spots)
            shares = self.shares.numpy().reshape(len(spots.x), -1)
            masks[:, spots.image, spots.y, spots.x] = shares[:, 0], shares[:, 1:].sum(axis=1)
        return np.minimum(masks, 1)
