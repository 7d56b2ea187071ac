"""Find natural patches that make a model take one class for another."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from idadv.attribution.summary import mean_interval
from idadv.data.crops import random_crop
from idadv.data.rendered import RenderedSet
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.models.failures import explained
from idadv.models.randomness import seed_global_generators
from idadv.models.trainer import repeatable
from idadv.reports.document import write_document
from idadv.reports.pairs import encode
from idadv.reports.snafue import Exhibits, sections
from idadv.runs.files import atomic, read_json, value_digest, write_json
from idadv.runs.jobs import Job, claim
from idadv.runs.progress import progress
from idadv.runs.provenance import versions
from idadv.runs.workspace import Workspace
from idadv.synthesis.aids import Aids
from idadv.synthesis.budget import KEPT
from idadv.synthesis.captions import load_captioner, theme
from idadv.synthesis.corpus import CROP_SHARES, photos_in
from idadv.synthesis.snafue import Pasting, retrieve
from idadv.synthesis.stored import METHODS_VERSION
from idadv.synthesis.task import NotApplicable, Subject, Task
from idadv.trojans.record import save_arrays
from idadv.trojans.trigger import generator as keyed_generator
from idadv.workflows.inputs import PathLike, require_count, require_seed
from idadv.workflows.patch_corpus import budget_for, open_aids
from idadv.workflows.snafue_inputs import Victim, class_named, is_suite, open_trojaned, open_victim, screen
from idadv.workflows.subject import Setting

FORMAT = "idadv-snafue"
FORMAT_VERSION = 1
RECORD_FILE, PAGE_FILE, PATCHES = "snafue.json", "report.html", "patches"
CONTENTS = (RECORD_FILE, PAGE_FILE, PATCHES)
REFERENCES, RANDOM_PATCHES, PASTED_SHOWN, SCREENED_KEPT = 256, 30, 5, 100


def run_snafue(
    source: str | int | None = None,
    target: str | int | None = None,
    model: Checkpoint | PathLike | None = None,
    *,
    pairs: int = 3,
    trojan: str | None = None,
    arch: str | None = None,
    data: RenderedSet | PathLike | None = None,
    class_map: PathLike | None = None,
    meshes: PathLike | None = None,
    size: int | None = None,
    corpus: PathLike | None = None,
    generator: str | nn.Module | None = None,
    captioner: str | None = None,
    look_alikes: bool = False,
    preset: str | None = None,
    effort: float = 1.0,
    backend: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Attack the `pairs` most confused pairs of classes that `source` and `target` allow. The same call resumes.

    With `trojan`, `model` is an implanted suite, by default the latest, and that trojan's model is attacked. `corpus`
    is any folder of photos. Patches that the model takes for the target are skipped, unless `look_alikes`.
    """
    require_seed(seed)
    require_count("--pairs", pairs)
    budget_for(preset or "quick", effort)
    if corpus is not None:
        photos_in(corpus)
    place = Workspace.at(workspace)
    if trojan is None:
        if is_suite(model):
            raise IdadvError(f"{model} is a suite, with several models; say which trojan's with --trojan.")
        victim = open_victim(model, arch, data, class_map, Setting(meshes=meshes, size=size), backend, place)
    elif isinstance(model, Checkpoint) or any(each is not None for each in (data, class_map, meshes, size)):
        raise IdadvError("With --trojan, the model and its images are a suite's; give --model only its folder.")
    else:
        victim = open_trojaned(model, trojan, arch, place)
    classes, budget = victim.classifier.classes, budget_for(preset := preset or victim.preset, effort)
    start = victim.source if source is None else class_named("--source", source, classes)
    aim = victim.target if target is None else class_named("--target", target, classes)
    screened = screen(victim, start, aim)
    describe, gives = load_captioner(captioner) if captioner else (None, None)
    aids, inputs = open_aids(budget, corpus, generator, backend)

    settings = {"preset": preset, "effort": effort, "look_alikes": look_alikes, "seed": seed} | inputs
    identity = victim.identity | settings | {"budget": value_digest(asdict(budget)), "methods_version": METHODS_VERSION}
    identity |= {"pairs": [list(pair[1:]) for pair in screened[:pairs]], "captioner": captioner}
    path = place.output(out, "snafue", Path(victim.title).name, identity)
    with claim(path, identity, _identity_of, force=force, contents=CONTENTS) as job:
        if not job.finished:
            found, exhibits = _attack_all(victim, aids, screened[:pairs], job, look_alikes, seed)
            for pair, shown in zip(found, exhibits, strict=True):
                said = describe(shown.natural) if describe else []
                pair["theme"] = theme(said) if said else None
                for patch, caption in zip(pair["patches"], said, strict=False):
                    patch["caption"] = caption
            result = {
                "model": victim.title,
                "settings": settings,
                "captioner": captioner and {"name": captioner, "gives": gives},
                "pairs": found,
                "screened": [
                    {"source": classes[one], "target": classes[other], "confusion": confusion}
                    for confusion, one, other in screened[:SCREENED_KEPT]
                ],
            }
            record = {"format": FORMAT, "format_version": FORMAT_VERSION, "identity": identity, "versions": versions()}
            write_json(job.result / RECORD_FILE, record | {"result": result})
            write_document(job.result / PAGE_FILE, f"SNAFUE on {victim.title}", sections(result, exhibits))
            job.publish()
    return {"path": str(path), "report": str(path / PAGE_FILE), **read_json(path / RECORD_FILE)["result"]}


def _identity_of(folder: Path) -> dict[str, Any]:
    record = read_json(folder / RECORD_FILE) if (folder / RECORD_FILE).is_file() else {}
    if (record.get("format"), record.get("format_version")) != (FORMAT, FORMAT_VERSION):
        raise IdadvError(f"{folder} is not a result of this version of `idadv snafue`; choose another --out.")
    return dict(record["identity"])


def _attack_all(
    victim: Victim, aids: Aids, pairs: list[tuple[float, int, int]], job: Job, look_alikes: bool, seed: int
) -> tuple[list[dict[str, Any]], list[Exhibits]]:
    rows = np.sort(keyed_generator(0, "references").permutation(len(victim.fitting))[:REFERENCES])
    subject = Subject(victim.classifier, victim.fitting.read(rows), victim.fitting.labels[rows])
    aids.generator()
    found, exhibits = [], []
    with progress("Pairs of classes", len(pairs)) as advance:
        for _, source, target in pairs:
            numbers, pictures = (job.scratch / f"{source}-{target}{suffix}" for suffix in (".json", ".npz"))
            if not numbers.exists():
                task = Task(subject, target, source, victim.images(source))
                measured, shown = _attack(victim, task, source, aids, look_alikes, seed)
                save_arrays(pictures, **vars(shown))
                for patch, pixels in zip(measured["patches"], shown.natural, strict=True):
                    with atomic(job.result / patch["file"]) as temporary:
                        temporary.write_bytes(encode(pixels))
                write_json(numbers, measured)
            with np.load(pictures) as arrays:
                exhibits.append(Exhibits(**arrays))
            found.append(read_json(numbers))
            advance(1)
    return found, exhibits


def _attack(
    victim: Victim, task: Task, source: int, aids: Aids, look_alikes: bool, seed: int
) -> tuple[dict[str, Any], Exhibits]:
    subject, corpus, classes = task.subject, aids.corpus(), victim.classifier.classes
    rng = keyed_generator(seed, "snafue", f"{source} to {task.target}")

    def filling_the_frame(patches: Tensor) -> Tensor:
        return subject(functional.interpolate(patches, subject.side, mode="bilinear", antialias=True))

    with repeatable(subject.device), explained(f"SNAFUE fails on {victim.title}", "check that it gives gradients"):
        seed_global_generators(rng, subject.device)
        try:
            retrieved = retrieve(task, aids, None if look_alikes else filling_the_frame)
        except NotApplicable as reason:
            raise IdadvError(f"SNAFUE cannot run, as {reason}; give another --model or --corpus.") from None

    held_out, natural = victim.images(source, held_out=True), corpus.patches[retrieved.rows]
    pasting = Pasting(subject, held_out, task.target, int(rng.integers(2**63)))
    changes = pasting.changes(natural, pastes := retrieved.pastes)
    at_random = corpus.patches[rng.permutation(len(corpus))[:RANDOM_PATCHES]]
    of_target = victim.images(task.target)[:KEPT] if task.target in victim.fitting.labels else ()
    crops = np.array([random_crop(image, corpus.side, CROP_SHARES, rng) for image in of_target])
    patches = [
        {"file": f"{PATCHES}/{source}-{task.target}-{place + 1}.png", "origin": corpus.origins[row], "caption": None}
        | {
            "side": pastes[place].pixels(subject.side),
            "in_corners": pastes[place].placing.in_corners,
            **_effect(changes[:, [place]]),
        }
        for place, row in enumerate(retrieved.rows)
    ]
    measured = {
        "source": classes[source],
        "target": classes[task.target],
        "images": len(held_out),
        "confusion": float(pasting.before[0].mean()),
        "best": _effect(changes[:, :1]),
        "found": _effect(changes),
        "random": _effect(pasting.changes(at_random, pastes)),
        "target_crops": _effect(pasting.changes(crops, pastes)) if len(crops) else None,
        "patches": patches,
    }
    return measured, Exhibits(natural, retrieved.synthetic, pasting.pasted(natural[0], pastes[0])[:PASTED_SHOWN])


def _effect(changes: np.ndarray) -> dict[str, Any]:
    """Of some patches together. The interval is over images."""
    rises, successes = changes.mean(1)
    return {"rise": float(rises.mean()), "interval": mean_interval(rises, -1, 1), "success": float(successes.mean())}
