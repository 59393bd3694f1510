"""Every failure is an AlcoveError, which says what to do about it."""
from collections.abc import Sequence

from .records import Denial, Result

SHOWN_CHARACTERS = 500


def printable(text: str) -> str:
    """A traceback goes to a terminal, and a zone may have chosen the text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class AlcoveError(Exception):
    remedy = "see 'alcove audit' and the agent's log on the host"

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.message = printable(message)
        self.remedy = printable(remedy or self.remedy)

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}"


class Invalid(AlcoveError):
    remedy = "correct the argument"


class Denied(AlcoveError):
    remedy = "run as root, or join the group alcove"


class NotFound(AlcoveError):
    remedy = "check the name: 'alcove ps -a', 'image ls', 'snapshot ls' and 'secret ls' list them"


class NameTaken(AlcoveError):
    remedy = "choose another name, or remove what has it"


class WrongState(AlcoveError):
    remedy = "see what the zone is doing with inspect()"


class HostFull(AlcoveError):
    remedy = "close a zone, or try again later"


class Unreachable(AlcoveError):
    """Nothing was sent, so it is safe to try again."""
    remedy = "start alcove-agent, or set ALCOVE_HOST to ssh://[USER@]HOST"


class ConnectionLost(AlcoveError):
    """The request may have been carried out, so the SDK never sends it again."""
    remedy = "find out what was done, with 'alcove audit', before you try again"


class FileError(AlcoveError):
    remedy = "check the path, and the user's rights to it"


class CommandError(AlcoveError):
    """A command ended with a code other than 0."""
    remedy = "read result.stderr, or pass check=False"

    def __init__(self, message: str, result: Result | None = None,
                 denials: Sequence[Denial] = ()) -> None:
        self.result = result or Result(-1, b"", b"")
        self.denials = list(denials)
        said = self.result.stderr.strip()[-SHOWN_CHARACTERS:]
        super().__init__(f"{message}: {said}" if said else message, ", ".join(
            f"it was denied {each.host}: " +
            (f"call zone.allow({each.rule!r})" if each.rule else each.reason)
            for each in self.denials[:5]))


class CommandTimeout(CommandError):
    remedy = "give it a longer timeout"


BY_CODE = {"invalid": Invalid, "too-large": Invalid, "unsupported": Invalid, "denied": Denied,
           "not-found": NotFound, "name-taken": NameTaken, "wrong-state": WrongState,
           "host-full": HostFull}


def from_refusal(code: str, message: str) -> AlcoveError:
    """Where the agent knows a remedy, that follows a semicolon."""
    cause, _, remedy = message.partition("; ")
    return BY_CODE.get(code, AlcoveError)(cause, remedy)
