"""STL, binary and text."""

import re

import numpy as np

from idadv.scenes.formats.refusals import check_counts, damaged, truncated
from idadv.scenes.formats.text import blocks, number_rows, to_text
from idadv.scenes.mesh import Mesh

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(data: bytes) -> Mesh:
    # Binary files may begin with "solid" too, so only their length tells them apart.
    declared = int.from_bytes(data[80:_HEADER_BYTES], "little")
    held = (len(data) - _HEADER_BYTES) // _FACET.itemsize
    if declared == held or (declared == 0 and held > 0):  # streaming writers leave the count at zero
        check_counts(triangles=held)
        corners = np.frombuffer(data, _FACET, held, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif re.search(rb"(?i)facet\s+normal|endsolid", data[:4096].replace(b"\0", b"")):
        corners = _text_corners(to_text(data).lower())
    else:
        cause = f"as binary STL it declares {declared:,} triangles, but holds {max(held, 0):,}"
        raise truncated(cause) if held < declared else damaged(cause)
    return Mesh(corners.astype(np.float64), np.arange(len(corners)).reshape(-1, 3))


def _text_corners(text: str) -> np.ndarray:
    text = re.sub(r"solid[^\S\n].*", "solid", text)  # a solid's name may hold any keyword
    facets = text.count("endloop")
    check_counts(triangles=facets)
    if text.rfind("endsolid") < text.rfind("facet"):
        raise truncated("it ends before `endsolid`")
    corners = number_rows("\n".join(re.findall(r"vertex(.*)", block)) for block in blocks(text)).points()
    if len(corners) != 3 * facets:
        raise damaged(f"its {facets:,} facets have {len(corners):,} corners, not three each")
    return corners
