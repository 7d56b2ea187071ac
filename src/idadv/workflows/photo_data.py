"""Which photos a model trains on, and which it is tested on. A checkpoint records both."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from idadv.config import Config, load_config
from idadv.data.images import StoredImages
from idadv.data.photos import PHOTO_SIZE
from idadv.data.sequences import open_videos
from idadv.data.sources import TRAIN_SHARES, Kind, comes_split, locate, open_images
from idadv.data.splits import split_folders
from idadv.data.views import View
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.runs.progress import say
from idadv.workflows.inputs import PathLike, mesh_source

UNKNOWN_PHOTOS = "the model is not known to have been trained on images like these"

_SMALL_SIDE = 32  # of CIFAR-10 and GTSRB
_QUICK_IMAGES_SHOWN = 120_000  # what the quick preset's epochs come to on its own rendered set
_MAX_QUICK_EPOCHS = 50


class TrainingRecord(BaseModel):
    """A checkpoint's `provenance["data"]`."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    path: str
    classes: tuple[str, ...]  # those that were chosen, or none for all
    train_share: float | None  # None where the data has its own split
    images: int
    digest: str
    held_out_images: int
    held_out_digest: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingPhotos(View):
    record: TrainingRecord


@dataclass(frozen=True)
class TestPhotos:
    images: StoredImages
    split: str  # "test" or "all"
    train_share: float | None
    caveat: str | None  # why they cannot be called held-out images of the model's training distribution


def training_record(checkpoint: Checkpoint | None) -> TrainingRecord | None:
    """None unless it was trained on photos."""
    stored = checkpoint.provenance.get("data") if checkpoint else None
    return TrainingRecord.model_validate(stored) if stored else None


def class_names(classes: Sequence[str]) -> tuple[str, ...]:
    return mesh_source(None, classes).classes


def photos_to_train_on(
    data: PathLike,
    preset: str | None,
    file: PathLike | None,
    epochs: int | None = None,
    size: int | None = None,
    classes: Sequence[str] = (),
    train_share: float | None = None,
) -> tuple[TrainingPhotos, Config]:
    """With the recipe for them, whose `render.size` is their side."""
    kind, root = locate(data)
    recipe = partial(_recipe, kind, preset, file, {"train": {"epochs": epochs}, "render": {"size": size}})
    has_own_split = kind not in TRAIN_SHARES or bool(split_folders(root))
    if has_own_split and train_share is not None:
        raise IdadvError(f"{data} has its own training images; drop --train-share.")
    share = None if has_own_split else TRAIN_SHARES[kind] if train_share is None else train_share
    chosen = class_names(classes)
    part = _opener(root, recipe(None).render.size, chosen, share)
    images, held_out = part("train"), None
    with suppress(IdadvError):  # there may be none
        held_out = part("test")
    config = recipe(len(images))
    record = TrainingRecord(
        kind=kind,
        path=str(root),
        classes=tuple(images.classes) if chosen else (),
        train_share=share,
        images=len(images),
        digest=images.digest,
        held_out_images=len(held_out or ()),
        held_out_digest=held_out.digest if held_out else None,
    )
    say(
        f"{root}: {len(images):,} {'frames' if kind == 'sequences' else 'images'} of {len(images.classes)} classes to "
        f"train on, and {record.held_out_images:,} held out; {images.size} px, {config.train.epochs} epochs."
    )
    if preset is None and file is None:
        say("That is the paper preset; with no GPU, --preset quick is far faster.")
    return TrainingPhotos(images, tuple(images.classes), images.labels, images.size, record=record), config


def photos_to_test_on(
    data: PathLike, checkpoint: Checkpoint | None, size: int | None, classes: Sequence[str], split: str | None = None
) -> TestPhotos:
    """By default the data's own test images, or those that this model's training held out, or else all."""
    kind, root = locate(data)
    record, trained_size = training_record(checkpoint), checkpoint.config.render.size if checkpoint else None
    chosen, size = class_names(classes), trained_size if size is None else size
    if record is None or record.kind != kind:
        split = split or ("test" if comes_split(root) else "all")
        images = open_images(root, size, split=None if split == "all" else split, classes=chosen)
        return TestPhotos(images, split, None, UNKNOWN_PHOTOS)

    part = _opener(root, trained_size, record.classes, record.train_share)
    same_place, held_out = record.path == str(root), None
    with suppress(IdadvError):
        held_out = part("test")
    recognised = held_out is not None and held_out.digest == record.held_out_digest
    if same_place and not record.held_out_images and not comes_split(root) and split is None:
        raise IdadvError(f"The model was trained on all of {data}, so none of it is held out; give other --data.")
    split = split or ("test" if recognised or same_place or comes_split(root) else "all")
    if chosen and split == "test" and kind == "photos" and record.train_share and (recognised or same_place):
        raise IdadvError("--classes would change which photos are held out; drop it, and read the rates by class.")
    if split == "test" and held_out is not None and not chosen and size == trained_size:
        images = held_out
    else:
        own = record.classes if recognised or same_place else ()
        images = _opener(root, size, chosen or own, record.train_share)(None if split == "all" else split)
    caveat = None
    if not recognised:
        cause = f"{root} has changed since" if same_place else f"these are not the images of {record.path} held out in"
        caveat = f"{cause} the model's training, and it may have seen some of them"
    elif size != trained_size:
        caveat = f"the images are {size} px, and the model was trained on {trained_size} px"
    return TestPhotos(images, split, record.train_share, caveat)


def _opener(
    root: Path, size: int | None, classes: Sequence[str], share: float | None
) -> Callable[[str | None], StoredImages]:
    """From a split's name to its images. Videos are listed only once, as that reads their annotations."""
    if locate(root)[0] != "sequences":
        return lambda split: open_images(root, size, split=split, classes=classes, train_share=share)
    videos = cache(partial(open_videos, root, classes))
    return lambda split: videos().frames(
        size or PHOTO_SIZE, split, TRAIN_SHARES["sequences"] if share is None else share
    )


def _recipe(
    kind: Kind, preset: str | None, file: PathLike | None, flags: dict[str, dict[str, int | None]], count: int | None
) -> Config:
    """The preset as it suits this data, and over that the user's file and flags."""
    name = load_config(preset, file).preset
    suited: dict[str, dict[str, object]] = {}
    if kind in ("cifar10", "gtsrb"):
        suited["render"] = {"size": _SMALL_SIDE}
    if kind == "gtsrb":
        suited["augment"] = {"flip": False}  # a mirror turns one sign into another
    if name == "quick" and count:
        fewest = load_config(name).train.epochs
        suited["train"] = {"epochs": max(fewest, min(_QUICK_IMAGES_SHOWN // count, _MAX_QUICK_EPOCHS))}
    return load_config(name, file, base=load_config(name, flags=suited), flags=flags)
