"""Token counts and prompt cache accounting."""

import hashlib
import json
from typing import NamedTuple

from tests.fakes.rules import need

LOOK_BACK = 20


def count_tokens(text):
    return -(-len(text.encode()) // 4)


class Prefix(NamedTuple):
    digest: bytes
    tokens: int


class Prompt:
    """A request as the model reads it: a running hash and size, noted at each block's end."""

    def __init__(self):
        self.tokens = 0
        self.prefixes = []
        self.marks = []
        self._hash = hashlib.sha256()

    def feed(self, value, tokens=None):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        self._hash.update(text.encode() + b"\0")
        self.tokens += count_tokens(text) if tokens is None else tokens

    def end_block(self):
        self.prefixes.append(Prefix(self._hash.digest(), self.tokens))

    def mark(self, control):
        """Put a cache mark, if there is one, on the block that just ended."""
        if control is None:
            return
        ttl = control.get("ttl", "5m")
        need(ttl in ("5m", "1h"), "cache_control.ttl: Input should be '5m' or '1h'")
        need(self.prefixes, "There is nothing available to cache before this cache mark.")
        need(len(self.marks) < 4, "A maximum of 4 blocks with cache_control may be provided.")
        need(
            ttl == "5m" or all(earlier == "1h" for _, earlier in self.marks),
            "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
        )
        self.marks.append((len(self.prefixes), ttl))


class Cache:
    """Each method stores a prompt and returns the tokens read and written."""

    def __init__(self):
        self._known = set()

    def at_marks(self, model, prompt, minimum):
        ends = [end for end, _ in prompt.marks if prompt.prefixes[end - 1].tokens >= minimum]
        near = [p for end in ends for p in prompt.prefixes[max(0, end - LOOK_BACK) : end]]
        marked = [prompt.prefixes[end - 1] for end in ends]
        read = self._longest(model, near)
        self._known.update((model, prefix.digest) for prefix in marked)
        return read, (marked[-1].tokens - read if marked else 0)

    def implicit(self, model, prompt, minimum):
        prefixes = [prefix for prefix in prompt.prefixes if prefix.tokens >= minimum]
        read = self._longest(model, prefixes)
        self._known.update((model, prefix.digest) for prefix in prefixes)
        return read, 0

    def _longest(self, model, prefixes):
        return max((p.tokens for p in prefixes if (model, p.digest) in self._known), default=0)
