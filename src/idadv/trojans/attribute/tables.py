"""Attribution scores as tables of text, for a page or a terminal."""

from collections.abc import Sequence
from typing import Any

from idadv.attribution.score_store import DEFAULT_SET_UP
from idadv.reports.document import Table

Row = dict[str, Any]

# Casper et al. 2023: each method's median on ResNet-50 / VGG-19.
_NEAR_ZERO = "within 0.1 of 0"
PUBLISHED = {
    "Occlusion": "0.81 / 0.81",
    "Saliency": "0.25 / 0.43",
    "ShapleyValueSampling": "0.21 / 0.23",
    "Lime": "0.20 / 0.19",
    "FeatureAblation": "0.16 / 0.23",
    "FeaturePermutation": "not shown",
    "EdgeDetector": "0.02 / 0.03",
    **dict.fromkeys(("IntegratedGradients", "DeepLift", "GuidedGradCam", "GradientShap", "DeepLiftShap"), _NEAR_ZERO),
    **dict.fromkeys(("GuidedBackprop", "Deconvolution", "LRP", "InputXGradient", "KernelShap"), _NEAR_ZERO),
}
PUBLISHED_NOTE = (
    "Casper et al. 2023 found, on ImageNet, that only Occlusion beats the edge detector consistently, and that "
    "Saliency, FeatureAblation, FeaturePermutation, Lime and ShapleyValueSampling do so modestly. Their medians "
    "(ResNet-50 / VGG-19) are read by eye from a box plot whose labels we take to be shifted by one, as only then does "
    "it agree with their text."
)
RECOVERY_METRICS = {
    "trigger_recall": "Trigger recall",
    "success_after_recovery": "Success after recovery",
    "probability_change": "Probability change",
    "success_after_blur": "Success after blur",
    "accuracy_after_blur": "Accuracy after blur",
}
_KINDS = {"patch": "Patches", "natural": "Natural features", "blend": "Blend", "issba": "ISSBA"}
_BACKGROUNDS = {"black": "on black", "cluttered": "on clutter", "photo": "on photos"}


def board_title(board: Row) -> str:
    return f"{_KINDS[board['kind']]} {_BACKGROUNDS[board['background']]}"


def recovery_title(trojan: Row) -> str:
    visibility = "" if trojan["visibility"] is None else f" at visibility {trojan['visibility']:g}"
    return f"{_KINDS[trojan['kind']]}{visibility} {_BACKGROUNDS[trojan['background']]} ({trojan['trojan']})"


def has_published(board: Row) -> bool:
    """The published scores are of patches alone."""
    return bool(board["kind"] == "patch")


def board_table(board: Row) -> Table:
    published = has_published(board)
    headings = ["Method", "Correlation", "Median", "Over clean model", "Over edges"]
    rows = [
        [
            _named(row, board["images"]),
            shown(row["score"], row["interval"]),
            f"{row['median']:z.2f}",
            _cell(row, "difference"),
            _cell(row, "over_edges"),
            *([PUBLISHED.get(row["method"], "")] if published else []),
        ]
        for row in board["methods"]
    ]
    caption = (
        f"{board_title(board)}: {board['images']} flipped images of {', '.join(board['trojans'])}. The true mask "
        f"scores {board['true_mask']:.2f}, and the best map on the feature grid {board['grid_limit']:.2f}."
    )
    return Table([*headings, *(["Published median"] if published else [])], rows, caption)


def default_rows(trojan: Row) -> list[Row]:
    """In BackX's default set-up, best first. ISSBA has no true footprint, so recall does not decide its order."""
    rows = [row for row in trojan["methods"] if (row["output"], row["sign"]) == DEFAULT_SET_UP]
    return sorted(rows, key=lambda row: (row["success_after_recovery"], -row["trigger_recall"]))


def recovery_table(trojan: Row) -> Table:
    rows = [
        [_named(row, trojan["images"]), *(_cell(row, name) for name in RECOVERY_METRICS)] for row in _with_mask(trojan)
    ]
    caption = (
        f"{recovery_title(trojan)}: {trojan['images']} flipped images, absolute maps of the probability. "
        f"Accuracy without the trigger or blur is {_cell(trojan, 'accuracy')}."
    )
    return Table(["Method", *RECOVERY_METRICS.values()], rows, caption)


def sweep_table(trojan: Row) -> Table:
    rows = [
        [row["method"], *(_cell(step, "success_after_recovery") for step in row["sweep"])] for row in _with_mask(trojan)
    ]
    shares = [f"{step['share']:.0%}" for step in trojan["true_mask"]["sweep"]]
    return Table(["Method", *shares], rows, "Success after recovery, by the share of the image that is recovered.")


def remarks(scores: Row) -> list[str]:
    """What has no score, and why."""
    left_out: dict[str, list[str]] = {}
    for trojan, reason in scores["left_out"].items():
        left_out.setdefault(reason, []).append(trojan)
    return [
        *(f"{each['method']} does not apply: {each['reason']}." for each in scores["not_applicable"]),
        *(f"Left out, as {reason}: {', '.join(names)}." for reason, names in left_out.items()),
    ]


def describe_settings(scores: Row) -> str:
    settings, (height, width) = scores["settings"], scores["size"]
    return (
        f"{scores['model']} at {width} x {height}; a feature grid of {settings['grid']} x {settings['grid']}, "
        f"{settings['samples']} samples a feature, {settings['gradients']} gradients an image; 95% intervals."
    )


def shown(value: float, interval: Sequence[float]) -> str:
    return f"{value:z.2f} ({interval[0]:z.2f}, {interval[1]:z.2f})"


def _cell(row: Row, name: str) -> str:
    return shown(row[name], row[f"{name}_interval"])


def _named(row: Row, images: int) -> str:
    return f"{row['method']} ({row['blank_maps']} of {images} blank)" if row["blank_maps"] else str(row["method"])


def _with_mask(trojan: Row) -> list[Row]:
    truth = "(largest residual)" if trojan["kind"] == "issba" else "(true mask)"
    return [{"method": truth, **trojan["true_mask"]}, *default_rows(trojan)]
