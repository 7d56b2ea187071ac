"""What a glTF file can do to its triangles, and what it may open."""

import zipfile

import DracoPy
import numpy as np
import pytest
from scenes.mesh_samples import TRIANGLE, Gltf, area, read, write

from idadv.errors import MeshError
from idadv.scenes.collection import list_mesh_files

QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # about z


@pytest.fixture
def corners(tmp_path):
    def corners_of(gltf):
        mesh = read(tmp_path / "a.glb", gltf.glb())
        return mesh.vertices[mesh.faces].round(4).tolist()

    return corners_of


def draco_gltf(stream):
    gltf = Gltf()
    gltf.primitive["attributes"] = {"POSITION": gltf.declare(count=3)}
    compressed = {"bufferView": gltf.view(stream), "attributes": {"POSITION": 0}}
    gltf.primitive["extensions"] = {"KHR_draco_mesh_compression": compressed}
    gltf.json["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    return gltf


def draco_stream(**options):
    return DracoPy.encode(np.array(TRIANGLE, np.float32), np.array([[0, 1, 2]]), quantization_bits=20, **options)


def test_nodes_scale_then_rotate_then_translate_then_follow_their_parent(corners):
    gltf = Gltf()
    gltf.node |= {"scale": [2, 1, 1], "rotation": QUARTER_TURN, "translation": [1, 0, 0]}
    gltf.json["nodes"].append({"children": [0], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 5, 1]})
    gltf.json["scenes"] = [{"nodes": [1]}]
    assert corners(gltf) == [[[1, 0, 5], [1, 4, 5], [0, 0, 5]]]


def test_only_the_surfaces_of_the_default_scene_count(corners):
    gltf = Gltf()
    gltf.json["nodes"].append({"mesh": 0, "scale": [9, 9, 9]})
    gltf.json |= {"scene": 1, "scenes": [{"nodes": [1]}, {"nodes": [0]}]}
    gltf.json["meshes"][0]["primitives"].append({"mode": 1, "attributes": {"POSITION": gltf.accessor([[7] * 3] * 6)}})
    gltf.json["extensionsRequired"] = ["KHR_materials_unlit", "KHR_texture_basisu"]
    assert corners(gltf) == [TRIANGLE]


def test_instances_are_placed_inside_their_node(corners):
    gltf = Gltf()
    parts = {"TRANSLATION": [[0, 0, 0], [0, 0, 1]], "ROTATION": [[0, 0, 0, 1], QUARTER_TURN]}
    attributes = {name: gltf.accessor(rows) for name, rows in parts.items()}
    gltf.node |= {"scale": [1, 1, 3], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}
    assert corners(gltf) == [TRIANGLE, [[0, 0, 3], [0, 2, 3], [-1, 0, 3]]]


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])], ids=["strip", "fan"])
def test_strips_and_fans_cover_a_square(tmp_path, mode, order):
    gltf = Gltf([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    gltf.primitive |= {"mode": mode, "indices": gltf.accessor(order, "<u2")}
    assert read(tmp_path / "a.gltf", gltf.text()).area_vectors.tolist() == [[0, 0, 0.5]] * 2


def test_a_sparse_accessor_over_zeros(corners):
    gltf = Gltf()
    sparse = {
        "count": 2,
        "indices": {"bufferView": gltf.view(bytes([1, 2])), "componentType": 5121},
        "values": {"bufferView": 0, "byteOffset": 12},
    }
    gltf.primitive["attributes"]["POSITION"] = gltf.declare(count=3, sparse=sparse)
    assert corners(gltf) == [TRIANGLE]


def test_quantised_interleaved_positions(corners):
    gltf = Gltf()
    view = gltf.view(np.array([[0, 0, 0, 9], [32767, 0, 0, 9], [0, -32768, 0, 9]], "<i2").tobytes(), byteStride=8)
    gltf.primitive["attributes"]["POSITION"] = gltf.declare(
        count=3, bufferView=view, componentType=5122, normalized=True
    )
    assert corners(gltf) == [[[0, 0, 0], [1, 0, 0], [0, -1, 0]]]


def test_default_morph_weights_apply(corners):
    gltf = Gltf()
    gltf.primitive["targets"] = [{"POSITION": gltf.accessor([[0, 0, 2], [0, 0, 0], [0, 0, 0]])}]
    gltf.json["meshes"][0]["weights"] = [0.5]
    assert corners(gltf) == [[[0, 0, 1], *TRIANGLE[1:]]]


def test_a_skin_is_placed_by_its_joints_and_not_by_its_node(corners):
    gltf = Gltf()
    gltf.node |= {"skin": 0, "scale": [9, 9, 9]}
    gltf.json["nodes"] += [{}, {"translation": [0, 0, 5]}]
    unbind = np.stack([np.eye(4)] * 2)
    unbind[1, 3, 2] = -1  # column-major
    gltf.json["skins"] = [{"joints": [1, 2], "inverseBindMatrices": gltf.accessor(unbind)}]
    gltf.primitive["attributes"] |= {
        "JOINTS_0": gltf.accessor([[0, 1, 0, 0]] * 3, "<u2"),
        "WEIGHTS_0": gltf.accessor([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0]]),
    }
    assert corners(gltf) == [[[0, 0, 0], [2, 0, 2], [0, 1, 4]]]


def test_a_joint_with_no_weight_may_be_anything(corners):
    gltf = Gltf()
    gltf.node["skin"] = 0
    gltf.json["nodes"] += [{}, {}]
    gltf.json["skins"] = [{"joints": [1, 2], "inverseBindMatrices": gltf.accessor([np.eye(4), np.eye(4) * np.nan])}]
    attributes = gltf.primitive["attributes"]
    attributes["JOINTS_0"] = attributes["JOINTS_1"] = gltf.accessor([[0, 1, 255, 65535]] * 3, "<u2")
    attributes["WEIGHTS_0"] = gltf.accessor([[1, 0, 0, 0]] * 3)
    assert corners(gltf) == [TRIANGLE]
    attributes["WEIGHTS_0"] = gltf.accessor([[0.5, 0, 0.5, 0]] * 3)
    with pytest.raises(MeshError, match="a joint that its skin does not have"):
        corners(gltf)


def test_a_mesh_that_is_not_shown_may_be_broken(corners):
    gltf = Gltf()
    gltf.json["meshes"].append({"primitives": [{"attributes": {"POSITION": 99}}]})
    assert corners(gltf) == [TRIANGLE]


def with_alpha(alpha, mode, **more):
    return {"alphaMode": mode, "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, alpha]}, **more}


GLOSSY = {"KHR_materials_pbrSpecularGlossiness": {"diffuseFactor": [1, 1, 1, 0]}}


@pytest.mark.parametrize(
    ("material", "vertex_alphas", "shown"),
    [
        (with_alpha(0, "BLEND"), None, False),
        (with_alpha(0.1, "BLEND"), None, True),
        (with_alpha(0, "OPAQUE"), None, True),
        (with_alpha(0.4, "MASK"), None, False),
        (with_alpha(0, "MASK", alphaCutoff=0), None, True),
        ({"alphaMode": "BLEND", "extensions": GLOSSY}, None, False),
        ({"alphaMode": "BLEND"}, [0, 0, 0], False),
        ({"alphaMode": "BLEND"}, [0, 0, 1], True),
        (with_alpha(None, "BLEND"), None, True),
    ],
)
def test_what_is_fully_transparent_is_left_out(corners, material, vertex_alphas, shown):
    gltf = Gltf()
    sheet = gltf.add_sheet(material)
    if vertex_alphas:
        sheet["attributes"]["COLOR_0"] = gltf.accessor([[1, 1, 1, alpha] for alpha in vertex_alphas])
    assert len(corners(gltf)) == 1 + shown


def test_a_file_with_nothing_else_keeps_its_transparent_parts(corners):
    gltf = Gltf()
    gltf.json["materials"], gltf.primitive["material"] = [with_alpha(0, "BLEND")], 0
    assert corners(gltf) == [TRIANGLE]


@pytest.mark.parametrize("options", [{}, {"preserve_order": True}, {"create_metadata": True}], ids=str)
def test_draco(corners, options):
    assert sorted(corners(draco_gltf(draco_stream(**options)))[0]) == sorted(TRIANGLE)


def test_draco_that_is_cut_or_declares_too_much_is_refused(corners):
    stream = draco_stream(preserve_order=True)
    with pytest.raises(MeshError, match="Draco"):
        corners(draco_gltf(stream[:20]))
    with pytest.raises(MeshError, match="over the limit"):
        corners(draco_gltf(stream[:11] + b"\xff\xff\xff\x7f" + stream[12:]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"asset": {"version": "1.0"}}, "glTF 1.0"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "loop"),
        ({"nodes": [{"children": [n + 1] * 2} for n in range(60)] + [{"mesh": 0}]}, "more than one parent"),
        ({"accessors": [{"bufferView": 0, "componentType": 5126, "type": "VEC3", "count": 6}]}, "does not fit"),
        ({"accessors": [{"componentType": 5126, "type": "VEC3", "count": 3 * 10**12}]}, "over the limit"),
        ({"meshes": "none"}, "not a valid .glb"),
    ],
)
def test_refusals(corners, changes, cause):
    gltf = Gltf()
    gltf.json |= changes
    with pytest.raises(MeshError, match=cause):
        corners(gltf)


def test_instances_count_against_the_triangle_limit(corners):
    gltf = Gltf(TRIANGLE * 1000)
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": gltf.declare(count=10**6)}}}
    with pytest.raises(MeshError, match="1,000,000,000 triangles, over the limit"):
        corners(gltf)


def test_buffers_anywhere_in_the_collection_are_read(tmp_path):
    gltf = Gltf()
    write(tmp_path / "set/buffers/a b.bin", gltf.buffer)
    write(tmp_path / "set/chair/a.gltf", gltf.text("../buffers/a%20b.bin"))
    write(tmp_path / "elsewhere/b.bin", gltf.buffer)
    (tmp_path / "set/chair/linked.gltf").symlink_to(write(tmp_path / "elsewhere/b.gltf", gltf.text("b.bin")))
    with zipfile.ZipFile(tmp_path / "set/table.zip", "w") as archive:
        archive.writestr("c/c.gltf", gltf.text("./c.bin"))
        archive.writestr("c/c.bin", gltf.buffer)
    assert [area(file.read()) for file in list_mesh_files(tmp_path / "set")] == [1, 1, 1]


@pytest.mark.parametrize("uri", ["../../x.bin", "%2e%2e/%2e%2e/x.bin", "..\\..\\x.bin", "{}", "file://{}", "link.bin"])
def test_buffers_outside_the_collection_are_not(tmp_path, uri):
    gltf = Gltf()
    private = write(tmp_path / "x.bin", gltf.buffer)
    write(tmp_path / "set/chair/a.gltf", gltf.text(uri.format(private)))
    (tmp_path / "set/chair/link.bin").symlink_to(private)
    with pytest.raises(MeshError, match="outside the collection"):
        list_mesh_files(tmp_path / "set")[0].read()


def test_a_missing_or_short_buffer_is_named(tmp_path):
    gltf = Gltf()
    with pytest.raises(MeshError, match=r"'a\.bin' is missing"):
        read(tmp_path / "a.gltf", gltf.text("a.bin"))
    write(tmp_path / "a.bin", gltf.buffer[:-1])
    with pytest.raises(MeshError, match="truncated"):
        read(tmp_path / "a.gltf", gltf.text("a.bin"))


@pytest.mark.parametrize("absent", [{"children": None}, {"skin": -1}, {"matrix": [], "rotation": []}])
def test_what_is_absent_may_be_written_out(corners, absent):
    gltf = Gltf()
    gltf.node |= absent
    assert corners(gltf) == corners(Gltf())
