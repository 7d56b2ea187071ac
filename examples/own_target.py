"""Search a target of your own: a support, and a function from points to logits."""

import numpy as np

import idadv


def logits(points):
    """Class 0 is right everywhere in the box, but this model says class 1 in a small ball."""
    margin = np.linalg.norm(points - 0.7, axis=1) - 0.2
    return np.column_stack([margin, np.zeros(len(points))])


target = idadv.FunctionTarget(idadv.Box(low=[0] * 6, high=[1] * 6), logits, label=0)
run = idadv.search_target(target, name="ball", starts=50, generations=30)
print("CMA-ES:", run.summary["confirmed_rate"], "random:", run.summary["random"]["confirmed_rate"])
print(run.report)
