"""A study's records of UA2, beside its attack rates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from idadv.stats import interval_over_seeds, rank_correlation

Record = dict[str, Any]


def ua2_records(measured: Mapping[str, Sequence[Record]], rates: Sequence[Record]) -> list[Record]:
    """Each model's mean over its seeds, with the confirmed rate of each space's first strategy."""
    records = []
    for model, seeds in measured.items():
        record: Record = {"model": model, "seeds": len(seeds), "images": seeds[0]["images"]}
        record |= {key: float(np.mean([each[key] for each in seeds])) for key in ("clean_accuracy", "ua2")}
        record["ua2_interval"] = list(interval_over_seeds([(each["ua2"], *each["ua2_interval"]) for each in seeds]))
        record["ua2_unoptimised"] = float(np.mean([each["ua2_unoptimised"] for each in seeds]))
        record["accuracy"] = {
            same[0]["name"]: float(np.mean([attack["accuracy"] for attack in same]))
            for same in zip(*(each["attacks"] for each in seeds), strict=True)
        }
        record |= {"comparable": seeds[0]["ua2_comparable"], "attack_rates": {}}
        for rate in (each for each in rates if each["model"] == model):
            found = {"rate": rate.get("confirmed_rate"), "interval": rate.get("confirmed_interval")}
            record["attack_rates"].setdefault(rate["space"], found if rate["starts"] else dict.fromkeys(found))
        records.append(record)
    return records


def ua2_correlations(records: Sequence[Record]) -> list[Record]:
    found = []
    for space in records[0]["attack_rates"]:
        rated = [each for each in records if each["attack_rates"][space]["rate"] is not None]
        result = rank_correlation([each["ua2"] for each in rated], [e["attack_rates"][space]["rate"] for e in rated])
        spearman, p_value = result or (None, None)
        found.append({"space": space, "models": len(rated), "spearman": spearman, "p_value": p_value})
    return found
