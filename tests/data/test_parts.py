import zlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from idadv.data.parts import compress


@given(st.integers(0, 300), st.integers(1, 40), st.integers(0, 300), st.integers(1, 224), st.integers(0, 9))
def test_a_band_inflates_to_its_whole_frame(above, rows, below, width, seed):
    """zlib checks the stream's checksum, as HDF5 does."""
    band = np.random.default_rng(seed).integers(256, size=(rows, width, 3), dtype=np.uint8)
    whole = np.pad(band, ((above, below), (0, 0), (0, 0)))
    assert zlib.decompress(compress(band, above, len(whole))) == whole.tobytes()
