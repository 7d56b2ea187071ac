"""Unforeseen adversaries. The original tool's flags work too, with their underscores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, bare, command, shard_result, table, wrapped

_attack = options.names(
    "--attack", "Names such as wood or pgd; core, extra, all, none, autoattack; or your own file.  [default: core]"
)
_settings = options.together(
    click.option("--epsilon", metavar="low|medium|high|E", help="The latent's radius.  [default: medium]"),
    click.option("--num-steps", type=int, help="An attack's steps; 0 leaves it unoptimised.  [default: as published]"),
    click.option("--step-size", type=float, help="A step's length.  [default: as published, or E / steps]"),
    click.option("--distance-metric", metavar="linf|l2", help="The latent's norm.  [default: as published]"),
    click.option("--attack-config", metavar="FILE", help="A .conf file, with a section for each attack."),
)
_original = options.together(
    click.option("--architecture", metavar="A", help="models/DATASET/A.py, or a timm name; in place of --model."),
    click.option("--weights", metavar="FILE", help="The state dictionary of --architecture."),
    click.option("--dataset", metavar="D", help="models/D/D.py, a file, or datasets/D; in place of --data."),
    click.option("--eval-batch-size", type=int, help="Images in a batch.  [default: to suit the device, or 10]"),
    options.number("--num-batches", -1, "In place of --n; -1 is all."),
    click.option("--log", metavar="FILE", help="Gets a JSON line for each attack.  [default with --dataset: log.txt]"),
    click.option("--experiment-name", default="experiment", show_default=True, help="For the log."),
    click.option("--check-loss-reduction", is_flag=True, help="Log the share of images whose loss fell."),
    click.option("--image-dir", default="./", metavar="DIR", help="Only logged, as in the original."),
    click.option("--num-workers", type=int, help="Only logged: photos are read by a thread for each core."),
    click.option("--cuda-autotune/--no-cuda-autotune", default=True, help="Let cuDNN pick kernels.  [default: on]"),
)


@command("unforeseen", "unforeseen --model resnet50.a1_in1k --data imagenet/val --n 100")
@options.subject
@click.option("--data", metavar="FILE|DIR", help="Photos, CIFAR-10 or a rendered set.  [default: the model's own]")
@click.option("--n", type=int, help="Images, drawn at random.  [default: all, or 200 new views]")
@click.option("--n-others", type=int, help="Fewer images for attacks outside the core eight.")
@options.together(_attack, _settings)
@options.names("--save", "Pictures to add: attacked_samples, levels, teaser, humanstudy or fourier_analysis.")
@options.names("--classes", "Only these class folders of photos.")
@options.together(options.size, _original)
@click.option("--device", metavar="cpu|cuda", help="Where the model runs.  [default: a card if there is one]")
@options.together(options.backend, options.seed, options.shared_shard)
@options.together(options.out("The result's folder."), options.workspace)
@click.argument("parameters", nargs=-1, type=click.UNPROCESSED, metavar="[--ATTACK_PARAMETER VALUE]...")
def unforeseen(parameters: Sequence[str], **given: Any) -> Result:
    """Measure accuracy under ImageNet-UA's adversarial corruptions, and its mean over the core eight, UA2.

    An attack's own parameters are flags too, such as --wood_num_rings 4.
    """
    found = idadv.measure_unforeseen(parameters=_paired(parameters), **given)
    return shard_result(found["shard"], given["workspace"]) if "shard" in found else _result(found)


@command("unforeseen-batch", "unforeseen-batch experiments.jsonl")
@click.argument("file")
@options.number("--experiment-num", -1, "Only this one, from 0; -1 is all.")
@options.workspace
def batch(**given: Any) -> Result:
    """Run each line of FILE, a JSON object of `idadv unforeseen` flags, and log it."""
    found = idadv.run_experiment_file(**given)
    text: list[str] = []
    wrote: dict[str, object] = {}
    for number, each in enumerate(found, max(given["experiment_num"], 0)):
        result = shard_result(each["shard"], given["workspace"]) if "shard" in each else _result(each)
        text += [f"Experiment {number}", *result.text, ""]
        wrote |= {f"{title}, experiment {number}": path for title, path in result.wrote.items()}
    return Result({"experiments": found}, text, wrote)


@command("unforeseen", "bench unforeseen --attack all")
@click.option("--model", metavar="M", default="resnet50.a1_in1k", show_default=True, help="The classifier to time.")
@options.together(_attack, options.number("--size", 224, "The images' side."))
@options.together(options.number("--steps", 4, "Steps timed for each attack."), options.seed)
def bench(**given: Any) -> Result:
    """Measure the share of each unforeseen attack's time that is spent outside the classifier."""
    found = idadv.bench_unforeseen(**given)
    rows = [
        [
            each["name"],
            str(each["num_steps"]),
            *(f"{1000 * each[f'step_seconds_{where}']:.1f}" for where in ("classifier", "outside")),
            f"{each['seconds_an_image']:.1f}",
            f"{each['share_outside']:.1%}",
        ]
        for each in found["attacks"]
    ]
    headings = ["Attack", "Steps", "Classifier, ms a step", "Outside, ms a step", "Seconds in all", "Share outside"]
    method = (
        f"For each image: {found['model']} at {found['size']} px, from {found['steps_timed']} steps on a batch of "
        f"{found['batch_size']}; {found['device']}, threads: {found['threads']}."
    )
    return Result(found, [*table(headings, rows), method])


def _paired(words: Sequence[str]) -> dict[str, object]:
    """`--name value` and `--name=value`, of the flags that click does not know."""
    flags: dict[str, object] = {}
    rest = iter(words)
    for word in rest:
        name, joined, value = word.partition("=")
        if not name.startswith("--"):
            raise click.UsageError(f"Got unexpected extra argument ({word}).")
        flags[name] = value if joined else next(rest, "--")
        if str(flags[name]).startswith("--"):
            raise click.UsageError(f"Option {name} is unknown, or lacks its value.")
    return flags


def _result(found: dict[str, Any]) -> Result:
    from idadv.unforeseen.report import heading, remarks, scores_table, warnings

    text = [heading(found), *bare(scores_table(found)), *wrapped(*warnings(found), *remarks(found))]
    saved = {f"Saved {Path(path).name}": path for path in found["saved"]}
    return Result(found, text, saved | ({"Log": found["log"]} if "log" in found else {}) | {"Report": found["report"]})


for _each in (unforeseen, batch):
    _each.context_settings["token_normalize_func"] = lambda flag: flag.replace("_", "-")
unforeseen.context_settings["ignore_unknown_options"] = True

COMMANDS = (unforeseen, batch)
BENCH = (bench,)
