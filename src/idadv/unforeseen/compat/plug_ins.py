"""Files written for the original tool, found where it finds them: under the current folder.

attacks/NAME.py                    get_attack(model, args), whose generate_attack((images, labels)) gives images
models/DATASET/ARCHITECTURE.py     get_model(args)
models/DATASET/DATASET.py          get_test_dataset(args)
models/DATASET/DATASET_config.py   default_epsilons, mean, std
"""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import timm
import torch

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.models.gradients import WhiteBox
from idadv.models.randomness import borrowed_generators, seed_global_generators
from idadv.models.user_code import import_file
from idadv.runs.files import file_digest
from idadv.unforeseen.attack import Attack, Batch, Schedule
from idadv.unforeseen.compat.flags import OF_EVERY_ATTACK, Values
from idadv.unforeseen.compat.networks import timm_name_in
from idadv.unforeseen.compat.weights import tolerant
from idadv.unforeseen.imaging import Size
from idadv.unforeseen.loop import Attacked
from idadv.unforeseen.methods import Levels, Method
from idadv.unforeseen.plans import Plan

_FOLDERS = ("attacks", "models")
_PACKAGES = (*_FOLDERS, "config")  # what plug-ins import from the original


class AttackInstance:
    """Stands in for `attacks.attacks.AttackInstance`, outside a copy of the original."""

    def __init__(self, model: torch.nn.Module, args: Namespace) -> None:
        self.model, self.args = model, args


@dataclass(frozen=True)
class PlugIn:
    path: Path
    device: str

    def names(self) -> dict[str, Any]:
        with self._as_the_original(), explained(f"Importing {self.path} failed", "fix that and run again"):
            return vars(import_file(self.path, self._package()))

    def call(self, function: str, *arguments: object) -> Any:
        if not callable(found := self.names().get(function)):
            raise IdadvError(f"{self.path} has no function {function}; define one, as for the original tool.")
        with self._as_the_original(), explained(f"{function} in {self.path} failed", "fix that and run again"):
            return found(*arguments)

    def _package(self) -> str | None:
        """For relative imports, by which the original's ImageNet file finds its model."""
        folder = self.path.resolve().parent
        for package in _FOLDERS:
            if folder.is_relative_to(top := Path(package).resolve()):
                return ".".join([package, *folder.relative_to(top).parts])
        return None

    @contextmanager
    def _as_the_original(self) -> Iterator[None]:
        """Its packages have everyday names, so they exist only meanwhile."""

        def take_out() -> dict[str, ModuleType]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in _PACKAGES}

        root, others = Path.cwd(), take_out()
        try:
            for package in _FOLDERS:
                _stand_in(package, __path__=[str(root / package)])
            if (root / "config.py").is_file():
                with explained(f"Importing {root / 'config.py'} failed", "fix that, or run from another folder"):
                    sys.modules["config"] = import_file(root / "config.py")
            else:
                _stand_in("config", project_path=f"{root}/")
            vars(sys.modules["config"])["device"] = self.device
            if not (root / "attacks" / "attacks.py").is_file():
                vars(sys.modules["attacks"])["attacks"] = _stand_in("attacks.attacks", AttackInstance=AttackInstance)
            with _as_its_libraries():
                yield
        finally:
            take_out()
            sys.modules.update(others)


@contextmanager
def _as_its_libraries() -> Iterator[None]:
    """The original's files were written for a timm that ignored a name's folders, and a laxer `torch.load`."""
    create = timm.create_model

    def create_model(model_name: str, *arguments: Any, **options: Any) -> Any:
        has_source = ":" in model_name.removeprefix(PureWindowsPath(model_name).drive)  # such as `hf-hub:`
        return create(model_name if has_source else timm_name_in(model_name) or model_name, *arguments, **options)

    with (
        patch.object(timm, "create_model", create_model),
        patch.object(timm.models, "create_model", create_model),
        patch.object(torch, "load", tolerant(torch.load)),
    ):
        yield


def _stand_in(name: str, **values: object) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(values)
    return module


def find_plug_in(name: str, folder: str | Path) -> Path | None:
    """`name` is a module's in `folder`, or the path of a file."""
    if name.lower().endswith(".py"):
        if not Path(name).expanduser().is_file():
            raise IdadvError(f"There is no file {name}; check the path.")
        return Path(name).expanduser().resolve()
    path = Path(folder) / f"{name}.py"
    return path.resolve() if path.is_file() else None


class _Unknown(Attack):
    """A plug-in, which brings its own optimiser."""

    imagenet = cifar10 = Schedule(None, None, None)
    published = False


@dataclass(frozen=True)
class PlugInAttack(Method):
    path: Path = Path()
    args: Values = field(default_factory=dict)  # the flags that are not an attack's

    @property
    def known_as(self) -> str:
        return self.path.stem

    def plan(self, size: Size, given: Values, levels: Levels) -> Plan:
        """Any flag may be one of its parameters."""
        parameters = {key: value for key, value in given.items() if key not in OF_EVERY_ATTACK}
        return replace(super().plan(size, given, levels), parameters=parameters)

    def run(self, plan: Plan, model: WhiteBox, batch: Batch, passed: Callable[[], None]) -> Attacked:
        flags = self.args | plan.parameters | {key: getattr(plan, key) for key in OF_EVERY_ATTACK}
        flags |= {"attack": self.known_as, "distortion_level": plan.level}
        seed = int(batch.generators[0].integers(2**31))

        def generate(steps: int | None) -> torch.Tensor:
            seed_global_generators(np.random.default_rng(seed), batch.device)
            args = Namespace(**flags | {"num_steps": steps})
            instance = PlugIn(self.path, str(batch.device)).call("get_attack", model.classifier, args)
            made = instance.generate_attack((batch.images.clone(), batch.labels.clone()))
            images: torch.Tensor = made[0] if isinstance(made, tuple) else made
            return images.detach()

        with borrowed_generators(batch.device):
            images = generate(plan.num_steps)
            try:
                return Attacked(images, None if plan.num_steps is None else generate(0))
            except Exception:  # it need not work with no steps, as some of the original's own do not
                return Attacked(images)


def plug_in_attack(path: Path, args: Values) -> Method:
    return PlugInAttack(path.stem, _Unknown, file_digest(path), path, args)
