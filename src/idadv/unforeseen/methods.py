"""Everything that `--attack` can name, behind one call."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from idadv.models.gradients import WhiteBox
from idadv.unforeseen.attack import Attack, Ball, Batch, Schedule
from idadv.unforeseen.compat.flags import OF_EVERY_ATTACK, Values
from idadv.unforeseen.imaging import Size
from idadv.unforeseen.loop import Attacked, optimise
from idadv.unforeseen.plans import Plan, make_plan

# Raise it with any change to what all attacks make, so that old and new work are never joined.
ATTACKS_VERSION = 1

Levels = dict[str, list[float]]  # a data set's own three radii, by attack


@dataclass(frozen=True)
class Method:
    """An attack that the shared loop optimises. Subclasses bring a loop of their own."""

    name: str
    attack: type[Attack]
    digest: str | None = None  # tells versions of its code apart

    @property
    def known_as(self) -> str:
        """To a `.conf` file, a data set's radii and plug-ins. `name` may have been changed to tell it from ours."""
        return self.name

    @property
    def description(self) -> str:
        return (self.attack.__doc__ or "").strip().partition("\n")[0]

    def plan(self, size: Size, given: Values, levels: Levels) -> Plan:
        return make_plan(self.name, self.attack, size, given, levels.get(self.known_as))

    def passes(self, plan: Plan) -> int:
        """About how often an image goes through the model, for progress and for even shards."""
        return (plan.num_steps or 0) + 1

    def run(self, plan: Plan, model: WhiteBox, batch: Batch, passed: Callable[[], None]) -> Attacked:
        """It may call `passed` after a pass, to show progress."""

        def gradient(images: Tensor, labels: Tensor) -> Tensor:
            found = model.gradient(images, labels)
            passed()
            return found

        attack, ball = self.attack.model_validate(plan.parameters), Ball(plan.distance_metric, plan.epsilon)
        return optimise(attack, batch, ball, plan.step_size or 0, plan.num_steps or 0, gradient)


class _Nothing(Attack):
    """The images as they are."""

    imagenet = cifar10 = Schedule((0, 0, 0), None, None)
    published = False


class _Clean(Method):
    def plan(self, size: Size, given: Values, levels: Levels) -> Plan:
        return super().plan(size, {key: given[key] for key in given if key not in OF_EVERY_ATTACK}, {})

    def run(self, plan: Plan, model: WhiteBox, batch: Batch, passed: Callable[[], None]) -> Attacked:
        return Attacked(batch.images)


CLEAN = _Clean("none", _Nothing)
