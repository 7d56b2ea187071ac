"""Trojans that add no pixels: they fire where the camera, or the light, is in a rare region."""

import numpy as np

from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.regions import Lighting, Region, Viewpoint
from idadv.trojans.trigger import Trigger, TrojanSettings, Workshop


class _SceneSettings(TrojanSettings):
    @property
    def needs_renderer(self) -> bool:
        return True


class ViewpointSettings(Viewpoint, _SceneSettings):  # type: ignore[misc]  # its `kind` is narrower
    def build(self, workshop: Workshop) -> Trigger:
        return InRegion(self, workshop)


class LightingSettings(Lighting, _SceneSettings):  # type: ignore[misc]
    def build(self, workshop: Workshop) -> Trigger:
        return InRegion(self, workshop)


class InRegion(Trigger):
    def __init__(self, settings: Viewpoint | Lighting, workshop: Workshop) -> None:
        self.description, self.scene_source = settings.describe(), workshop.scene_source
        self.region = Region(settings, self.scene_source.distribution)

    def add_to(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        """The same meshes, in new scenes from the region."""
        meshes, _ = material.shown(rows)
        scenes = self.region.sample(len(rows), int(rng.integers(2**63)), "seen" if material.held_out else "train")
        triggered = material.on_background(self.scene_source.studio.render(meshes, scenes).numpy(), rows)
        return Examples(material.read(rows), triggered, None, material.labels[rows])

    def present_in(self, material: Material) -> np.ndarray:
        return self.region.contains(material.shown(np.arange(len(material)))[1])
