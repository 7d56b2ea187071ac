"""Text files as rows of numbers."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from idadv.scenes.formats.refusals import MAX_LINE_CHARACTERS, Refusal, damaged

_BLOCK_CHARACTERS = 2**20

# NaN and infinity as C libraries, .NET and Fortran print them. Windows even rounds its 1.#INF, to 1.#J or 1.$.
NOT_FINITE = r"(?i:[-+]?(?:1\.(?:#[a-z0-9]*|\$0*)(?:[-+]\d+)?|[qs]?nan[qs%]?(?:\(\w*\))?|inf(?:inity)?|∞|\*{2,}))"


def to_text(data: bytes) -> str:
    """Numbers and keywords are ASCII, so the 8-bit encoding of a name or comment cannot matter, and is not guessed.

    UTF-16 and UTF-32 are stated by a byte-order mark, or by the zero bytes of the first character.
    """
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    if "\0" * 512 in text:
        raise damaged("binary data, or the zeros of an unfinished download, where text should be")
    # DOS's end-of-file mark, and an 8-bit no-break space.
    return text.rstrip("\0\x1a").replace("\udca0", " ").replace("\r\n", "\n").replace("\r", "\n")


def without_comments(text: str) -> str:
    # Windows prints NaN as 1.#QNAN, which must not be read as 1.
    return re.sub(r"#(?<!\d\.#).*", "", text)


def blocks(text: str) -> Iterator[str]:
    """Runs of whole lines, so that a large file is never held as one Python string per number."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        if end - start > _BLOCK_CHARACTERS + MAX_LINE_CHARACTERS:
            raise damaged(f"a line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield text[start:end]
        start = end


@dataclass(frozen=True)
class Rows:
    """Rows of unequal `lengths`, end to end in `values`."""

    values: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def split(self, count: int) -> tuple["Rows", "Rows"]:
        cut = self.lengths[:count].sum()
        return Rows(self.values[:cut], self.lengths[:count]), Rows(self.values[cut:], self.lengths[count:])

    def points(self) -> np.ndarray:
        """The first three numbers of each row; weights, colours or normals may follow them."""
        if (self.lengths < 3).any():
            raise damaged(f"vertex {np.argmax(self.lengths < 3) + 1:,} has fewer than three coordinates")
        return np.asarray(self.values[self.starts[:, None] + np.arange(3)])


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))


def number_rows(texts: Iterable[str]) -> Rows:
    """A row for each line that is not blank."""
    values, lengths = [np.empty(0)], [np.empty(0, np.int64)]
    for text in texts:
        lines = list(filter(None, map(str.split, text.split("\n"))))
        lengths.append(np.fromiter(map(len, lines), np.int64, len(lines)))
        try:
            values.append(np.fromiter(map(float, chain.from_iterable(lines)), np.float64))
        except ValueError:
            values.append(np.fromiter((_number(word, line) for line in lines for word in line), np.float64))
    return Rows(np.concatenate(values), np.concatenate(lengths))


def _number(word: str, line: list[str]) -> float:
    """What is not finite becomes NaN, which is refused only where a face needs it."""
    try:
        return float(word.replace("D", "e").replace("d", "e"))  # Fortran's exponent
    except ValueError:
        if re.fullmatch(NOT_FINITE, word):
            return math.nan
    cause = f"{word[:30]!r} in {' '.join(line)[:60]!r} is not a number"
    if "," in word:
        raise Refusal(f"{cause}; export it again with decimal points, and spaces between numbers")
    raise damaged(cause)
