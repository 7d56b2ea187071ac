"""Where a prop stands in each scene, and how to choose a place that the camera sees."""

from dataclasses import dataclass

import numpy as np

from idadv.scenes.parameters import FOV, POSITION, Scenes, camera_axes
from idadv.scenes.props.prop import Prop

POSE_NAMES = ("across", "down", "size", "turn", "tilt", "roll")

_SIZES = (0.4, 0.52)  # the diameter of the prop's ball, as a share of the field of view
_TURNS = np.array([35, 20, 40])  # the most degrees of turn, tilt and roll, each way, from facing the camera
_OBJECT_RADIUS = 0.5  # every prepared mesh lies in this ball
_SPOTS_TRIED = 6


@dataclass(frozen=True, eq=False)
class Placements:
    """One for each scene: a prop's point p lies at position + scale x rotation p. In float32, as they are rendered."""

    position: np.ndarray  # (N, 3)
    rotation: np.ndarray  # (N, 3, 3)
    scale: np.ndarray  # (N,)
    colour: np.ndarray  # (N, 3) the albedo of the prop's body

    def __post_init__(self) -> None:
        for name, shape in (("position", (3,)), ("rotation", (3, 3)), ("scale", ()), ("colour", (3,))):
            values = np.asarray(getattr(self, name), np.float32)
            if values.shape != (len(self), *shape) or not np.isfinite(values).all():
                raise ValueError(f"A placement's {name} must be finite and of shape {(len(self), *shape)}.")
            object.__setattr__(self, name, values)
        rigid = np.allclose(self.rotation @ self.rotation.swapaxes(1, 2), np.eye(3), atol=1e-5)
        if not rigid or (np.linalg.det(self.rotation) < 0).any():
            raise ValueError("A placement's rotation must be a rotation matrix, which neither stretches nor mirrors.")
        if (self.scale <= 0).any() or (self.colour < 0).any() or (self.colour > 1).any():
            raise ValueError("A placement's scale must be above 0, and its colour from 0 to 1.")

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Placements":
        return Placements(self.position[rows], self.rotation[rows], self.scale[rows], self.colour[rows])

    def carry(self, points: np.ndarray) -> np.ndarray:
        """A prop's points (V, 3), as they lie in each scene (N, V, 3)."""
        turned = np.asarray(points, np.float64) @ self.rotation.swapaxes(1, 2)
        return np.asarray(self.position[:, None] + self.scale[:, None, None] * turned)


def sample_placements(scenes: Scenes, prop: Prop, seed: int) -> Placements:
    """Random poses in the prop's own colour, as clear of the object as a few tries allow.

    Each depends on the seed and its own scene's camera alone.
    """
    words = np.ascontiguousarray(scenes.camera).view(np.uint32).tolist()
    count = _SPOTS_TRIED * len(POSE_NAMES)
    bits = np.array([np.random.Philox(np.random.SeedSequence([seed, *key])).random_raw(count) for key in words], "u8")
    tries = (bits.reshape(len(scenes), _SPOTS_TRIED, len(POSE_NAMES)) >> np.uint64(11)) * 2.0**-53
    tries[:, :, 2:] = tries[:, :1, 2:]  # or the smallest sizes would win

    eye = scenes.camera[:, POSITION].astype(np.float64)
    distance = np.linalg.norm(eye, axis=1)
    object_angle = np.arcsin(np.minimum(_OBJECT_RADIUS / distance, 1))
    overlaps = []
    for poses in tries.swapaxes(0, 1):
        direction, angle = _cone(scenes, poses)
        apart = np.arccos(np.clip(-(direction * eye).sum(axis=1) / distance, -1, 1))
        overlaps.append(np.maximum(angle + object_angle - apart, 0))
    chosen = tries[np.arange(len(scenes)), np.argmin(overlaps, axis=0)]
    return place(scenes, chosen, np.tile(prop.colour, (len(scenes), 1)))


def place(scenes: Scenes, poses: np.ndarray, colours: np.ndarray) -> Placements:
    """Placements from poses (N, 6) in the unit cube, which say how the prop looks from each camera: see POSE_NAMES.

    The prop is wholly in the frame. It stands as near to the object as it can without touching it or being hidden
    by it, since the lights are aimed there: beside a far object, and in front of one that fills the frame.
    """
    from scipy.spatial.transform import Rotation  # slow to import, and every renderer imports this file

    direction, angle = _cone(scenes, poses)
    eye = scenes.camera[:, POSITION].astype(np.float64)
    distance = np.linalg.norm(eye, axis=1)
    clearance = np.minimum(_OBJECT_RADIUS, 0.8 * distance)  # a camera may stand on the object's very ball
    # At depth t the two balls touch where t^2 cos^2(angle) - 2 t closing + tangent^2 = 0. Of two balls that are
    # apart, the one with the shorter tangent from the eye is in front, and that bounds t where they never touch.
    tangent = np.sqrt(distance**2 - clearance**2)
    closing = np.maximum(clearance * np.sin(angle) - (direction * eye).sum(axis=1), tangent * np.cos(angle))
    depth = tangent**2 / (closing + np.sqrt(np.maximum(closing**2 - (tangent * np.cos(angle)) ** 2, 0)))

    right = camera_axes(scenes.camera)[0]
    up = np.cross(right, direction)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    facing = np.stack([np.cross(direction, up), up, -direction], axis=2)
    turned = Rotation.from_euler("yxz", (2 * poses[:, 3:] - 1) * _TURNS, degrees=True).as_matrix()
    return Placements(eye + depth[:, None] * direction, facing @ turned, 2 * depth * np.sin(angle), colours)


def _cone(scenes: Scenes, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit direction from each camera to the prop's ball, and the ball's angular radius."""
    if poses.shape != (len(scenes), len(POSE_NAMES)) or not ((poses >= 0) & (poses <= 1)).all():
        raise ValueError(f"Poses must be of shape {(len(scenes), len(POSE_NAMES))}, with every number from 0 to 1.")
    right, down, forward = camera_axes(scenes.camera)
    half_fov = np.radians(scenes.camera[:, [FOV]].astype(np.float64)) / 2
    angle = half_fov * np.interp(poses[:, [2]], (0, 1), _SIZES)
    offset = np.tan((2 * poses[:, :2] - 1) * (half_fov - angle))
    direction = forward + right * offset[:, :1] + down * offset[:, 1:]
    # Off both axes a ball comes nearer to the frame's sides than its offsets say, so it shrinks a little.
    length = np.linalg.norm(direction, axis=1, keepdims=True)
    room = (np.sin(half_fov) - np.abs(offset).max(axis=1, keepdims=True) * np.cos(half_fov)) / length
    return direction / length, np.minimum(angle, np.arcsin(room))[:, 0]
