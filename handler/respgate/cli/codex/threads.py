"""Codex's saved threads. It resumes one only on the provider that began it, but forks any."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from respgate.cli import rollouts
from respgate.cli.codex import installation as codex
from respgate.cli.codex.arguments import Arguments
from respgate.cli.tables import tell
from respgate.core.errors import invalid

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_SEARCHED = 200


class Thread(NamedTuple):
    id: str
    provider: str
    folder: str
    is_sub_agent: bool
    is_exec: bool
    rollout: Path


def check_resume(arguments: Arguments, provider_id: str) -> None:
    """Stops a `resume` of another provider's thread, or warns that it will not be listed."""
    if (words := arguments.words_after("resume")) is None:
        return
    named = _named_in(words)
    thread = named or next(_recent(arguments.folder), None)
    if not thread or thread.provider == provider_id:
        return
    fork = _command(arguments, *([] if arguments.opens_tui else ["exec"]), "fork", thread.id)
    why = (
        f"began on the provider `{thread.provider}`, and Codex resumes a thread only there. "
        f"To continue it here, with its history, run: {fork}"
    )
    if named:
        raise invalid(f"That thread {why}")
    tell(f"Your last thread in this folder {why}")


def continued_model(arguments: Arguments, provider_id: str) -> str | None:
    """The model of the thread that a `resume` or a `fork` names, if that thread is the gateway's.

    Codex restores a thread's model only in its TUI, and only if no option sets the provider.
    """
    words = arguments.words_after("resume") or arguments.words_after("fork") or []
    if "--last" in words:  # Any other word is then a prompt.
        lists_exec = not arguments.opens_tui or "--include-non-interactive" in words
        recent = _recent(None if "--all" in words else arguments.folder)
        listed = (t for t in recent if lists_exec or not t.is_exec)
        thread = next((t for t in listed if t.provider == provider_id), None)
    else:
        names = rollouts.thread_names(codex.codex_home()) if words else {}
        thread = _named_in(names.get(word, word) for word in words)
    if not thread or thread.provider != provider_id:
        return None
    return rollouts.last_model(thread.rollout)


def show_resume_command(arguments: Arguments, served_threads: Sequence[str]) -> None:
    """Codex's own advice, `codex resume`, would start without the gateway."""
    recent_first = dict.fromkeys(reversed(served_threads))
    if thread := _named_in([*recent_first, *(arguments.words_after("resume") or ())]):
        tell(f"To continue it through respgate, run: {_command(arguments, 'resume', thread.id)}")


def _command(arguments: Arguments, *words: str) -> str:
    """`respgate codex`, with those of this run's options that choose the provider's id."""
    flags = {True: ["--chatgpt"], False: ["--no-chatgpt"], None: []}[arguments.chatgpt]
    profile = ["-p", arguments.profile] if arguments.profile else []
    return shlex.join(["respgate", "codex", *flags, *profile, *words])


def _named_in(words: Iterable[str]) -> Thread | None:
    """The first saved thread whose id is one of `words`."""
    for word in filter(_ID.fullmatch, words):
        for path in rollouts.find(codex.codex_home(), word):
            if (thread := _read(path)) and not thread.is_sub_agent:
                return thread
    return None


def _recent(folder: Path | None) -> Iterator[Thread]:
    """The threads of one folder or of all, with the last written first."""
    paths = rollouts.find(codex.codex_home())[:_MOST_SEARCHED]
    threads = (t for t in map(_read, paths) if t and not t.is_sub_agent)
    return (t for t in threads if folder is None or t.folder == str(folder))


def _read(path: Path) -> Thread | None:
    """The format is Codex's own, so a file that is not as expected only goes without advice."""
    meta = rollouts.metadata(path)
    if not meta.keys() >= {"id", "model_provider", "cwd"}:
        return None
    is_sub_agent = isinstance(source := meta.get("source"), dict) and "subagent" in source
    return Thread(
        meta["id"], meta["model_provider"], meta["cwd"], is_sub_agent, source == "exec", path
    )
