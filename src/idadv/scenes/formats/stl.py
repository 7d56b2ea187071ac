"""STL, binary and text."""

import re

import numpy as np

from idadv.scenes.formats.refusals import check_counts, damaged, truncated
from idadv.scenes.formats.text import blocks, number_rows, to_text
from idadv.scenes.mesh import Mesh

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_PADDING = re.compile(rb"(?i)[\0\s\x1a]*(end ?solid.{0,80})?[\0\s\x1a]*")

# A solid's name may hold any keyword. It ends with its line, unless the whole file is one line.
_NAME = re.compile(r"solid(?:(?!facet\s+normal\s+\S+\s+\S+\s+\S+\s+outer).)*")
_ENDING = re.compile(r"end[\s_-]*solid|facet\s+end\s*\Z")


def read_stl(data: bytes) -> Mesh:
    # Binary files may begin with "solid" too, so only their length tells them apart.
    declared = int.from_bytes(data[80:_HEADER_BYTES], "little")
    held = (len(data) - _HEADER_BYTES) // _FACET.itemsize
    is_padded = 0 < declared < held and _PADDING.fullmatch(data, _HEADER_BYTES + declared * _FACET.itemsize)
    if declared == held or is_padded or (declared == 0 and held > 0):  # streaming writers leave the count at zero
        check_counts(triangles=declared or held)
        corners = np.frombuffer(data, _FACET, declared or held, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif re.search(rb"(?i)facet\s+normal|outer\s+loop|end ?solid", data[:4096].replace(b"\0", b"")):
        corners = _text_corners(to_text(data).lower())
    else:
        cause = f"as binary STL it declares {declared:,} triangles, but holds {max(held, 0):,}"
        raise truncated(cause) if held < declared else damaged(cause)
    return Mesh(corners.astype(np.float64), np.arange(len(corners)).reshape(-1, 3))


def _text_corners(text: str) -> np.ndarray:
    text = _NAME.sub("solid", text)
    facets = len(re.findall(r"end[\s_-]*loop", text))
    check_counts(triangles=facets)
    if not _ENDING.search(text, max(text.rfind("vertex"), text.rfind("facet"), 0)):
        raise truncated("it ends before `endsolid`")
    # Each keyword that may follow a corner ends its row, even on the same line.
    rows = (
        re.findall(r"vertex(.*)", block.replace("end", "\n").replace("vertex", "\nvertex")) for block in blocks(text)
    )
    corners = number_rows(map("\n".join, rows)).points()
    if len(corners) != 3 * facets:
        raise damaged(f"its {facets:,} facets have {len(corners):,} corners, not three each")
    return corners
