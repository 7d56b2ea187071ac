"""Going on after a failure: every later proposal is made nearer than the nearest failure so far."""

import numpy as np

NEAREST = "nearest"
BUDGET_FACTOR = 2
FIRST_STEP = 0.2  # of each parameter's width, so that no parameter costs more distance than another
SHRINK = 0.85  # of the nearest failure's distance


def into_ball(moves: np.ndarray, radius: float) -> np.ndarray:
    """The nearest rows whose absolute values sum to at most `radius` (Duchi et al. 2008). Small moves become none."""
    sizes = np.abs(moves)
    excess = np.sort(sizes, axis=1)[:, ::-1].cumsum(axis=1) - radius
    cut = (excess / np.arange(1, moves.shape[1] + 1)).max(axis=1, keepdims=True).clip(min=0)
    return np.asarray(np.sign(moves) * (sizes - cut).clip(min=0))


def pulled_in(move: np.ndarray, count: int) -> np.ndarray:
    """Ever shorter versions of a failure's move: by turns scaled down, and with its small parts dropped."""
    length, shares = np.abs(move).sum(), np.linspace(0.9, 0.1, count)
    return np.array([into_ball(move[None], s * length)[0] if i % 2 else s * move for i, s in enumerate(shares)])
