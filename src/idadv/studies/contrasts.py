"""What a study's searches say of each other: the gain of a strategy, of more images, and of an architecture."""

from collections.abc import Container, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from idadv.search.results import Run
from idadv.search.strategies import CONTROL
from idadv.search.summary import WITHIN_PERCENT, Tallies, Tally
from idadv.stats import Interval, cost_ratio, difference_interval, ratio_interval, regress
from idadv.studies.paired import Contender, paired_tallies, seed_of

Record = dict[str, Any]

ALL_MODELS = "all models"
NEAR_PERCENT = WITHIN_PERCENT[-1]


def own_rates(contenders: Sequence[Contender]) -> list[Record]:
    """Over all the starts that each model was searched from, which is how rates are published."""
    records = []
    for each in contenders:
        tallies = _pooled([each])
        named = {"model": each.model, "space": each.space, "strategy": each.strategy}
        by_seed = [run.summary["confirmed_rate"] for run in each.runs]
        records.append(named | tallies.summary() | {"confirmed_by_seed": by_seed})
    return records


def contrast(one: Tally, other: Tally, groups: np.ndarray | None) -> Record:
    """`one` against `other` on the same starts.

    Nearness is compared where both found a failure. Queries are not: those starts are the easy ones, where any search
    succeeds at once. The cost is all that was spent, on misses too, for each confirmed failure.
    """
    found, others = np.isfinite(one.distance), np.isfinite(other.distance)
    both = found & others
    record: Record = {"starts": len(found), "rate": float(found.mean()), "other_rate": float(others.mean())}
    record |= {"change": record["rate"] - record["other_rate"]}
    record |= {"change_interval": list(difference_interval(found, others, groups)), "both": int(both.sum())}
    ratios: dict[str, tuple[float, Interval] | None] = {}
    for measure in ("distance", *(("motion", "change") if one.on_the_picture and other.on_the_picture else ())):
        mine, theirs = one.values(measure), other.values(measure)
        moved, ratios[measure] = both & (mine > 0) & (theirs > 0), None
        if moved.sum() > 1:
            ratios[measure] = ratio_interval(mine[moved], theirs[moved], None if groups is None else groups[moved])
    ratios["cost"] = cost_ratio(np.array([one.proposals, other.proposals]), np.array([found, others]), groups)
    if "change" in ratios:
        ratios["picture_change"] = ratios.pop("change")  # `change_interval` is that of the rate
    for name, ratio in ratios.items():
        record |= {f"{name}_ratio": ratio and ratio[0], f"{name}_interval": ratio and list(ratio[1])}
    return record


def gain_records(contenders: Sequence[Contender]) -> list[Record]:
    """Each strategy against its control, and against the space's first. A model's searches share their starts."""
    records, firsts = list[Record](), {(each.space, each.model): each for each in reversed(contenders)}
    for (space, strategy), members in _by_search(contenders).items():
        pools = ({ALL_MODELS: members} if len(members) > 1 else {}) | {each.model: [each] for each in members}
        rivals: dict[str, list[Record]] = {}
        for model, pool in pools.items():
            tallies = _pooled(pool)
            first = [firsts[space, each.model] for each in pool]
            on_same_seeds = _pooled(first, {seed_of(run) for run in pool[0].runs})
            for name, other in ({first[0].strategy: on_same_seeds.strategy} | {CONTROL: tallies.control}).items():
                if name != strategy:
                    named = {"space": space, "strategy": strategy, "against": name, "model": model}
                    rivals.setdefault(name, []).append(named | contrast(tallies.strategy, other, tallies.groups))
        records += chain.from_iterable(rivals.values())
    return records


def size_records(contenders: Sequence[Contender], sizes: Mapping[str, tuple[str, int]]) -> list[Record]:
    """Each architecture's larger training sets against its smallest. `sizes` has each model's architecture and set."""
    records = []
    for architecture in dict.fromkeys(name for name, _ in sizes.values()):
        family = [each for each in contenders if each.model in sizes and sizes[each.model][0] == architecture]
        for (space, strategy), members in _by_search(family).items():
            smallest, *larger = members = sorted(members, key=lambda each: sizes[each.model][1])
            base, *tallies = paired_tallies(members)
            named = {"architecture": architecture, "space": space, "strategy": strategy}
            records += [
                named
                | {"images": sizes[each.model][1], "against": sizes[smallest.model][1]}
                | contrast(tally.strategy, base.strategy, base.groups)
                for each, tally in zip(larger, tallies, strict=True)
                if base.meshes
            ]
    return records


def training_record(architecture: str, images: int, accuracy: float, run: Run) -> Record:
    summary = run.summary
    return {
        **{key: summary[key] for key in ("space", "strategy")},
        "architecture": architecture,
        "images": images,
        "seed": seed_of(run),
        "accuracy": accuracy,
        "confirmed_rate": summary["confirmed_rate"],
        "near_rate": summary["rate_within"][str(NEAR_PERCENT)],
    }


def at_equal_accuracy(trainings: Sequence[Record]) -> list[Record]:
    """Each architecture's rates less the first's, by an analysis of covariance with one training as the unit.

    Rates are taken to be linear in accuracy, with one slope. Seeds have terms of their own, as they decide the starts.
    """
    records = []
    for search in dict.fromkeys((each["space"], each["strategy"]) for each in trainings):
        rows = [each for each in trainings if (each["space"], each["strategy"]) == search]
        names, seeds, accuracy = (np.array([row[key] for row in rows]) for key in ("architecture", "seed", "accuracy"))
        first, *others = dict.fromkeys(names.tolist())
        columns = np.column_stack(
            [accuracy, *(names == name for name in others), *(seeds == seed for seed in np.unique(seeds))]
        )
        rates = {key: np.array([row[key] for row in rows]) for key in ("confirmed_rate", "near_rate")}
        fits = {key: regress(columns, values) or [] for key, values in rates.items()}
        if not all(fits.values()):
            continue
        covered = accuracy[names == first]
        for column, name in enumerate(others, 1):
            mean = float(accuracy[names == name].mean())
            record = {"space": search[0], "strategy": search[1], "architecture": name, "against": first}
            record |= {"accuracy": mean, "extrapolated": not covered.min() <= mean <= covered.max()}
            for key, fit in fits.items():
                (slope, slopes), (change, changes) = fit[0], fit[column]
                record[key] = {"change": change, "interval": [*changes], "slope": slope, "slope_interval": [*slopes]}
            records.append(record)
    return records


def _by_search(contenders: Sequence[Contender]) -> dict[tuple[str, str], list[Contender]]:
    groups: dict[tuple[str, str], list[Contender]] = {}
    for each in contenders:
        groups.setdefault((each.space, each.strategy), []).append(each)
    return groups


def _pooled(contenders: Sequence[Contender], seeds: Container[int] | None = None) -> Tallies:
    runs = (run for each in contenders for run in each.runs if seeds is None or seed_of(run) in seeds)
    return Tallies(line for run in runs for line in run.results())
