"""A scene's camera, its lights, or both, as a vector to search."""

import numpy as np

from idadv.config.schema import MAX_LIGHTS, SearchSettings
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import CAMERA_NAMES, FOV, LIGHT_NAMES, UP, Scenes

SPACES = ("camera", "light", "both")

_CAMERA = len(CAMERA_NAMES)


class SceneSpace:
    """Membership is the whole scene's. A parameter whose range has no width is not searched."""

    def __init__(self, name: str, scene: Scenes, distribution: Distribution, settings: SearchSettings) -> None:
        self.name, self.scene, self.distribution = name, scene, distribution
        widths = np.concatenate([distribution.camera_widths, np.tile(distribution.light_widths, MAX_LIGHTS)])
        steps = np.full(len(widths), settings.step)
        steps[UP], steps[FOV] = settings.up_step, settings.fov_step
        lights = np.repeat(scene.used[0], len(LIGHT_NAMES)) & (name != "camera")
        self._searched = np.concatenate([np.full(_CAMERA, name != "light"), lights]) & (widths > 0)
        self.start, self.steps, self.widths = self.points(scene)[0], steps[self._searched], widths[self._searched]

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.distribution.contains(self.scenes(points))

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.points(self.distribution.project(self.scenes(points), keep_lights=self.name == "camera"))

    def scenes(self, points: np.ndarray) -> Scenes:
        rows = np.repeat(_flat(self.scene), len(points), axis=0)
        rows[:, self._searched] = points
        lights = rows[:, _CAMERA:].reshape(len(points), MAX_LIGHTS, len(LIGHT_NAMES))
        return Scenes(rows[:, :_CAMERA], lights, np.repeat(self.scene.light_count, len(points)))

    def points(self, scenes: Scenes) -> np.ndarray:
        return _flat(scenes)[:, self._searched]

    @property
    def names(self) -> list[str]:
        lights = [f"light {number + 1} {name}" for number in range(MAX_LIGHTS) for name in LIGHT_NAMES]
        return [str(name) for name in np.array([*(f"camera {name}" for name in CAMERA_NAMES), *lights])[self._searched]]


def check_space(name: str) -> None:
    if name not in SPACES:
        raise IdadvError(f"There is no space {name!r}; use camera, light or both (or frames or view, with --data).")


def _flat(scenes: Scenes) -> np.ndarray:
    return np.hstack([scenes.camera, scenes.lights.reshape(len(scenes), -1)])
