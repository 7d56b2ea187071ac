import ctypes
import sys
from pathlib import Path

from idadv.renderer import backends


def test_optix_is_found_in_windows_driver_store_or_where_it_is_said_to_be(tmp_path, monkeypatch):
    def load(file):
        if not Path(file).is_file():
            raise OSError(file)

    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    monkeypatch.delenv(backends.OPTIX_VARIABLE, raising=False)
    assert not backends.check_optix().ok
    library = tmp_path / "System32/DriverStore/FileRepository/nv_dispi.inf_amd64_1a2b/nvoptix.dll"
    library.parent.mkdir(parents=True)
    library.touch()
    assert backends.check_optix() == backends.Check("OptiX", True, str(library))
    monkeypatch.setenv(backends.OPTIX_VARIABLE, str(tmp_path / "absent.dll"))
    assert backends.OPTIX_VARIABLE in backends.check_optix().remedy
