import numpy as np
from support import write_box

from idadv.config import load_config
from idadv.pipeline.inputs import mesh_source, open_meshes
from idadv.renderer.depth import render_depth
from idadv.scenes.parameters import Scenes


def test_depth_is_along_the_axis_at_pixel_centres(tmp_path):
    write_box(tmp_path / "cube" / "one.obj")
    cube, half, size = open_meshes(mesh_source(tmp_path), load_config("quick")).load(0), 0.5 / np.sqrt(3), 40
    # Off centre, to the right and above, but near enough to the axis that only the front face shows.
    scene = Scenes.from_records([{"camera": [0.2, 0.1, 1, 0.2, 0.1, 0, 0, 1, 0, 90], "lights": [[1] * 11]}])
    (depth,) = render_depth(cube, scene, size)
    across = ((2 * np.arange(size) + 1) / size - 1) * (1 - half)
    hit = (np.abs(0.1 - across) < half)[:, None] & (np.abs(0.2 + across) < half)
    np.testing.assert_allclose(depth, np.where(hit, 1 - half, np.inf), rtol=1e-5)
