"""What counts as a failure. No strategy, space or target grades itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from idadv.search.protocols import Query, Target

_WORST_SCORE = 1e9


@dataclass(frozen=True)
class Verdicts:
    """For the points of one query."""

    predicted: np.ndarray
    inside: np.ndarray
    visible: np.ndarray
    right: np.ndarray  # inside, visible, and classified as labelled
    failed: np.ndarray  # inside, visible, and classified as something else: as the aim, if there is one
    scores: np.ndarray  # the true class's logit less the best other's, since probabilities saturate


def judge(target: Target, queries: Sequence[Query], *, confirming: bool = False) -> list[Verdicts]:
    """Points are rounded to float32 first, so that what is judged is what is rendered and stored."""
    if not queries:
        return []
    queries = [(problem, points.astype(np.float32)) for problem, points in queries]
    answers = target.answer(queries, confirming=confirming)
    cuts = np.cumsum([len(points) for _, points in queries])[:-1]
    verdicts = []
    for (problem, points), logits, visible in zip(
        queries, np.split(answers.logits, cuts), np.split(answers.visible, cuts), strict=True
    ):
        predicted, inside = logits.argmax(axis=1), problem.space.contains(points)
        counts, agrees = inside & visible, predicted == problem.label
        if problem.aim is None:
            wrong, margin = ~agrees, _lead(logits, problem.label)
        else:
            wrong, margin = ~agrees & (predicted == problem.aim), -_lead(logits, problem.aim)
        scores = np.where(counts, margin, _WORST_SCORE)
        verdicts.append(Verdicts(predicted, inside, visible, counts & agrees, counts & wrong, scores))
    return verdicts


def _lead(logits: np.ndarray, label: int) -> np.ndarray:
    return np.asarray(logits[:, label] - np.delete(logits, label, axis=1).max(axis=1))
