"""Which frequencies a perturbation holds."""

import numpy as np

FLOOR = 1e-6  # under the logarithm, as a block pattern has frequencies that are exactly absent


def log_spectra(changes: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) to (N, H, W): log |FFT|, averaged over channels, with the lowest frequency in the middle."""
    magnitudes = np.abs(np.fft.fftshift(np.fft.fft2(changes.astype(np.float32)), axes=(2, 3)))
    spectra: np.ndarray = np.log(np.maximum(magnitudes, FLOOR)).mean(1)
    return spectra
