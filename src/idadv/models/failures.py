"""Turn a failure in code that is not ours into one line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from idadv.errors import IdadvError

MAX_REASON_CHARACTERS = 240


@contextmanager
def explained(what: str, remedy: str) -> Iterator[None]:
    """Raise "what (the cause); remedy." for any error. The cause stays chained for callers in Python."""
    try:
        yield
    except IdadvError:
        raise
    except (Exception, SystemExit) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        if len(reason) > MAX_REASON_CHARACTERS:
            reason = reason[:MAX_REASON_CHARACTERS] + "..."
        raise IdadvError(f"{what} ({reason}); {remedy}.") from error


@contextmanager
def unlogged() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)
