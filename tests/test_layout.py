"""What the layer contracts in pyproject.toml cannot say."""

import re
from graphlib import TopologicalSorter

import grimp
import pytest
from support import ROOT


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    graph = grimp.build_graph("idadv", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


@pytest.mark.parametrize("page", ["architecture.md", "extending.md"])
def test_every_path_in_the_maps_of_the_code_exists(page):
    named = set(
        re.findall(r"(?<![\w/.])((?:[a-z_]+/)+(?:\w+\.(?:py|css))?)(?=[`\s,:])", (ROOT / "docs" / page).read_text())
    )
    found = [path.as_posix() + "/" * path.is_dir() for top in ("src", "tests") for path in (ROOT / top).rglob("*")]
    assert len(named) > 10
    assert [name for name in named - {"tests/"} if not any(path.endswith(f"/{name}") for path in found)] == []
