"""Members of zip files, read without parsing the directory again or keeping the file open."""

import struct
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

from idadv.scenes.formats.refusals import Refusal, check_size

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field


def members(archive: str) -> dict[str, zipfile.ZipInfo]:
    status = Path(archive).stat()
    return _members(archive, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _members(archive: str, *_version: int) -> dict[str, zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(archive) as opened:
            return {info.filename.replace("\\", "/").removeprefix("./"): info for info in opened.infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise Refusal("not a whole zip file; download it again (with `git lfs pull`, if it was cloned)") from None


def read_member(archive: str, member: zipfile.ZipInfo) -> bytes:
    check_size(member.file_size)
    # Python bounds the output of these two methods only.
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal("its zip is encrypted, or compressed by a method other than deflate; unzip it first")
    try:
        with Path(archive).open("rb") as file:
            file.seek(member.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            return zipfile.ZipExtFile(file, "r", member).read(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, struct.error):
        raise Refusal("its zip is damaged, or has changed since it was listed; download it again") from None
