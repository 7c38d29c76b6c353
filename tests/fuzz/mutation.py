"""Reads a fuzzer's bytes as edits, so that most inputs get past the JSON parser."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, -1, 1, 2**63, 10**30, 0.5, 1e308),
    *("", " ", "x", "\x00", "é🙂\u2028", "{", "{}", "[]", "#", "#/$defs/a", "a" * 300, "rg1."),
    *([], [None], [[]], [{}], [""], {}, {"": None}, {"type": None}, {"$ref": "#"}),
]


class Dice:
    """Choices taken from bytes. When they run out, every choice is the first."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def take(self, count):
        self._at += count
        return self._data[self._at - count : self._at]

    def below(self, limit):
        return int.from_bytes(self.take(1 if limit <= 256 else 2)) % max(limit, 1)

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def text(self):
        return self.take(self.below(12)).decode(errors="replace")


def places(value):
    """Every container in `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def edit_json(value, dice):
    """One edit, in place."""
    if not (found := list(places(value))):
        return
    holder, key = dice.pick(found)
    match dice.below(6):
        case 0:
            del holder[key]
        case 1 | 2:
            holder[key] = copy.deepcopy(dice.pick(ODD_VALUES))
        case 3:
            holder[key] = dice.text()
        case 4:
            source, name = dice.pick(found)
            holder[key] = copy.deepcopy(source[name])
        case 5:
            source, name = dice.pick(found)
            if isinstance(holder, list):
                holder.insert(key, copy.deepcopy(dice.pick(holder)))
            else:
                holder[str(name)] = copy.deepcopy(source[name])


def edit_bytes(data, dice):
    at = dice.below(len(data))
    return data[:at] + dice.take(dice.below(4)) + data[at + dice.below(4) :]


def dump(value):
    return json.dumps(value, ensure_ascii=False).encode()
