import pytest
from support import python_process

READ = """
import torch
from idadv.models.device import true_float32
backends = torch.backends
def new():
    kernels = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    return [kernel.fp32_precision for kernel in kernels]
def old():
    return backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32, torch.get_float32_matmul_precision()
"""
OLD_SWITCHES = """
for precision in ("highest", "high", "medium"):
    torch.set_float32_matmul_precision(precision)
    before = old(), new()
    with true_float32(torch.device("cpu")):
        assert old() == (False, False, "highest") and set(new()) == {"ieee"}
        with backends.cudnn.flags(enabled=False):  # it reads the old switches, as some models' layers do
            pass
    assert (old(), new()) == before
"""
NEW_SWITCHES = """
backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision = "tf32", "ieee"
before = new()
with true_float32(torch.device("cpu")):
    assert set(new()) == {"ieee"}
assert new() == before
"""


@pytest.mark.parametrize("program", [OLD_SWITCHES, NEW_SWITCHES], ids=["old", "new"])
def test_true_float32_works_with_whichever_tf32_switches_a_program_uses(program):
    assert python_process(READ + program + "print('done')") == "done\n"
