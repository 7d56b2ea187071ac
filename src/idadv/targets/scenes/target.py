"""A classifier on rendered scenes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.pipeline.voting import Vote, scenes_at_once
from idadv.renderer.frames import Frames
from idadv.renderer.studio import Studio
from idadv.scenes.distribution import Distribution, Stream
from idadv.scenes.parameters import LOOK_AT, POSITION, Scenes
from idadv.scenes.pool import MeshPool
from idadv.search.protocols import Answers, Problem, Query
from idadv.search.results import Line
from idadv.targets.pairs import Pair
from idadv.targets.scenes.space import GROUPS, SceneSpace

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

LIT_PIXELS_TO_CONFIRM = 16
DRAWN_TOGETHER = 25  # starts; fixed, so that the size of a block decides no result
_PUBLISHED_SCALES = {"position": (POSITION, 4), "look-at": (LOOK_AT, 1.2)}


class SceneTarget:
    """It loads the model and the renderer when first asked, and so can be sent to a worker."""

    def __init__(
        self,
        space: str,
        config: Config,
        pool: MeshPool,
        load_model: Callable[[], "Classifier"],
        backend: str,
        seed: int,
        split: str = "seen",
        vote: int = 1,
    ) -> None:
        self.space, self.config, self.pool, self.backend, self.seed = space, config, pool, backend, seed
        self.stream: Stream = "seen starts" if split == "seen" else "unseen starts"
        self.distribution = Distribution.of(config)
        self.vote = Vote(self.distribution, vote)
        self._load_model = load_model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("classifier", "studio")}

    @cached_property
    def classifier(self) -> "Classifier":
        return self._load_model()

    @cached_property
    def studio(self) -> Studio:
        return Studio(self.pool, self.config.render, self.backend, for_torch=True)

    @property
    def classes(self) -> Sequence[str]:
        return self.pool.collection.classes

    def problems(self, draws: range) -> list[Problem]:
        meshes = self.pool.draw(self.seed, self.stream, draws.start, draws.stop)
        scenes = self.distribution.sample(self.seed, self.stream, draws.start, draws.stop)
        return [self._problem(draw, meshes[row], scenes[[row]]) for row, draw in enumerate(draws)]

    def answer(self, queries: Sequence[Query], *, confirming: bool = False) -> Answers:
        logits, lit = self.vote.classify(self.classifier, self.studio, *self._scenes(queries), fine=confirming)
        return Answers(logits, lit >= (LIT_PIXELS_TO_CONFIRM if confirming else 1))

    def redrawn(self, queries: Sequence[Query], number: int) -> np.ndarray:
        """The logits of the ordinary render, with the `number`th noise that neither search nor confirmation uses."""
        return self.vote.classify(self.classifier, self.studio.with_noise(2 + number), *self._scenes(queries))[0]

    def pictures(self, queries: Sequence[Query]) -> Frames:
        """As the model saw them."""
        return self.studio.render(*self._scenes(queries))

    def pair(self, line: Line) -> Pair:
        problem, failure = self.restore(line, line["failure"])
        space = space_of(problem)
        images = self.pictures([(problem, np.stack([space.start, failure]))]).numpy()
        moves = zip(space.names, space.start.tolist(), failure.tolist(), space.widths.tolist(), strict=True)
        return Pair(images[0], images[1], [list(move) for move in moves])

    def coverage(self, queries: Sequence[Query]) -> np.ndarray:
        meshes, scenes = self._scenes(queries)
        coverage = np.empty(len(meshes), np.float32)
        for rows, frames in self.studio.groups(meshes, scenes):
            coverage[rows] = frames.coverage
        return coverage

    def lockstep(self, offspring: int) -> int:
        """The starts whose generation fills the device, and whose meshes can stay loaded through all generations."""
        by_work = scenes_at_once(self.studio) // (2 * offspring * self.vote.views)  # a search and its control
        meshes = self.pool.draw(self.seed, self.stream, 0, DRAWN_TOGETHER).tolist()
        fit = int(0.8 * self.studio.renderer.most_faces / np.mean([len(self.pool.load(each).faces) for each in meshes]))
        return by_work if len(self.pool.collection) <= fit else min(by_work, fit)

    def record(self, problem: Problem, point: np.ndarray) -> dict[str, Any]:
        return space_of(problem).scenes(point[None]).record(0)

    def restore(self, line: dict[str, Any], record: Any) -> tuple[Problem, np.ndarray]:
        if line["mesh"] not in self.pool.numbers:
            raise IdadvError(f"The mesh {line['mesh']} is not in the collection; give --meshes the folder searched.")
        problem = self._problem(line["draw"], self.pool.numbers[line["mesh"]], Scenes.from_records([line["start"]]))
        return problem, space_of(problem).points(Scenes.from_records([record]))[0]

    def measure(self, problem: Problem, point: np.ndarray) -> dict[str, float]:
        """The paper's own percentages. It has them for the camera; for lights they are the mean over the lights."""
        start, moved = space_of(problem).scene, space_of(problem).scenes(point[None])
        changes = {"camera": moved.camera - start.camera, "light": (moved.lights - start.lights)[start.used]}
        return {
            f"{part} {name} %": float(100 * np.abs(change[:, columns]).mean() / scale)
            for part, change in changes.items()
            for name, (columns, scale) in _PUBLISHED_SCALES.items()
            if part in GROUPS[self.space]
        }

    def _problem(self, draw: int, mesh: int, scene: Scenes) -> Problem:
        collection = self.pool.collection
        space = SceneSpace(self.space, scene, self.distribution, self.config.search)
        return Problem(draw, int(collection.labels[mesh]), space, collection.ids[mesh])

    def _scenes(self, queries: Sequence[Query]) -> tuple[np.ndarray, Scenes]:
        meshes = [self.pool.numbers[str(problem.group)] for problem, points in queries for _ in points]
        return np.array(meshes), Scenes.join([space_of(problem).scenes(points) for problem, points in queries])


def space_of(problem: Problem) -> SceneSpace:
    return cast(SceneSpace, problem.space)
