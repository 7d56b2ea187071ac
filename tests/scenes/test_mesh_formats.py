"""OBJ, OFF, PLY and STL, and damage to any format."""

import re
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes.mesh_samples import TRIANGLE, TRIANGLE_OBJ, Gltf, area, read
from scipy.spatial.transform import Rotation

from idadv.errors import MeshError
from idadv.scenes.formats import Refusal, read_mesh

# An L of area 3, begun where a fan would cover the notch, and a triangle of area 1.
POINTS = [(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0), (0, 0, 1)]
POLYGONS = [(0, 1, 2, 3, 4, 5), (4, 5, 6)]
POINT_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
POLYGON_LINES = "6 0 1 2 3 4 5\n3 4 5 6\n"
OBJ_POINTS = "".join(f"v {line}\n" for line in POINT_LINES.splitlines())
OBJ = OBJ_POINTS + "f 1 2 3 4 5 6\nf 5 6 7\n"
OFF = "OFF\n7 2 0\n" + POINT_LINES + POLYGON_LINES
FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 2 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
STL = f"solid a\n{FACET}endsolid a\n"


def ply_header(form="ascii", faces="element face 2\nproperty list uchar int vertex_indices\n"):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat {form} 1.0\ncomment café\nelement vertex 7\n{axes}{faces}end_header\n"


def binary_ply(order, polygons=POLYGONS):
    header = ply_header(f"binary_{'little' if order == '<' else 'big'}_endian").encode()
    faces = b"".join(struct.pack(f"{order}B{len(ring)}i", len(ring), *ring) for ring in polygons)
    return header + np.array(POINTS, f"{order}f4").tobytes() + faces


def binary_stl(declared=2, held=2):
    facet = struct.pack("<12fH", 0, 0, 1, *np.ravel(TRIANGLE), 0)
    return b"solid, though binary".ljust(80) + struct.pack("<I", declared) + facet * held


PLY = ply_header() + POINT_LINES + POLYGON_LINES
SAME_SHAPE = {
    "plain.obj": OBJ,
    "UPPER.OBJ": OBJ,
    "slashes.obj": OBJ_POINTS + "vt 0 0\nvn 0 0 1\nf 1/1 2/1 3/1 4/1 5/1 6/1\nf 5//1 6//1 7//1",
    "negative.obj": OBJ_POINTS.replace("v 0 0 1", "f -6 -5 -4 -3 -2 -1\nv 0 0 1") + "f -3 6 -1\nv 9 9 9\n",
    "continued.obj": "# from C:\\models\\\n" + OBJ.replace("3 4 5", "3 \\\n4 \\\n5"),
    "untidy.obj": OBJ.replace(" ", "\t").replace("\n", " # note\n  "),
    "colours.obj": OBJ.replace(" 0\n", " 0 0.5 0.5 0.5\n"),
    "edges.obj": OBJ + "l 1 2\nf 1 2\np 3\n",
    "unused_nan.obj": OBJ + "v nan nan nan\n",
    "plain.off": OFF,
    "fused.off": OFF.replace("OFF\n", "OFF"),
    "colours.off": "# note\nCOFF\n\n7 2 0\n" + (POINT_LINES + POLYGON_LINES).replace("\n", " 255 0 0 255\n"),
    "text.ply": PLY,
    "little.ply": binary_ply("<"),
    "big.ply": binary_ply(">"),
    "short_first.ply": binary_ply("<", POLYGONS[::-1]),
    "fortran.obj": OBJ.replace("v 2 ", "v 0.2D+01 "),
    "dos.off": OFF + "\x1a",
    "padded.ply": PLY + "\0" * 100,
    "no_break.obj": OBJ.replace("v 1", "v\xa01").encode("cp1252"),
    "upper.ply": PLY.upper(),
    "long.ply": PLY.replace("uchar int", "uchar long"),
    "keyword_in_comment.ply": PLY.replace("café", "no end_header here"),
    "keyword_in_binary.ply": binary_ply("<").replace("café".encode(), b"up to end_header"),
    "mac.ply": binary_ply("<").replace(b"\n", b"\r"),
    "twice.ply": ply_header().replace("float z\n", "float z\n" + "property uchar red\n" * 2)
    + POINT_LINES.replace("\n", " 1 2\n")
    + POLYGON_LINES,
}


@pytest.mark.parametrize("name", SAME_SHAPE)
def test_every_spelling_gives_the_same_concave_shape(tmp_path, name):
    mesh = read(tmp_path / name, SAME_SHAPE[name])
    assert (len(mesh.faces), area(mesh)) == (5, 4)
    assert sorted(map(tuple, mesh.vertices)) == sorted(POINTS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    samples = [("a.obj", OBJ + "# café\n", 4), ("a.off", OFF, 4), ("a.ply", PLY, 4), ("a.stl", STL, 1)]
    for name, text, expected in samples:
        assert area(read(tmp_path / name, text.replace("\n", newline).encode(encoding))) == expected


def test_no_comment_can_change_the_geometry():
    comments = [bytes(range(128, 256)), "表ソ".encode("shift-jis"), "стул".encode("koi8-r"), b"+AGE- ~{ \x1b$B \0"]
    for comment in comments:
        assert area(read_mesh(b"# " + comment + b"\n" + OBJ.encode(), ".obj", {})) == 4
        assert area(read_mesh(PLY.encode().replace("café".encode(), comment), ".ply", {})) == 4
        assert area(read_mesh(STL.encode().replace(b"solid a", b"solid " + comment), ".stl", {})) == 1


@pytest.mark.parametrize(
    "word",
    "-1.#IND 1.#QNAN0 -1.#IND00e+000 1.#INF 1.#J 1.$ -nan(ind) nan(snan) nan(0x7fc) NaNQ -Infinity ∞ ******".split(),  # noqa: SIM905
)
def test_what_is_not_finite_matters_only_in_a_corner(word):
    with_normals = POINT_LINES.replace("\n", f" {word}\n")
    unused = {
        ".ply": ply_header().replace("float z\n", "float z\nproperty float nx\n") + with_normals + POLYGON_LINES,
        ".off": f"NOFF\n7 2 0\n{with_normals}{POLYGON_LINES}",
        ".obj": f"{OBJ}v {word} {word} {word}\nvn {word} 0 0\n",
        ".stl": STL.replace("normal 0", f"normal {word}").replace("vertex 2", "vertex 8"),
        ".gltf": Gltf([[0, 0, 0], [8, 0, 0], [0, 1, 0]]).text().replace('"count"', f'"min": [{word}], "count"'),
    }
    for suffix, text in unused.items():
        assert area(read_mesh(text.encode(), suffix, {})) == 4
    with pytest.raises(Refusal, match="NaN or infinite"):
        read_mesh(PLY.replace("2 1 0", f"2 1 {word}").encode(), ".ply", {})


STL_SPELLINGS = {
    "spaced": STL.replace("end", "end "),
    "underscore": STL.replace("endsolid", "END_SOLID"),
    "bare": STL.replace("endsolid a", "end"),
    "fused name": STL.replace("solid a", "solid_vertex_facet"),
    "one line": STL.replace("\n", " "),
    "no normals": STL.replace(" normal 0 0 1", ""),
    "dos": STL + "\x1a",
    "padded": binary_stl(1, 1) + bytes(378),
    "binary with an ending": binary_stl(1, 1) + b"endsolid a".ljust(80),
}


@pytest.mark.parametrize("name", STL_SPELLINGS)
def test_stl_spellings(tmp_path, name):
    mesh = read(tmp_path / "a.stl", STL_SPELLINGS[name])
    assert mesh.vertices[mesh.faces].tolist() == [TRIANGLE]


@pytest.mark.parametrize(
    "content",
    [binary_stl(), binary_stl(declared=0), STL.upper() + STL, f"solid vertex 1\n{FACET * 2}endsolid vertex 1"],
    ids=["binary", "uncounted", "two solids", "keyword as name"],
)
def test_stl_keeps_doubled_faces(tmp_path, content):
    mesh = read(tmp_path / "a.stl", content)
    assert mesh.vertices[mesh.faces].tolist() == [TRIANGLE, TRIANGLE]


def test_ply_strips_restart_at_minus_one(tmp_path):
    header = ply_header(faces="element tristrips 1\nproperty list int int vertex_indices\n")
    mesh = read(tmp_path / "a.ply", header + POINT_LINES + "8 4 5 1 0 -1 4 5 6\n")
    assert (len(mesh.faces), area(mesh)) == (3, 2.5)


def test_a_file_of_many_blocks_loses_no_line(tmp_path):
    mesh = read(tmp_path / "a.obj", TRIANGLE_OBJ.replace("1 2 3", "-3 -2 -1") * 40_000)
    assert (len(mesh.vertices), area(mesh)) == (120_000, 40_000)


REFUSED = {
    "empty.obj": ("", "empty file"),
    "zeros.obj": (bytes(5000), "unfinished download"),
    "lfs.glb": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
    "page.stl": ("<!DOCTYPE html><html>", "web page"),
    "prose.obj": ("Nothing to see.\n", "no triangles"),
    "model.fbx": ("Kaydara", "convert it"),
    "points.obj": (OBJ_POINTS, "point cloud"),
    "points.ply": (ply_header(faces="") + POINT_LINES, "point cloud"),
    "no_vertices.ply": ("ply\nformat ascii 1.0\nelement camera 0\nend_header\n", "holds no faces"),
    "no_axes.ply": (PLY.replace("float z", "float w"), "no x, y and z"),
    "no_corners.ply": (PLY.replace("vertex_indices", "texcoord"), "no list named"),
    "odd_type.ply": (binary_ply("<").replace(b"uchar int", b"uchar long"), "'long'"),
    "hole.obj": (OBJ + "#" + "\0" * 4096 + "\nf 1 2 3\n", "unfinished download"),
    "odd_space.obj": (OBJ.replace("v 1", "v\xa01").encode("mac-roman"), "not ASCII"),
    "cut.gltf": (Gltf().text()[:-9], "line 1"),
    "cut_word.stl": (f"solid a\n{FACET[:-6]}", "truncated"),
    "nan.obj": (TRIANGLE_OBJ.replace("v 2", "v nan"), "NaN"),
    "windows_nan.obj": (TRIANGLE_OBJ.replace("2 0 0", "2 0 1.#QNAN"), "1.#QNAN"),
    "comma.obj": (TRIANGLE_OBJ.replace("v 2", "v 2,5"), "decimal points"),
    "beyond.obj": (OBJ + "f 1 2 8\n", "out of range"),
    "zero.obj": (OBJ + "f 0 1 2\n", "out of range"),
    "before.obj": (OBJ + "f -8 1 2\n", "out of range"),
    "fraction.obj": (OBJ + "f 1.5 2 3\n", "whole number"),
    "flat.obj": (OBJ_POINTS + "f 1 1 2\n", "zero area"),
    "nurbs.obj": (OBJ + "surf 0 1 0 1 1 2 3 4\n", "NURBS"),
    "huge_polygon.obj": (OBJ + "f" + " 1 2 3" * 20_000, "limit"),
    "cut.obj": (OBJ[:-3], "truncated"),
    "cut.off": (OFF[:-8], "truncated"),
    "cut_face.off": (OFF[:-3], "truncated"),
    "cut_text.ply": (PLY[:-3], "truncated"),
    "cut_binary.ply": (binary_ply("<")[:-1], "truncated"),
    "cut_text.stl": (f"solid a\n{FACET}", "truncated"),
    "cut_binary.stl": (binary_stl(held=1), "truncated"),
    "cut.glb": (Gltf().glb()[:-4], "truncated"),
    "undercounted.off": (OFF.replace("7 2 0", "7 1 0"), "declares"),
    "undercounted.ply": (PLY.replace("face 2", "face 1"), "more data"),
    "undercounted.stl": (binary_stl(declared=1), "declares"),
    "lying.off": (OFF.replace("7 2 0", "7 4000000000 0"), "limit"),
    "lying.ply": (binary_ply("<").replace(b"vertex 7", b"vertex 4000000000"), "limit"),
    "lying.stl": (binary_stl(declared=4_000_000_000), "declares"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_the_cause_and_a_remedy(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(MeshError) as refusal:
        read(tmp_path / name, content)
    assert refusal.value.path == str(tmp_path / name)
    assert cause in refusal.value.reason
    assert "; " in refusal.value.reason


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(0, 25), st.integers(0, 2**16))
def test_a_skyline_keeps_its_area_from_any_corner_in_any_plane(heights, first, seed):
    ring = [(len(heights), 0, 0), (0, 0, 0)] + [(x + side, y, 0) for x, y in enumerate(heights) for side in (0, 1)]
    points = Rotation.random(None, seed).apply(np.roll(ring, first, axis=0))
    text = "".join(f"v {x} {y} {z}\n" for x, y, z in points) + "f " + " ".join(map(str, range(1, len(ring) + 1)))
    mesh = read_mesh(text.encode(), ".obj", {})
    assert len(mesh.faces) == len(ring) - 2
    assert area(mesh) == pytest.approx(sum(heights))


WHOLE = [(".obj", OBJ), (".off", OFF), (".ply", PLY), (".stl", STL), (".gltf", Gltf().text())]
WHOLE = [(suffix, text.encode()) for suffix, text in WHOLE]
WHOLE += [(".ply", binary_ply("<")), (".stl", binary_stl()), (".glb", Gltf().glb())]


def assert_sound_or_refused(data, suffix):
    try:
        mesh = read_mesh(data, suffix, {})
    except Refusal as refusal:
        assert "\n" not in str(refusal)
        assert "; " in str(refusal)
        assert not re.search(r"Error|Exception", str(refusal))
        assert len(cause := str(refusal.__cause__)) < 12 or cause not in str(refusal)
    else:
        assert np.isfinite(mesh.vertices[mesh.faces]).all()
        assert area(mesh) > 0


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(WHOLE), st.integers(0, 999), st.integers(0, 4), st.binary(max_size=3))
def test_a_damaged_file_is_a_sound_mesh_or_a_refusal(sample, place, removed, inserted):
    suffix, data = sample
    place %= len(data)
    assert_sound_or_refused(data[:place] + inserted + data[place + removed :], suffix)


def gltf_of_many_parts():
    gltf = Gltf()
    gltf.node |= {"skin": 0, "scale": [1, 2, 3], "children": [1]}
    gltf.json["nodes"].append({"mesh": 0, "rotation": [0, 0, 0, 1], "weights": [0.5]})
    gltf.json["skins"] = [{"joints": [1], "inverseBindMatrices": gltf.accessor([np.eye(4)])}]
    gltf.json["materials"] = [{"alphaMode": "MASK", "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 1]}}]
    gltf.primitive |= {"material": 0, "mode": 4, "indices": gltf.accessor([0, 1, 2], "<u2")}
    gltf.primitive["targets"] = [{"POSITION": 0}]
    gltf.primitive["attributes"] |= {
        "JOINTS_0": gltf.accessor([[0] * 4] * 3, "<u2"),
        "WEIGHTS_0": gltf.accessor([[1, 0, 0, 0]] * 3),
        "COLOR_0": gltf.accessor([[1] * 4] * 3),
    }
    return gltf.text()


@pytest.mark.parametrize("suffix", [".obj", ".off", ".ply", ".stl", ".gltf"])
def test_any_word_may_be_any_other(suffix):
    """Unlike damaged bytes, this mostly leaves a file that parses, so it reaches the later checks."""
    text = {".obj": OBJ, ".off": OFF, ".ply": PLY, ".stl": STL, ".gltf": gltf_of_many_parts()}[suffix]
    parts = re.split(r'("[^"]*"|[\w.]+)', text)
    odd = ["", "-1", "0.5", "1e999", "NaN", "9" * 30, "null", "true", "[]", "{}", r'"a\nb"', "list"]
    random = np.random.default_rng(0)
    for _ in range(1000 if suffix == ".gltf" else 300):
        changed = list(parts)
        for place in random.choice(range(1, len(parts), 2), random.integers(1, 3)):
            changed[place] = random.choice(odd if random.random() < 0.6 else parts[1::2])
        assert_sound_or_refused("".join(changed).encode(), suffix)


def test_edges_after_an_offs_faces_and_cs_type_names(tmp_path):
    assert area(read(tmp_path / "a.off", OFF.replace("7 2 0", "7 2 2") + "0 1\n1 2\n")) == pytest.approx(4)
    assert area(read(tmp_path / "a.ply", binary_ply("<").replace(b"uchar", b"uint8_t"))) == pytest.approx(4)
