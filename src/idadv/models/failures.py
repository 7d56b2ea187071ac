"""Turn a failure in code that is not ours into one line."""

import logging
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager

from idadv.errors import IdadvError

MAX_REASON_CHARACTERS = 240

_COLOUR_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


@contextmanager
def explained(what: str, remedy: str) -> Iterator[None]:
    """Raise "what (the cause); remedy." for any error. The cause stays chained for callers in Python."""
    try:
        yield
    except IdadvError:
        raise
    except (Exception, SystemExit) as error:
        raise IdadvError(f"{what} ({_reason(error)}); {remedy}.") from error


def _reason(error: BaseException) -> str:
    text = " ".join(_COLOUR_CODE.sub("", str(error)).split())
    if isinstance(error, pickle.UnpicklingError) and text.startswith("Weights only load failed"):
        # PyTorch puts the cause after more advice than a line can hold.
        named = re.search(r"GLOBAL (\S+)", text)
        found = f"it names {named[1]}, which could run code" if named else "it is damaged, or pickled in an unusual way"
        return f"torch.load refuses the file with weights_only: {found}"
    reason = f"{type(error).__name__}: {text}".rstrip()
    return reason[:MAX_REASON_CHARACTERS] + "..." * (len(reason) > MAX_REASON_CHARACTERS)


@contextmanager
def unlogged() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)
