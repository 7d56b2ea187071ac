"""Check the teacher that a user names for distillation."""

import shlex
from typing import Any

from idadv.data.images import StoredImages
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.inputs import PathLike
from idadv.pipeline.model_loader import find_checkpoint, require_same_classes


def named_teacher(arch: str, given: Checkpoint | PathLike, images: StoredImages) -> Checkpoint:
    from idadv.models.architectures import teacher_architecture

    if teacher_architecture(arch) is None:
        raise IdadvError(f"{arch} learns from no teacher; drop --teacher, or use --arch deit-distilled.")
    if (teacher := find_checkpoint(given)) is None:
        raise IdadvError(f"{given} is not a checkpoint; give --teacher a folder that `idadv train` made.")
    require_same_classes(teacher.classes, images.classes, str(images.path))
    return teacher


def teachers_code(teacher: Checkpoint, vouched: str | None) -> dict[str, Any]:
    """For the pupil's identity. A checkpoint may come from anyone, so its code runs only if the user names it."""
    from idadv.models.user_code import find_function, names_user_code, source_digest

    stored = teacher.architecture
    if not names_user_code(stored):
        if vouched not in (None, stored):
            raise IdadvError(f"{teacher.folder} holds a {stored}, not a {vouched}; drop --teacher-arch.")
        return {}
    if vouched is None or not names_user_code(vouched):
        raise IdadvError(
            f"The teacher was trained from {stored!r}, and idadv runs no code that a checkpoint names; "
            f"if you trust that code, pass --teacher-arch {shlex.quote(stored)}."
        )
    find_function(vouched)
    return {"teacher's code": [vouched.rpartition(":")[2], source_digest(vouched)]}
