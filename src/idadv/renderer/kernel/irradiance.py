"""Light from a one-sided rectangle: the exact unshadowed amount, and sample points for its shadow."""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi
import numpy as np

from idadv.renderer.kernel.arrays import Array, clamp

# acos(s) / sqrt(1 - s^2) on [0, 1], to 1e-5. With s = cos(angle / 2), this over s is angle / sin(angle).
_ARC = np.polynomial.Chebyshev.interpolate(lambda s: np.arccos(s) / np.sqrt(1 - s * s), 6, domain=[0, 1])
_ARC_COEFFICIENTS = _ARC.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


@dataclass(frozen=True)
class Rectangle:
    """As a surface point sees it: `centre` is relative to the point, and the sides are half sides."""

    centre: Array
    across: Array
    along: Array

    def heights(self, normal: Array) -> tuple[Array, Array, Array]:
        return dr.dot(self.centre, normal), dr.dot(self.across, normal), dr.dot(self.along, normal)

    def shines_on(self, normal: Array) -> Array:
        centre, across, along = self.heights(normal)
        return (centre + dr.abs(across) + dr.abs(along) > 0) & (self._depth > 0)

    def form_factor(self, normal: Array) -> Array:
        """What a white Lambertian surface reflects of unit radiance: Lambert's formula, clipped at the horizon."""
        centre, across, along = heights = self.heights(normal)
        above = centre > dr.abs(across) + dr.abs(along)
        arcs = dr.if_stmt((), above, lambda: self._whole_arcs(normal), lambda: self._clipped_arcs(normal, *heights))
        return dr.abs(arcs) * dr.inv_two_pi

    def _whole_arcs(self, normal: Array) -> Array:
        corner, total = self.centre - self.across - self.along, mi.Float(0)
        for side in (2 * self.across, 2 * self.along, -2 * self.across, -2 * self.along):
            total, corner = total + _arc(corner, side, normal), corner + side
        return total

    def _clipped_arcs(self, normal: Array, centre: Array, across: Array, along: Array) -> Array:
        corner, height = self.centre - self.across - self.along, centre - across - along
        total, setting, rising = mi.Float(0), self.centre, self.centre
        sides = ((self.across, across), (self.along, along), (-self.across, -across), (-self.along, -along))
        for half_side, half_climb in sides:
            side, next_height = 2 * half_side, height + 2 * half_climb
            up, next_up = height > 0, next_height > 0
            crossing = clamp(dr.select(up == next_up, 0, height / (height - next_height)), 0, 1)
            begin, end = dr.select(up, 0, crossing), dr.select(next_up, 1, crossing)
            on_horizon = dr.fma(side, crossing, corner)
            total += _arc(dr.select(up, corner, on_horizon), side * (end - begin), normal)
            setting = dr.select(up & ~next_up, on_horizon, setting)
            rising = dr.select(next_up & ~up, on_horizon, rising)
            corner, height = corner + side, next_height
        return total + _arc(setting, rising - setting, normal)

    def sample(self, normal: Array, u: Array, v: Array) -> tuple[Array, Array]:
        """The way to a point of the part above the horizon, and the estimate of `form_factor` that it gives.

        Points crowd towards the nearest part, from which a light that almost touches gives nearly all.
        """
        centre, across, along = self.heights(normal)
        # Each side is turned to point upwards, so that the horizon can cut only its lower end.
        sides = dr.mulsign(self.across, across), dr.mulsign(self.along, along)
        climbs = dr.abs(across), dr.abs(along)
        lows = [dr.fmax(-(centre + climbs[1 - i]) / dr.fmax(climbs[i], 1e-20), -1) for i in (0, 1)]
        per_length = [dr.rsqrt(dr.squared_norm(side)) for side in sides]
        feet = [clamp(-dr.dot(self.centre, sides[i]) * dr.square(per_length[i]), lows[i], 1) for i in (0, 1)]
        reach = 2 * dr.norm(self.centre + sides[0] * feet[0] + sides[1] * feet[1]) + 1e-4
        u, u_weight = _crowd(u, lows[0], feet[0], reach * per_length[0])
        v, v_weight = _crowd(v, lows[1], feet[1], reach * per_length[1])
        way = self.centre + sides[0] * u + sides[1] * v
        weight = dr.fmax(dr.dot(way, normal), 0) * self._depth * u_weight * v_weight
        return way, weight * dr.inv_pi / dr.square(dr.squared_norm(way))

    @property
    def _depth(self) -> Array:
        """Positive in front of the rectangle."""
        return dr.dot(dr.cross(self.along, self.across), self.centre)


def _crowd(uniform: Array, low: Array, foot: Array, scale: Array) -> tuple[Array, Array]:
    """A point of [low, 1] with density proportional to (scale + |point - foot|)^-2, and one over that density."""
    first, last = (low - foot) / (scale + foot - low), (1 - foot) / (scale + 1 - foot)
    warped = dr.fma(last - first, uniform, first)
    stretch = dr.rcp(dr.fmax(1 - dr.abs(warped), 1e-7))
    return foot + scale * warped * stretch, scale * (last - first) * dr.square(stretch)


def _arc(start: Array, side: Array, normal: Array) -> Array:
    """The angle that a side subtends, times the cosine between `normal` and that of the plane through the side."""
    stop = start + side
    inverse_lengths = dr.rsqrt(dr.squared_norm(start) * dr.squared_norm(stop))
    squared = dr.fmax(dr.fma(dr.dot(start, stop), 0.5 * inverse_lengths, 0.5), 1e-7)
    inverse = dr.rsqrt(squared)
    half_cosine, polynomial = squared * inverse, mi.Float(_ARC_COEFFICIENTS[0])
    for coefficient in _ARC_COEFFICIENTS[1:]:
        polynomial = dr.fma(polynomial, half_cosine, coefficient)
    return dr.dot(dr.cross(start, side), normal) * inverse_lengths * polynomial * inverse
