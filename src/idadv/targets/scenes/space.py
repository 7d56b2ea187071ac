"""A scene's camera, its lights, or both, as a vector to search."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple, Self, TypeVar

import numpy as np

from idadv.config.scene_parameters import Group, columns_of
from idadv.config.schema import MAX_LIGHTS, CameraRanges, LightRanges, SearchSettings
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution
from idadv.scenes.limits import Limit
from idadv.scenes.mesh import Mesh
from idadv.scenes.moves import Motion
from idadv.scenes.parameters import CAMERA_NAMES, LIGHT_NAMES, LOOK_AT, POSITION, Scenes
from idadv.targets.scenes.sketch import Sketch

GROUPS: dict[str, tuple[Group, ...]] = {"camera": ("camera",), "light": ("light",), "both": ("camera", "light")}
SPACES = tuple(GROUPS)

_Ranges = TypeVar("_Ranges", CameraRanges, LightRanges)
_PULLS, _JUST_WITHIN = 8, 0.99  # motion is nearly in proportion to a move, so one or two pulls are usual
_LIGHTS = slice(len(CAMERA_NAMES), len(CAMERA_NAMES) + MAX_LIGHTS * len(LIGHT_NAMES))


class SceneSpace:
    """Membership is the whole scene's. A parameter whose range has no width is not searched."""

    def __init__(
        self,
        name: str,
        scene: Scenes,
        distribution: Distribution,
        settings: SearchSettings,
        load_mesh: Callable[[], Mesh],
        limit: Limit | None = None,
    ) -> None:
        """A `limit` narrows the support to the scenes that near to the start."""
        self.scene, self.distribution, self.groups = scene, distribution, GROUPS[name]
        self._load_mesh, self.limit = load_mesh, limit
        self._all = numbers = _numbers(distribution, settings)
        present = numbers.lights_needed <= scene.light_count[0]
        self._searched = np.isin(numbers.groups, self.groups) & present & (numbers.widths > 0)
        self.start = self.points(scene)[0]
        self.steps, self.widths = numbers.steps[self._searched], numbers.widths[self._searched]

    @cached_property
    def motion(self) -> Motion:
        return Motion(self._load_mesh(), self.scene.camera[0])

    def contains(self, points: np.ndarray) -> np.ndarray:
        inside = self.distribution.contains(self.scenes(points))
        return inside if self.limit is None else inside & (self._limit_used(self.limit, points) <= 1)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Points beyond the limit are drawn back towards the start."""
        points = self._into_support(points)
        if self.limit is None:
            return points
        for _ in range(_PULLS):
            if not (beyond := (used := self._limit_used(self.limit, points)) > 1).any():
                return points
            shares = _JUST_WITHIN / used[beyond, None]
            points[beyond] = self._into_support(self.start + shares * (points[beyond] - self.start))
        return np.where(self.contains(points)[:, None], points, self.start)

    def without_limit(self) -> Self:
        """For telling what lies on the edge. A radius that is fixed is no edge, so it gets a little room."""
        whole, camera, lights = copy(self), self.distribution.camera, self.distribution.lights
        whole.limit, whole.distribution = None, Distribution(_with_room(camera), _with_room(lights))
        return whole

    def looks(self, points: np.ndarray) -> np.ndarray:
        return self._sketch(self.scenes(points))

    def fresh(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points drawn anew from the ranges that the rest of the scene leaves them."""
        camera, lights = self.distribution.camera, self.distribution.lights
        nearest, furthest = camera.radius
        if "camera" not in self.groups:
            nearest = furthest = float(np.linalg.norm(self.scene.camera[0, POSITION]))
        elif "light" not in self.groups and lights.look_at_factor:
            nearest = np.clip(self.scene.lights[..., LOOK_AT].max() / lights.look_at_factor, nearest, furthest)
        narrowed = Distribution(
            camera.model_copy(update={"radius": (nearest, furthest)}),
            lights.model_copy(update={"count": (int(self.scene.light_count[0]),) * 2}),
        )
        return self._into_support(self.points(narrowed.sample(int(rng.integers(2**63)), "seen", 0, count)))

    def scenes(self, points: np.ndarray) -> Scenes:
        rows = np.repeat(self._flat(self.scene), len(points), axis=0)
        rows[:, self._searched] = points
        return Scenes(
            camera=rows[:, : _LIGHTS.start],
            lights=rows[:, _LIGHTS].reshape(len(points), MAX_LIGHTS, len(LIGHT_NAMES)),
            light_count=np.repeat(self.scene.light_count, len(points)),
            scalars={each.key: rows[:, place] for place, each in enumerate(self.distribution.scalars, _LIGHTS.stop)},
        )

    def points(self, scenes: Scenes) -> np.ndarray:
        return self._flat(scenes)[:, self._searched]

    @property
    def names(self) -> list[str]:
        return list(self._all.names[self._searched].tolist())

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch(self.motion, self.scene, self.distribution, self.groups)

    def _into_support(self, points: np.ndarray) -> np.ndarray:
        return self.points(self.distribution.project(self.scenes(points), keep_lights="light" not in self.groups))

    def _limit_used(self, limit: Limit, points: np.ndarray) -> np.ndarray:
        return limit.used(self.motion, self.scene, self.scenes(points))

    def _flat(self, scenes: Scenes) -> np.ndarray:
        scalars = (scenes.scalar(each.key)[:, None] for each in self.distribution.scalars)
        return np.hstack([scenes.camera, scenes.lights.reshape(len(scenes), -1), *scalars])


def _with_room(ranges: _Ranges) -> _Ranges:
    low, high = ranges.radius
    return ranges.model_copy(update={"radius": (0.99 * low, 1.01 * high)}) if low == high else ranges


class _Numbers(NamedTuple):
    """For each number of a scene: the camera's, each light's, then the scalars."""

    names: np.ndarray
    groups: np.ndarray
    lights_needed: np.ndarray  # for a scene to have it
    steps: np.ndarray
    widths: np.ndarray


@lru_cache(maxsize=16)
def _numbers(distribution: Distribution, settings: SearchSettings) -> _Numbers:
    listed = [("camera ", 0, each) for each in columns_of("camera")]
    listed += [(f"light {light} ", light, each) for light in range(1, MAX_LIGHTS + 1) for each in columns_of("light")]
    listed += [("", 0, each) for each in distribution.scalars]
    rows = []
    for prefix, light, each in listed:
        step = getattr(settings, each.first_step) if isinstance(each.first_step, str) else each.first_step
        rows += [(prefix + name, each.group, light, float(step), distribution.width(each)) for name in each.names]
    return _Numbers(*map(np.array, zip(*rows, strict=True)))


def check_space(name: str) -> None:
    if name not in SPACES:
        raise IdadvError(f"There is no space {name!r}; use camera, light or both (or frames or view, with --data).")
