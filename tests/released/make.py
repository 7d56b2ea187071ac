"""Make the stored files, and note what that version answers. README.md says how to run it."""

import hashlib
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from PIL import Image
from released import calls, surface

import idadv
from idadv.cli import cli

HERE = Path(__file__).parent


def write_videos():
    """Two classes, in which a square crosses the frame. One frame of each video has the other's colour."""
    for label, name in enumerate(("red", "blue")):
        for number in range(9):
            pixels = np.full((16, 16, 3), 40, np.uint8)
            pixels[4:11, number : number + 7, 2 * (label ^ (number == 4))] = 230
            (folder := Path("videos", name, "only")).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"frame{number}.png")


def write_answers(survey):
    """As the page saves them. Of three made-up participants, one is right, one wrong, and one fails the check."""
    (page,) = survey["pages"]
    key = json.loads(Path(survey["answers"], f"{page['survey']}.json").read_text())
    Path("answers").mkdir()
    for participant, wrong in (("right", []), ("wrong", ["patch-1"]), ("careless", [None])):
        answers = [(each + (name in wrong)) % 8 for name, each in zip(key["trojans"], key["answers"], strict=True)]
        record = {"format": "idadv-survey-answers", "format_version": 1, "survey": page["survey"]}
        record |= {"participant": participant, "answers": answers}
        Path("answers", f"answers-{page['survey']}-{participant}.json").write_text(json.dumps(record))


def stop_part_way(name):
    """Ctrl-C, when the second piece of work is about to be kept."""
    where = {
        "set": "idadv.data.parts.Part.save",
        "checkpoint": "idadv.models.training.write_state",
        "search": "idadv.targets.job.search_block",
    }[name]
    keep, done = resolve_name(where), []

    def keep_one(*arguments):
        if done:
            raise KeyboardInterrupt
        done.append(True)
        return keep(*arguments)

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(where, keep_one)
        calls.UNFINISHED[name]()
        raise AssertionError(f"{name} finished")


def make_work():
    from idadv.models.architectures import ARCHITECTURES

    known = {"finished": {}}
    for name, call in calls.FINISHED.items():
        result = call()
        if name == "survey":
            write_answers(result)
        known["finished"][name] = calls.answer_of(call())
    calls.church_window()
    with pytest.MonkeyPatch.context() as patch:
        calls.judge(patch)

    images = idadv.RenderedSet(calls.training_set())
    pixels = images.read(np.arange(len(images)))
    known["pixels"] = hashlib.sha256(pixels).hexdigest()
    suite = calls.FINISHED["suite"]()
    classifiers = {
        "checkpoint": idadv.read_checkpoint(calls.vit()).load("cpu"),
        "own-checkpoint": idadv.read_checkpoint(calls.own()).load("cpu", calls.OWN),
        **{each.name: suite.classifier(each.name) for each in suite.record.models},
    }
    known["logits"] = {name: calls.logits(each, pixels[:3]) for name, each in classifiers.items()}
    known["architectures"] = {name: calls.logits_with_set_weights(name, 32) for name in ARCHITECTURES}

    for name in calls.UNFINISHED:
        stop_part_way(name)
    shutil.move("stopped", "kept")
    known["unfinished"] = {name: calls.answer_of(call()) for name, call in calls.UNFINISHED.items()}
    shutil.rmtree("stopped")
    shutil.move("kept", "stopped")
    return known


def public_surface():
    python = {name: surface.describe(getattr(idadv, name)) for name in idadv.__all__}
    return {"python": python, "commands": surface.commands_of(cli)}


def write_rows(path, tables):
    """JSON with a line for each entry."""

    def rows(table):
        if not isinstance(table, dict):
            return json.dumps(table)
        return "{\n" + ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in table.items()) + "\n }"

    path.write_text("{\n" + ",\n".join(f" {json.dumps(name)}: {rows(each)}" for name, each in tables.items()) + "\n}\n")


def main(out):
    shutil.copytree(HERE / "inputs", calls.HOME)
    os.chdir(calls.HOME)
    os.environ |= {"IDADV_WORKSPACE": "work", "IDADV_CACHE": str(calls.HOME / ".cache")}
    write_videos()
    known = make_work()
    for drawn_again in [*Path().rglob("judged.*/*.png"), *Path().rglob("churchwindow-*.png")]:
        drawn_again.unlink()
    shutil.copytree(calls.HOME, out / "files", ignore=shutil.ignore_patterns(".*", "*.html", "__pycache__"))
    shutil.rmtree(calls.HOME)
    write_rows(out / "known.json", known)
    write_rows(out / "surface.json", public_surface())


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
