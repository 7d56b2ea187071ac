"""A small copy of the plots' typeface. Cutting the whole one down for each PDF takes longer than drawing the plot."""

from pathlib import Path
from typing import TYPE_CHECKING

from idadv.runs.files import atomic, file_digest, write_text
from idadv.runs.store import cached

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LETTERS = frozenset(map(chr, (*range(32, 127), *range(160, 256)))) | set("\n\N{MINUS SIGN}\N{EN DASH}“”")


def use_small_typeface(drawn: "Figure") -> None:
    """For each plain text that it has the letters of. They look the same, but for ligatures."""
    from matplotlib import __version__, get_data_path
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    whole = Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf").resolve()

    def find() -> Path | None:
        name = f"typefaces/DejaVuSans-latin-{__version__}.ttf"
        return cached(name, make=lambda: None, read=_checked, write=lambda path, _: _cut_down(whole, path))

    if small := find() or find():  # the first call makes it, unless the cache cannot be written
        for text in drawn.findobj(Text):
            if _LETTERS.issuperset(text.get_text()) and Path(findfont(text.get_fontproperties())) == whole:
                text.get_fontproperties().set_file(small)


def _checked(path: Path) -> Path | None:
    if file_digest(path) != path.with_suffix(".sha256").read_text(encoding="utf-8"):
        raise ValueError(f"{path} is damaged")
    return path


def _cut_down(whole: Path, path: Path) -> None:
    from fontTools import subset  # type: ignore[import-untyped]

    # The layout tables are the slow part. Kerning is also in the older table, which stays.
    options = subset.Options(legacy_kern=True, glyph_names=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["GPOS", "GSUB", "GDEF", "MATH", "FFTM"]
    with atomic(path, shared=True) as temporary, subset.load_font(whole, options) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(text="".join(_LETTERS))
        cutter.subset(font)
        font.save(temporary)
    write_text(path.with_suffix(".sha256"), file_digest(path), shared=True)
