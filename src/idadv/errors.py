"""The errors that users can act on. Each message is one line: what is wrong, then what to do."""


class IdadvError(Exception):
    """Bad input or a missing prerequisite, as opposed to a fault in idadv."""


class TryAgain(IdadvError):
    """The same command may succeed later, so all that it has done and chosen is kept."""


class Busy(TryAgain):
    """Another job is making the same thing."""


class MeshError(IdadvError):
    """One mesh file cannot be used. A collection records it and carries on."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"
