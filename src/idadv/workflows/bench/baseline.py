"""The fastest way that stock Mitsuba reaches a given error, on whole frames."""

from dataclasses import dataclass

import numpy as np

from idadv.errors import IdadvError
from idadv.renderer.backends import check_backend
from idadv.renderer.reference import StockRenderer
from idadv.runs.progress import say
from idadv.workflows.bench.accuracy import Shot, Truth, seconds_of

# The counts that each sampler takes without rounding. `stratified` is `multijitter` with fewer strata.
LADDERS = {
    "ldsampler": (16, 64, 256, 1024),
    "multijitter": (16, 64, 256, 576, 1024, 4096),
    "orthogonal": (25, 49, 121, 289, 529, 961, 2209, 4489),
}
_SCREENED_SHOTS = 2
_LLVM_FOR_STOCK = 17  # its integrators abort the process on 15 and 16


@dataclass(frozen=True)
class Setup:
    sampler: str
    variant: str
    samples: int  # the nearest that the sampler takes, and what is timed
    samples_needed: float  # interpolated, so that stock never pays for rounding up
    reuse_scene: bool = True
    ray_per_light: bool = False

    def renderer(self, size: int) -> StockRenderer:
        choices = {"reuse_scene": self.reuse_scene, "ray_per_light": self.ray_per_light}
        return StockRenderer(size, sampler=self.sampler, mitsuba_variant=self.variant, crop=False, **choices)

    def seconds_an_image(self, shots: list[Shot], size: int) -> float:
        """Each scene is first rendered off the clock, which builds its Mitsuba scene and compiles any kernel."""
        renderer, seconds = self.renderer(size), []
        warm_up_samples = LADDERS.get(self.sampler, (1,))[0] if self.variant == "scalar_rgb" else self.samples
        for shot in shots:
            renderer.radiance_and_alpha(*shot, warm_up_samples)
            seconds.append(seconds_of(renderer.radiance_and_alpha, *shot, self.samples))
        return float(np.mean(seconds)) * self.samples_needed / self.samples


def stock_variants(backend: str) -> list[str]:
    """Those that run on the hardware of our backend, slowest first."""
    if backend == "cuda":
        return ["scalar_rgb", "cuda_ad_rgb"]
    llvm = check_backend("llvm")
    recent = llvm.ok and int(llvm.detail.split()[1].split(".")[0]) >= _LLVM_FOR_STOCK
    if not recent:
        say(f"Stock Mitsuba's JIT needs LLVM {_LLVM_FOR_STOCK} or newer, so the baseline is the slower scalar_rgb.")
    return ["scalar_rgb", "llvm_ad_rgb"] if recent else ["scalar_rgb"]


def fastest_setup(truth: Truth, rmse: float, variants: list[str]) -> tuple[Setup, dict[int, float]]:
    """With its sampler's error at each count tried."""
    curves = {sampler: _error_curve(truth, sampler, rmse) for sampler in LADDERS}
    setups = []
    for sampler, curve in curves.items():
        (fewer, worse), (more, better) = list(curve.items())[-2:]
        if better >= worse or rmse < better / 2:
            continue  # it has stopped converging, or is too far off to be the best
        needed = more * (more / fewer) ** (np.log(better / rmse) / np.log(worse / better))
        timed = min(curve, key=lambda samples: abs(np.log(samples / needed)))
        setups += [Setup(sampler, variant, timed, float(needed)) for variant in variants]
    if not setups:
        raise IdadvError("No stock sampler comes near our error on these scenes; give more --error-scenes.")
    say("Timing stock Mitsuba's samplers and variants")
    best = min(setups, key=lambda setup: setup.seconds_an_image(truth.shots[:_SCREENED_SHOTS], truth.size))
    return best, curves[best.sampler]


def _error_curve(truth: Truth, sampler: str, rmse: float) -> dict[int, float]:
    curve: dict[int, float] = {}
    for samples in LADDERS[sampler]:
        curve[samples] = truth.of_stock(sampler, samples).rmse
        if len(curve) > 1 and curve[samples] <= rmse:
            break
    return curve
