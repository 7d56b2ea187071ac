"""Measure a model's accuracy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from idadv.data.images import StoredImages
from idadv.data.rendered import RenderedSet
from idadv.data.sequences import Frames
from idadv.data.sources import locate
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.chance import accuracy_warnings
from idadv.pipeline.inputs import PathLike, is_photos, open_set, require_count, require_seed
from idadv.pipeline.model_choice import latest_checkpoint, latest_model, latest_photo_model
from idadv.pipeline.model_loader import ModelOptions, open_on_images, resolve_model
from idadv.pipeline.model_on_scenes import ModelOnScenes, SceneOptions, caveat_on_set, open_on_scenes
from idadv.pipeline.photo_data import photos_to_test_on, training_record
from idadv.pipeline.voting import Vote, check_vote, scenes_at_once
from idadv.renderer.backends import choose_backend
from idadv.renderer.studio import Studio
from idadv.runs.execution import blocks
from idadv.runs.progress import progress, say, warn
from idadv.runs.workspace import Workspace
from idadv.scenes.distribution import Distribution, Stream
from idadv.stats import rate_interval

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

_SCENES_AT_ONCE = 8192
_BYTES_AT_ONCE = 1 << 25


def evaluate_model(
    model: Checkpoint | PathLike | None = None,
    *,
    arch: str | None = None,
    data: RenderedSet | PathLike | None = None,
    n: int = 2000,
    vote: int = 1,
    preset: str | None = None,
    config: PathLike | None = None,
    meshes: PathLike | None = None,
    classes: Sequence[str] = (),
    up: str | None = None,
    size: int | None = None,
    quality: str | None = None,
    class_map: PathLike | None = None,
    trained_on: RenderedSet | PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Accuracy on `n` new views each of seen and of unseen meshes, or else on `data`.

    A model trained on photos or videos is tested on those that were held out, and needs no `data`. With a `vote`
    above 1, each new view is classified by that many nearby ones.
    Each split's entry has `accuracy`, `interval`, `images` and `by_class`; the first one's also stand at the top.
    """
    require_count("--n", n)
    require_seed(seed)
    check_vote(vote)
    setting = SceneOptions(preset, config, meshes, classes, up, size, quality)
    photos = data if is_photos(data) else None
    images = None if data is None or photos else open_set(data)
    if images is not None and setting != SceneOptions():
        raise IdadvError("--data has its own scenes; drop the options that describe others, such as --meshes.")
    if model is None:
        model = latest_for(Workspace.at(workspace), arch, setting, data, photos)
    given = ModelOptions(model, arch, class_map, trained_on)
    if data is None and (record := training_record(given.checkpoint)):
        photos = record.path
        if not Path(photos).exists():
            raise IdadvError(f"The model's data was in {photos}, which is gone; give --data its folder.")
    if vote > 1 and (photos or images is not None):
        raise IdadvError("--vote renders nearby views of a scene, which stored images do not have; drop it.")
    if photos:
        if replace(setting, preset=None, size=None, classes=()) != SceneOptions() or trained_on is not None:
            raise IdadvError("Photos are no scenes; drop the options that describe those, such as --meshes.")
        labels, splits = _on_photos(given, photos, size, classes)
    elif images is not None:
        labels, splits = _on_set(given, images)
    else:
        subject = open_on_scenes(given, setting)
        classifier = subject.model()
        studio = Studio(subject.pool, subject.config.render, choose_backend(backend), for_torch=True)
        streams: list[Stream] = ["seen"] if subject.pool.collection.seen.all() else ["seen", "unseen"]
        labels = (
            subject.labels
            | dict(subject.model.notes)
            | ({"model": f"{subject.title}, vote of {vote}"} if vote > 1 else {})
        )
        splits = {stream: _on_new_views(classifier, subject, studio, stream, n, seed, vote) for stream in streams}
    first = next(iter(splits.values()))
    others = [f"On {name} meshes: {each}" for name, split in splits.items() for each in split["warnings"]]
    warn(warnings := [*labels["warnings"], *(first["warnings"] or others)])
    return {**labels, **first, **splits, "warnings": warnings}


def latest_for(
    workspace: Workspace, arch: str | None, setting: SceneOptions, data: object, photos: PathLike | None
) -> Path:
    if photos:
        latest = latest_photo_model(workspace, arch, locate(photos)[1], setting)
        latest = latest or latest_checkpoint(workspace, arch, lambda model: training_record(model) is not None)
    elif data is None and setting == SceneOptions():
        latest = latest_checkpoint(workspace, arch, lambda model: True)
    else:
        latest = latest_model(workspace, arch, setting) or latest_model(workspace, arch, SceneOptions())
    if latest:
        say(f"Using the latest model, {latest}")
        return latest
    if arch:
        from idadv.models.architectures import check_architecture

        check_architecture(arch)
    kind = f"{arch or 'trained'} model{' of photos' if photos else ''}"
    raise IdadvError(f"There is no {kind} in {workspace.root}; run `idadv train` or give --model.")


def _on_set(given: ModelOptions, images: RenderedSet) -> tuple[dict[str, Any], dict[str, Any]]:
    caveat = caveat_on_set(images, given)
    loader = resolve_model(given, images.classes, images.size, str(images.path))
    if not len(images):
        raise IdadvError(f"{images.path} holds no images; give --data the merged set.")
    labels = {"model": given.title, "data": str(images.path), "in_distribution": caveat is None, "caveat": caveat}
    scores = _scores(_predictions(loader(), images), images.labels, images.column("mesh"), images.classes)
    return labels | dict(loader.notes), {images.header.split: scores}


def _on_photos(
    given: ModelOptions, data: PathLike, size: int | None, classes: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    test = photos_to_test_on(data, given.checkpoint, size, classes)
    loader, images = open_on_images(given, test.images)
    videos = test.images.video if isinstance(test.images, Frames) else None
    labels = {"model": given.title, "data": str(images.path)}
    scores = _scores(_predictions(loader(), images), images.labels, videos, images.classes)
    return {**labels, "in_distribution": test.caveat is None, "caveat": test.caveat, **loader.notes}, {
        test.split: scores
    }


def _needs_exact(classifier: "Classifier") -> bool:
    """Half precision turns some close answers, so an accuracy would depend on the machine."""
    from idadv.models.device import halves_precision

    return halves_precision(classifier.device)


def _predictions(classifier: "Classifier", images: StoredImages) -> np.ndarray:
    predicted, exact = np.empty(len(images), int), _needs_exact(classifier)
    with progress("Evaluating", len(images)) as advance:
        for rows in blocks(range(len(images)), max(_BYTES_AT_ONCE // (3 * images.size**2), 1)):
            predicted[rows] = classifier.logits(images.read(np.array(rows)), exact=exact).argmax(axis=1)
            advance(len(rows))
    return predicted


def _on_new_views(
    classifier: "Classifier", subject: ModelOnScenes, studio: Studio, stream: Stream, n: int, seed: int, vote: int
) -> dict[str, Any]:
    distribution, collection = Distribution.of(subject.config), subject.pool.collection
    meshes, predicted, exact = [], [], _needs_exact(classifier)
    with progress(f"Evaluating on {stream} meshes", n) as advance:
        for block in blocks(range(n), _SCENES_AT_ONCE):
            meshes.append(drawn := subject.pool.draw(seed, stream, block.start, block.stop))
            predicted.append(answers := np.empty(len(block), int))
            scenes = distribution.sample(seed, stream, block.start, block.stop)
            by_mesh = np.argsort(drawn, kind="stable")
            for rows in (by_mesh[some] for some in blocks(range(len(block)), scenes_at_once(studio))):
                logits, _ = Vote(distribution, vote).classify(
                    classifier, studio, drawn[rows], scenes[rows], exact=exact
                )
                answers[rows] = logits.argmax(axis=1)
                advance(len(rows))
    drawn = np.concatenate(meshes)
    return _scores(np.concatenate(predicted), collection.labels[drawn], drawn, collection.classes)


def _scores(
    predicted: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, classes: Sequence[str]
) -> dict[str, Any]:
    right = predicted == labels
    return {
        "accuracy": float(right.mean()),
        "interval": list(rate_interval(right, groups)),
        "images": len(right),
        "by_class": {classes[label]: float(right[labels == label].mean()) for label in np.unique(labels)},
        "warnings": accuracy_warnings(predicted, labels, len(classes)),
    }
