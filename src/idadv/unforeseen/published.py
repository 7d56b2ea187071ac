"""The accuracies that the benchmark's authors stored for a plainly trained ResNet-50. They are for comparison only."""

from idadv.unforeseen.attacks import CORE, EXTRA

_COLUMNS = ("none", "pgd", "ua2", *CORE, *EXTRA)
_EXTRA_ON_1000_IMAGES = (0, 0, 1.0, 36.3, 0, 13.2, 13.1, 14.4, 0.4, 12.6, 39.5)
_PERCENT: dict[tuple[str, str], tuple[float, ...]] = {
    ("imagenet", "low"): (76.1, 0, 6.9, 0, 19.6, 15.6, 0.9, 0.1, 2.7, 8.9, 7.2),
    ("imagenet", "medium"): (76.1, 0, 1.6, 0, 4.4, 6.3, 0.4, 0, 0.3, 0.1, 0.9, *_EXTRA_ON_1000_IMAGES),
    ("imagenet", "high"): (76.1, 0, 0.3, 0, 0.7, 1.2, 0.2, 0, 0.1, 0, 0.2),
    ("cifar10", "medium"): (94.7, 0.1, 7.2, 0, 1.2, 1.4, 8.9, 4.7, 0.7, 20.1, 20.7),
}


def published_accuracy(benchmark: str | None, level: str | None, name: str) -> float | None:
    """`name` is an attack's, or `ua2`."""
    percent = dict(zip(_COLUMNS, _PERCENT.get((str(benchmark), str(level)), ()), strict=False)).get(name)
    return None if percent is None else round(percent / 100, 3)
