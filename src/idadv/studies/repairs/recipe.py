"""How much rendering and training each repair gets."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from idadv.errors import IdadvError
from idadv.pipeline.inputs import require_within

MIN_IMAGES, MAX_IMAGES = 8, 1_000_000
MAX_RENDERS, MAX_ROUNDS = 10_000_000, 10_000  # a round's scenes are held in memory, though not its images
_MAX_TRAINED = 100_000_000  # and so is the order of its training images
KEPT = 2  # times `n`: the hard images that mining carries over to the next round


@dataclass(frozen=True)
class Recipe:
    n: int  # images that mining picks in a round
    epochs: int  # how often it trains on each of them
    rounds: int
    renders: int  # fresh scenes in a round

    @classmethod
    def given(cls, n: int, epochs: int, rounds: int, renders: int | None) -> "Recipe":
        """By default there are enough renders for the control never to see an image twice."""
        if not MIN_IMAGES <= n <= MAX_IMAGES:
            raise IdadvError(f"--n is {n}; give a number of extra images from {MIN_IMAGES} to {MAX_IMAGES:,}.")
        require_within("--epochs", epochs, 1, _MAX_TRAINED // n)
        require_within("--rounds", rounds, 1, MAX_ROUNDS)
        renders = min(n * epochs, MAX_RENDERS) if renders is None else renders
        return cls(n, epochs, rounds, require_within("--renders", renders, n, MAX_RENDERS))

    @property
    def trained(self) -> int:
        """Images that each repair trains on in a round, with their repeats."""
        return self.n * self.epochs

    def require_disk(self, folder: Path, side: int) -> None:
        """A round's renders, and the images that are kept from this round and from the last."""
        needed = (self.renders + 2 * KEPT * self.n) * 3 * side**2
        free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
        with suppress(FileNotFoundError):  # another job may be clearing its own
            free += sum(file.stat().st_size for file in folder.glob("*.unfinished/*/*.npy"))  # of stopped work
        if needed > free:
            raise IdadvError(
                f"A round needs {needed / 1e9:,.1f} GB of disk, and {free / 1e9:,.1f} GB is free; "
                "lower --n or --renders, and raise --rounds."
            )
