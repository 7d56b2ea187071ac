"""Training and evaluation."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, command, table
from idadv.runs.progress import warn

_SPLITS = {
    "train": "training scenes",
    "seen": "new views of seen meshes",
    "unseen": "unseen meshes",
    "test": "held-out images",
    "all": "all images",
}


@command("train", "train --arch resnet18")
@click.option(
    "--arch",
    metavar="A",
    required=True,
    help="resnet18, antialiased, shift-invariant, vit, deit, deit-distilled, any timm name, or file.py:function.",
)
@click.option(
    "--data", metavar="FILE|DIR", help="A rendered set, photos, videos, CIFAR-10 or GTSRB.  [default: the latest set]"
)
@click.option("--epochs", type=int, help="Passes over the set.  [default: the preset's]")
@click.option(
    "--pretrained/--no-pretrained", default=None, help="Start from ImageNet weights.  [default: as published]"
)
@click.option(
    "--teacher",
    metavar="M",
    help="A checkpoint for deit-distilled to learn from.  [default: a resnet18 trained on the same data]",
)
@click.option("--teacher-arch", metavar="file.py:function", help="The teacher's architecture, if it is your own code.")
@options.size
@options.names("--classes", "Only these class folders of photos or videos.")
@click.option(
    "--train-share",
    type=float,
    help="The share to train on, of data with no split of its own.  [default: 0.8 of photos, a third of each video]",
)
@options.together(options.preset, options.config, options.seed, options.out("The model's folder."), options.workspace)
def train(**given: Any) -> Result:
    """Train a classifier on a rendered set, photos or videos.

    It also runs under torchrun.
    """
    from idadv.pipeline.chance import near_chance

    model = idadv.train_model(**given)
    value = {"path": str(model.folder), "arch": model.architecture, "sha256": model.digest, "history": model.history}
    warn(warnings := near_chance(model.history[-1]["accuracy"], 1 / len(model.classes)))
    text = f"{model.architecture}, training accuracy {model.history[-1]['accuracy']:.1%}."
    return Result(value | {"warnings": warnings}, [text], {"Model": model.folder})


@command("eval", "eval --arch resnet18")
@options.subject
@click.option(
    "--data", metavar="FILE|DIR", help="A rendered set, photos, videos, CIFAR-10 or GTSRB, in place of new views."
)
@options.number("--n", 2000, "New views of seen meshes, and as many of unseen ones.")
@options.together(options.vote, options.scenes, options.backend, options.seed, options.workspace)
def evaluate(**given: Any) -> Result:
    """Measure accuracy on new views of seen and of unseen meshes, or on held-out photos."""
    scores = idadv.evaluate_model(**given)
    return Result(scores, accuracy_table(scores))


def accuracy_table(scores: dict[str, Any]) -> list[str]:
    from idadv.reports.tables import with_interval

    rows = []
    for split, title in _SPLITS.items():
        if found := scores.get(split):
            worst, rate = min(found["by_class"].items(), key=lambda item: item[1])
            accuracy = with_interval(found["accuracy"], found["interval"], digits=1)
            rows.append([title, f"{found['images']:,}", accuracy, f"{worst} {rate:.0%}"])
    caveat = [f"Not in-distribution: {scores['caveat']}."] if scores.get("caveat") else []
    return [*table([scores["model"], "Images", "Accuracy", "Worst class"], rows), *caveat]


COMMANDS = (train, evaluate)
