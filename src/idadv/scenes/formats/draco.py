"""Draco-compressed geometry."""

from collections.abc import Iterator, Mapping

import numpy as np

from idadv.scenes.formats.refusals import check_counts, damaged

_HEADER_BYTES = 11
_EDGEBREAKER = 1


def decode_draco(data: bytes, attribute_ids: Mapping[str, int]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The faces, and each named attribute."""
    import DracoPy

    _check_declared_counts(data)
    try:
        mesh = DracoPy.decode(data)
        attributes = {name: mesh.get_attribute_by_unique_id(index)["data"] for name, index in attribute_ids.items()}
        return np.asarray(mesh.faces).reshape(-1, 3), attributes
    except Exception as error:  # DracoPy's errors share no narrower base
        raise damaged("its Draco data cannot be decoded") from error


def _check_declared_counts(data: bytes) -> None:
    """The decoder allocates what the stream declares, whatever the glTF around it says."""
    stream = iter(data[_HEADER_BYTES:])
    if data[5:7] < b"\2\2":  # older streams lay their counts out differently, and glTF does not allow them
        raise damaged("its Draco data is not of bitstream version 2.2 or later")
    if data[10] & 0x80:
        for _ in range(_varint(stream)):
            _varint(stream)
            _skip_metadata(stream)
        _skip_metadata(stream)
    if data[8] == _EDGEBREAKER:
        _byte(stream)
        check_counts(vertices=_varint(stream), triangles=_varint(stream))
    else:
        check_counts(triangles=_varint(stream), vertices=_varint(stream))


def _skip_metadata(stream: Iterator[int]) -> None:
    for _ in range(_varint(stream)):
        _skip(stream, _byte(stream))
        _skip(stream, _varint(stream))
    for _ in range(_varint(stream)):
        _skip(stream, _byte(stream))
        _skip_metadata(stream)


def _skip(stream: Iterator[int], count: int) -> None:
    for _ in range(count):
        _byte(stream)


def _varint(stream: Iterator[int]) -> int:
    value = 0
    for shift in range(0, 35, 7):
        byte = _byte(stream)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _byte(stream: Iterator[int]) -> int:
    if (byte := next(stream, None)) is None:
        raise damaged("its Draco data ends early")
    return byte
