"""Open the meshes that a set, model or run has recorded, wherever they lie now."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, mesh_source
from idadv.scenes.collection import MeshCollection, open_collection
from idadv.scenes.pool import MeshPool, MeshRecord


def reopen(record: MeshRecord, config: Config, meshes: PathLike | None = None) -> MeshPool | None:
    """The very meshes of a record, split as they were, whatever has been added. None if some are gone."""
    path = mesh_source(meshes).path or record.source.path
    if meshes is None and path and not Path(path).exists():
        raise IdadvError(f"The meshes were in {path}, which is gone; give --meshes their folder.")
    classes = tuple(dict.fromkeys(name.split("/")[0] for name in record.ids))
    uncapped = config.meshes.model_copy(update={"per_class": 0, "shapenet_per_class": 0})
    try:
        found = open_collection(record.source.model_copy(update={"path": path, "classes": classes}), uncapped)
    except IdadvError:
        if meshes is None:
            raise
        return None
    numbers = {name: number for number, name in enumerate(found.ids)}
    if not numbers.keys() >= set(record.ids):
        return None
    rows = [numbers[name] for name in record.ids]
    same: MeshCollection = replace(
        found,
        ids=tuple(record.ids),
        labels=found.labels[rows],
        seen=np.array(record.seen),
        origins=tuple(found.origins[row] for row in rows),
    )
    return MeshPool(same, record.hashes, record.refused)


def as_trained(record: MeshRecord) -> MeshRecord:
    """Only what a set showed is seen: a small set of a large collection leaves many meshes out."""
    was_seen = zip(record.ids, record.seen, strict=True)
    seen = [name in record.hashes or (marked and name in record.refused) for name, marked in was_seen]
    return record.model_copy(update={"seen": seen})
