"""From the published settings, an image size and a user's flags to all that one attack will run with."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from idadv.config.loading import reason_for
from idadv.config.schema import Settings
from idadv.errors import IdadvError
from idadv.unforeseen.attack import LEVELS, Attack, Metric, Schedule
from idadv.unforeseen.compat.flags import OF_EVERY_ATTACK, Values, flag_of
from idadv.unforeseen.imaging import Size

Checked = TypeVar("Checked", bound=Settings)

PUBLISHED_SIDES = {"imagenet": 224, "cifar10": 32}
MIN_SIDE = 16
MAX_STEPS = 100_000

_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_Length = Annotated[float, Field(ge=0, le=1e6, strict=True)]


class _Optimiser(Settings):
    epsilon: Annotated[_Length | Literal["low", "medium", "high"], _Lowered] = "medium"
    step_size: _Length | None = None
    num_steps: Annotated[int, Field(ge=0, le=MAX_STEPS)] | None = None
    distance_metric: Annotated[Metric, _Lowered] | None = None


@dataclass(frozen=True)
class Plan:
    level: str | None  # None where epsilon was given as a number
    epsilon: float
    step_size: float | None
    num_steps: int | None
    distance_metric: Metric
    parameters: dict[str, Any]
    changed: tuple[str, ...]  # the flags whose values are not the usual ones for this size


def nearest_benchmark(size: Size) -> str:
    side = math.sqrt(math.prod(size))
    return min(PUBLISHED_SIDES, key=lambda name: abs(math.log(side / PUBLISHED_SIDES[name])))


def is_rescaled(size: Size) -> bool:
    return size != (PUBLISHED_SIDES[nearest_benchmark(size)],) * 2


def schedule_at(attack: type[Attack], size: Size) -> Schedule:
    """The nearer published one, with its lengths in pixels grown or shrunk with the image."""
    benchmark = nearest_benchmark(size)
    published: Schedule = getattr(attack, benchmark)
    scale = math.sqrt(math.prod(size)) / PUBLISHED_SIDES[benchmark]
    parameters = attack.model_validate(published.parameters).model_dump()
    for name in parameters.keys() & attack.lengths:
        length = parameters[name] * scale
        parameters[name] = 2 * int(length / 2) + 1 if name in attack.odd_lengths else max(round(length), 1)
    if "epsilon" in attack.lengths and published.epsilons and published.step_size:
        epsilons = [epsilon * scale for epsilon in published.epsilons]
        return Schedule(epsilons, published.step_size * scale, published.num_steps, parameters)
    return Schedule(published.epsilons, published.step_size, published.num_steps, parameters)


def make_plan(
    name: str, attack: type[Attack], size: Size, given: Values, epsilons: Sequence[float] | None = None
) -> Plan:
    """`given` is by flag. `epsilons` are a data set's own for the three levels."""
    usual = schedule_at(attack, size)
    asked = _checked(_Optimiser, {key: given[key] for key in OF_EVERY_ATTACK if key in given}, str)
    own = {key: given[flag_of(name, key)] for key in usual.parameters if flag_of(name, key) in given}
    parameters = _checked(attack, {**usual.parameters, **own}, lambda key: flag_of(name, key)).model_dump()

    if not isinstance(asked.epsilon, str):
        level, epsilon = None, asked.epsilon
    elif levels := epsilons or usual.epsilons:
        level, epsilon = asked.epsilon, float(levels[LEVELS.index(asked.epsilon)])
    else:
        raise IdadvError(f"{name} has no radius for the level {asked.epsilon}; give --epsilon a number.")
    steps = usual.num_steps if asked.num_steps is None else asked.num_steps
    steps = min(steps, 1) if steps and attack.single_step else steps
    step_size = usual.step_size if asked.step_size is None else asked.step_size
    metric = asked.distance_metric or attack.metric
    # A signed step moves every entry at once, so in an L2 ball the radius says nothing about its size.
    keeps_step = steps == usual.num_steps or (attack.sign_steps and metric == attack.metric == "l2")
    if asked.step_size is None and steps and (step_size is None or not keeps_step):
        step_size = max(step_size or 0, epsilon / steps)  # more steps must never make a weaker attack

    differs = {
        "epsilon": usual.epsilons is not None and not any(math.isclose(epsilon, each) for each in usual.epsilons),
        "step_size": usual.step_size not in (None, step_size),
        "num_steps": usual.num_steps not in (None, steps),
        "distance_metric": metric != attack.metric,
    } | {flag_of(name, key): parameters[key] != value for key, value in usual.parameters.items()}
    return Plan(level, epsilon, step_size, steps, metric, parameters, tuple(key for key in differs if differs[key]))


def check_values(name: str, attack: type[Attack], given: Values) -> None:
    """Before a model or any data is opened."""
    side = PUBLISHED_SIDES["imagenet"]
    make_plan(name, attack, (side, side), given, epsilons=(0, 0, 0))


def _checked(model: type[Checked], values: Mapping[str, object], flag: Callable[[str], str]) -> Checked:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        reason = reason_for(problem)
        reason = "give low, medium, high or a number from 0 to 1,000,000" if key == "epsilon" else reason
        raise IdadvError(f"{flag(key)} cannot be {values[key]!r}: {reason}.") from None
