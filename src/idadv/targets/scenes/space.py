"""A scene's camera, its lights, or both, as a vector to search."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idadv.config.scene_parameters import Group, columns_of
from idadv.config.schema import MAX_LIGHTS, SearchSettings
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import CAMERA_NAMES, LIGHT_NAMES, Scenes

GROUPS: dict[str, tuple[Group, ...]] = {"camera": ("camera",), "light": ("light",), "both": ("camera", "light")}
SPACES = tuple(GROUPS)

_LIGHTS = slice(len(CAMERA_NAMES), len(CAMERA_NAMES) + MAX_LIGHTS * len(LIGHT_NAMES))


class SceneSpace:
    """Membership is the whole scene's. A parameter whose range has no width is not searched."""

    def __init__(self, name: str, scene: Scenes, distribution: Distribution, settings: SearchSettings) -> None:
        self.scene, self.distribution, self._groups = scene, distribution, GROUPS[name]
        self._all = numbers = _numbers(distribution, settings)
        present = numbers.lights_needed <= scene.light_count[0]
        self._searched = np.isin(numbers.groups, self._groups) & present & (numbers.widths > 0)
        self.start = self.points(scene)[0]
        self.steps, self.widths = numbers.steps[self._searched], numbers.widths[self._searched]

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.distribution.contains(self.scenes(points))

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.points(self.distribution.project(self.scenes(points), keep_lights="light" not in self._groups))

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

    def _flat(self, scenes: Scenes) -> np.ndarray:
        scalars = (scenes.scalar(each.key)[:, None] for each in self.distribution.scalars)
        return np.hstack([scenes.camera, scenes.lights.reshape(len(scenes), -1), *scalars])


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
