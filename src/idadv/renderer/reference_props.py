"""A mesh and a prop for stock Mitsuba: instances of shape groups, so that a pose rebuilds neither."""

from typing import Any

import mitsuba as mi
import numpy as np

from idadv.renderer.variant import matte, mitsuba_mesh
from idadv.scenes.mesh import Mesh
from idadv.scenes.props.placement import Placements
from idadv.scenes.props.prop import BODY, Prop

_KEY = (1.0, 0.0, 0.0)  # in an image of albedos, green then shows the white mesh alone, and red both objects


class StockPair:
    def __init__(self, mesh: Mesh, prop: Prop) -> None:
        self.mesh, self.prop = mesh, prop
        self.albedo_integrator = mi.load_dict({"type": "aov", "aovs": "depth:depth,albedo:albedo"}, parallel=False)
        bsdfs = {part: matte({"type": "rgb", "value": list(_KEY)}) for part in np.unique(prop.parts).tolist()}
        self._paints = {part: mi.traverse(bsdf) for part, bsdf in bsdfs.items()}
        parts = {
            f"part{part}": mitsuba_mesh(Mesh(prop.mesh.vertices, prop.mesh.faces[prop.parts == part]), bsdf)
            for part, bsdf in bsdfs.items()
        }
        self._groups = [
            mi.load_dict({"type": "shapegroup", **shapes}, parallel=False, optimize=False)
            for shapes in ({"object": mitsuba_mesh(mesh)}, parts)
        ]

    def instances(self, placement: Placements) -> dict[str, Any]:
        """A scene's entries, for a batch of one."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = placement.scale[0] * placement.rotation[0], placement.position[0]
        return {
            "mesh_group": self._groups[0],
            "prop_group": self._groups[1],
            "mesh": {"type": "instance", "group": self._groups[0]},
            "prop": {"type": "instance", "group": self._groups[1], "to_world": mi.ScalarTransform4f(matrix)},
        }

    def paint(self, body: np.ndarray) -> None:
        for part in self._paints:
            self._paint(part, (body if part == BODY else self.prop.palette[part]).tolist())

    def paint_as_key(self) -> None:
        for part in self._paints:
            self._paint(part, list(_KEY))

    @staticmethod
    def read_key(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The masks of the mesh and the prop, from what `albedo_integrator` makes of the pair painted as the key."""
        _, red, green, _ = np.moveaxis(image, -1, 0)
        return np.clip(green, 0, 1), np.clip(red - green, 0, 1)

    def _paint(self, part: int, colour: list[float]) -> None:
        self._paints[part]["brdf_0.reflectance.value"] = mi.Color3f(*colour)
        self._paints[part].update()
