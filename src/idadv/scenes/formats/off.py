"""Object File Format, as ModelNet has it: the counts may be fused to the keyword, as in `OFF1568 1820 0`."""

import re

import numpy as np

from idadv.scenes.formats.polygons import triangulate
from idadv.scenes.formats.refusals import Refusal, check_counts, damaged, truncated
from idadv.scenes.formats.text import Rows, blocks, number_rows, ranges, to_text, without_comments
from idadv.scenes.mesh import Mesh

_HEADER = re.compile(r"\s*+(?:(?:ST)?C?N?OFF)?\s*+(\d+)[^\S\n]+(\d+)(?:[^\S\n]+(\d+))?.*", re.IGNORECASE)


def read_off(data: bytes) -> Mesh:
    text = without_comments(to_text(data))
    header = _HEADER.match(text)
    if header is None:
        raise Refusal("it does not begin with OFF and the numbers of vertices and faces; export it as plain text OFF")
    vertex_count, face_count = int(header[1]), int(header[2])
    check_counts(triangles=face_count, vertices=vertex_count)

    rows = number_rows(blocks(text[header.end() :]))
    if (edges := int(header[3] or 0)) and len(rows) == vertex_count + face_count + edges:
        rows, _ = rows.split(len(rows) - edges)
    if len(rows) != vertex_count + face_count:
        cause = f"it declares {vertex_count:,} vertices and {face_count:,} faces, but has {len(rows):,} lines of them"
        raise truncated(cause) if len(rows) < vertex_count + face_count else damaged(cause)
    vertices, faces = rows.split(vertex_count)
    sizes = faces.values[faces.starts]  # then that many indices, and perhaps a colour
    if not ((sizes >= 0) & (sizes < faces.lengths) & (sizes % 1 == 0)).all():
        raise truncated("a face has fewer corners than it declares")
    sizes = sizes.astype(np.int64)
    return triangulate(vertices.points(), Rows(faces.values[ranges(faces.starts + 1, sizes)], sizes))
