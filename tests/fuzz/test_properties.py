"""The fuzz targets, on seeded input."""

import random
from collections import Counter

import pytest

from tests.fuzz.targets import TARGETS

REACHED = {
    "request": {"accepted", "refused"},
    "streams": {"completed", "incomplete", "failed"},
    "carrier": {"opened", "damaged"},
    "patch": {"repaired", "unchanged"},
}


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input(name):
    source = random.Random(name)
    reached = Counter(TARGETS[name](source.randbytes(96)) for _ in range(600))
    assert {outcome for outcome, count in reached.items() if count > 20} == REACHED[name]
