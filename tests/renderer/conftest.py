import pytest

from idadv.renderer.backends import check_backend


@pytest.fixture
def llvm_unless_on_a_card(request):
    """A machine with a card often has no LLVM, and its `gpu` tests must still run."""
    if not request.node.get_closest_marker("gpu") and not check_backend("llvm").ok:
        pytest.skip("no llvm backend")
