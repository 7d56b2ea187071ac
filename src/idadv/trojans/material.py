"""The clean images that triggers are added to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from idadv.data.images import Images
from idadv.scenes.parameters import Scenes
from idadv.trojans.art.clutter import Clutter


@dataclass(frozen=True, eq=False)
class Material:
    """Some `rows` of a set, as `Images`. A rendered set's come with what each shows, so they can be rendered again."""

    images: Images
    rows: np.ndarray
    held_out: bool
    meshes: np.ndarray | None = None
    scenes: Scenes | None = None
    clutter: Clutter | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> Sequence[str]:
        return self.images.classes

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.images.labels[self.rows])

    def read(self, indices: np.ndarray) -> np.ndarray:
        return self.on_background(self.images.read(self.rows[indices]), indices)

    def on_background(self, rendered: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Give new renders the backgrounds of these images."""
        return self.clutter.behind(rendered, indices) if self.clutter else rendered

    def shown(self, indices: np.ndarray) -> tuple[np.ndarray, Scenes]:
        if self.meshes is None or self.scenes is None:
            raise ValueError("photos have no scenes")
        return self.meshes[indices], self.scenes[indices]

    def cluttered(self, clutter: Clutter) -> "Material":
        return replace(self, clutter=clutter)


def drawn_evenly(candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """In shuffled passes, so that none is drawn twice until all have been drawn once."""
    passes = [rng.permutation(candidates) for _ in range(-(-count // len(candidates)))]
    return np.concatenate(passes)[:count]
