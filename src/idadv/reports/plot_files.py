"""Where a page's plots are saved, and under which names."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from idadv.runs.own_files import own_files, replace_own_files
from idadv.runs.progress import say

PLOTS_FOLDER = "plots"

_WORDS, _WORDS_OF_TITLE, _BYTES = 12, 6, 120
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # which Windows takes for no file


def plots_folder(page: Path) -> Path:
    """That of a `report.html` is `plots/` beside it, and that of any other page is `NAME-plots/`."""
    return page.with_name(PLOTS_FOLDER if page.name == "report.html" else f"{page.stem}-{PLOTS_FOLDER}")


def plot_name(title: str, caption: str) -> str:
    """The end of a section's title, which may begin with a long path, and a caption as far as its colon."""
    words = [*_words(title)[-_WORDS_OF_TITLE:], *_words(caption.partition(":")[0])][:_WORDS]
    encoding = sys.getfilesystemencoding()
    name = "-".join(words).encode(encoding, "ignore")[-_BYTES:].decode(encoding, "ignore").strip("-")
    return name if name and not _DEVICES.fullmatch(name) else f"{name}-plot".lstrip("-")


def save_plots(folder: Path, plots: Iterable[tuple[str, Mapping[str, bytes]]]) -> None:
    """Each has a name, and its files by their endings. They replace all that were saved here before.

    A file that the user made or changed stays, and a plot that would have its name takes the next free number.
    """
    plots = list(plots)
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        if plots:
            say(f"The plots were not saved as PDF and CSV, as {folder} is a file or a link; move it away.")
        return
    ours, files = own_files(folder), dict[str, bytes]()

    def is_free(name: str, content: bytes) -> bool:
        path = folder / name
        if name in files or path.is_symlink():
            return False
        return name in ours or not path.exists() or (path.is_file() and path.read_bytes() == content)

    for name, contents in plots:
        for number in count(1):
            named = {name + f".{number}" * (number > 1) + ending: content for ending, content in contents.items()}
            if all(is_free(*file) for file in named.items()):
                files |= named
                break
    replace_own_files(folder, files)


def _words(text: str) -> list[str]:
    """Of any script. They are folded, as some file systems tell apart neither cases nor spellings of one letter."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return "".join(sign if unicodedata.category(sign)[0] in "LMN" else " " for sign in folded).split()
