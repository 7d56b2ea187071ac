"""Set one search of scenes against others from the same starts, and check its failures on a third render.

python tools/compare_nearness.py NEAREST CMA [MORE...] --sheet pairs.png
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import idadv
from idadv.pipeline.inputs import Moved
from idadv.renderer.sampling import QUALITIES
from idadv.runs.execution import blocks
from idadv.search.judge import judge
from idadv.search.summary import Tallies, headline
from idadv.stats import rate_interval
from idadv.targets.scenes.run import restore_scenes

MEASURES = ("motion", "change", "orbit_degrees")
PAIRS, ACROSS = 24, 4
UNUSED_NOISE = 1000


def compare(ours: idadv.Run, theirs: idadv.Run) -> None:
    if [line["start"] for line in ours.results()] != [line["start"] for line in theirs.results()]:
        raise SystemExit(f"{ours.path} and {theirs.path} have different starts; search with one model and seed.")
    one, other = (Tallies(run.results()) for run in (ours, theirs))
    both = np.isfinite(one.strategy.distance) & np.isfinite(other.strategy.distance)
    print(f"Against {theirs.summary['strategy']}, on the {both.sum()} starts that both break:")
    meshes, rng = one.groups[both], np.random.default_rng(0)
    members = [np.flatnonzero(meshes == mesh) for mesh in np.unique(meshes)]
    resamples = [
        np.concatenate([members[i] for i in rng.integers(len(members), size=len(members))]) for _ in range(2000)
    ]
    for measure in MEASURES:
        mine, others = (each.strategy.values(measure)[both] for each in (one, other))
        if np.median(others):
            low, high = np.quantile([np.median(mine[at]) / np.median(others[at]) for at in resamples], [0.025, 0.975])
            medians = np.median(mine), np.median(others)
            ratio = f"{medians[0] / medians[1]:.2f} ({low:.2f}-{high:.2f})"
            print(f"  median {measure}: {medians[0]:.2f} against {medians[1]:.2f}, ratio {ratio}")
    print("  starts broken within 3%:", *((each.strategy.values("motion") <= 3).sum() for each in (one, other)))


def check_again(run: idadv.Run, sheet: Path | None) -> None:
    target, measure = restore_scenes(run, Moved()), headline(run.summary)
    lines = sorted((line for line in run.results() if line["confirmed"]), key=lambda line: line[measure])
    if sheet:
        first = max(len(lines) - PAIRS, 0) // 2
        pairs = [np.hstack([pair.start, pair.failure]) for pair in map(target.pair, lines[first : first + PAIRS])]
        padded = [np.pad(pair, ((1, 1), (3, 3), (0, 0)), constant_values=255) for pair in pairs]
        rows = [np.hstack(padded[row : row + ACROSS]) for row in range(0, len(padded) - ACROSS + 1, ACROSS)]
        Image.fromarray(np.vstack(rows).repeat(2, 0).repeat(2, 1)).save(sheet, optimize=True)
    failures, ordinary = [target.restore(line, line["failure"]) for line in lines], target.studio
    queries = [(problem, point[None]) for problem, point in failures]
    for name, studio in (("other noise", ordinary), ("the best quality", ordinary.with_sampling(QUALITIES["best"]))):
        target.studio = studio.with_noise(UNUSED_NOISE)
        heard = [
            each for some in blocks(range(len(queries)), 25) for each in judge(target, queries[some.start : some.stop])
        ]
        failed = np.array([verdicts.failed[0] for verdicts in heard])
        low, high = rate_interval(failed, np.array([line["mesh"] for line in lines]))
        print(
            f"{run.summary['strategy']}: with {name}, {failed.mean():.0%} ({low:.0%}-{high:.0%}) of failures still fail"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=idadv.Run)
    parser.add_argument("--sheet", type=Path, help=f"a PNG file for the {PAIRS} pairs around the first search's median")
    given = parser.parse_args()
    for other in given.runs[1:]:
        compare(given.runs[0], other)
    for number, run in enumerate(given.runs[:2]):
        check_again(run, None if number else given.sheet)


if __name__ == "__main__":
    main()
