"""The little that respgate needs to understand of Codex's command line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

OWN_FLAGS = ("--chatgpt", "--no-chatgpt")
_OPTIONS = {"-m": "--model", "-p": "--profile", "-c": "--config"}
# Codex's other options that take a value, which is not a subcommand whatever it says.
_WITH_VALUE = {
    *("-C", "--cd", "--add-dir", "-s", "--sandbox", "-a", "--ask-for-approval", "-i", "--image"),
    *("--enable", "--disable"),
}
_WITHOUT_MODEL = {
    *("login", "logout", "mcp", "plugin", "features", "completion", "update", "help"),
    *("apply", "cloud", "migrate-rollouts", "migrate-nfs-db", "archive", "unarchive", "delete"),
}
# Codex refuses --profile with these subcommands.
_WITHOUT_PROFILE = {"debug", "doctor", "agents", "app-server", "mcp-server", "exec-server"}
_WITHOUT_TUI = {"exec", "e", "review", "queue", "sandbox", "remote-control", *_WITHOUT_PROFILE}


@dataclass
class Arguments:
    model: str | None = None
    profile: str | None = None
    overrides: list[str] = field(default_factory=list)  # Each -c, with its value.
    chatgpt: bool | None = None  # Our own option, which Codex never sees.
    rest: list[str] = field(default_factory=list)

    @property
    def subcommand(self) -> str | None:
        pairs = pairwise(["", *self._before_separator])
        plain = (word for before, word in pairs if before not in _WITH_VALUE)
        return next((word for word in plain if not word.startswith("-")), None)

    @property
    def needs_model(self) -> bool:
        asks = {"-h", "--help", "-V", "--version"}.intersection(self._before_separator)
        return not asks and self.subcommand not in _WITHOUT_MODEL

    @property
    def takes_profile(self) -> bool:
        return self.subcommand not in _WITHOUT_PROFILE

    @property
    def opens_tui(self) -> bool:
        return self.subcommand not in _WITHOUT_TUI

    @property
    def folder(self) -> Path:
        """The one that Codex is to work in."""
        return Path(next(self._values({"-C": "--cd"}), ".")).resolve()

    @property
    def writable(self) -> list[Path]:
        """The folders in which the command line may let the model's commands write."""
        added = self._values({"--add-dir": "--add-dir"})
        return [Path.cwd(), self.folder, *(self.folder / path for path in added)]

    def words_after(self, command: str) -> list[str] | None:
        """The words after `COMMAND` or `exec COMMAND`, if that is what is run."""
        words = self._before_separator
        is_run = self.subcommand in (command, "exec", "e") and command in words
        return words[words.index(command) + 1 :] if is_run else None

    def _values(self, option: Mapping[str, str]) -> Iterator[str]:
        for word, following in pairwise([*self._before_separator, ""]):
            name, value = _option(word, option)
            if name:
                yield value or following

    @property
    def _before_separator(self) -> list[str]:
        return self.rest[: self.rest.index("--")] if "--" in self.rest else self.rest


def split(words: Sequence[str]) -> Arguments:
    """Takes out -m, -p, -c and our flags, in each spelling, from either side of a subcommand."""
    found, remaining = Arguments(), iter(words)
    for word in remaining:
        name, value = _option(word, _OPTIONS)
        if name and value is None:
            value = next(remaining, None)
        if word == "--":
            found.rest += [word, *remaining]
        elif word in OWN_FLAGS:
            found.chatgpt = word == "--chatgpt"
        elif not name or value is None:
            found.rest.append(word)
        elif name == "--model":
            found.model = value
        elif name == "--profile":
            found.profile = value
        elif value.partition("=")[0].strip() == "model":
            found.model = found.model or value.partition("=")[2].strip(" \"'")
        else:
            found.overrides += ["-c", value]
    return found


def _option(word: str, options: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The long name and any attached value. `options` gives the long names by the short ones."""
    name, equals, value = word.partition("=")
    if name in options.values():
        return name, value if equals else None
    return options.get(word[:2]), word[2:].removeprefix("=") or None
