"""Long real Codex threads: the cache, and changes of model."""

from itertools import pairwise, permutations

import pytest

from tests.fakes import Reply
from tests.harness.codex import shell
from tests.harness.upstreams import FORMATS


def test_a_long_thread_on_claude_is_read_from_the_cache(upstream, serve, codex):
    claude = upstream("messages")
    steps = [Reply("", f"Step {n}.", [shell(f"seq {n}000 {n}300")]) for n in range(1, 31)]
    claude.fake.script(*steps, "Done.")

    result = codex(serve(claude), claude.model).exec("Count.")

    assert result.answer == "Done."
    usages = [seen.usage for seen in claude.fake.requests]
    assert len(usages) == 31
    assert sum(usage.cache_read for usage in usages) >= 0.9 * sum(usage.input for usage in usages)


def tour(names):
    """An order in which each name directly follows each other one, once."""
    roads = {name: [other for other in names if other != name] for name in names}
    path, route = [names[0]], []
    while path:
        if roads[path[-1]]:
            path.append(roads[path[-1]].pop())
        else:
            route.append(path.pop())
    return route


@pytest.mark.slow
def test_every_adapter_hands_a_thread_to_every_other(upstream, serve, codex):
    providers = {name: upstream(name) for name in FORMATS}
    claude = providers["bedrock-claude"]
    claude.share(providers["converse"])
    aliases = "".join(f'{name} = "{provider.model}"\n' for name, provider in providers.items())
    roomy = f'[models."{providers["ollama"].model}"]\nwindow = 131072\n'  # Or Codex compacts.
    gateway = serve(*providers.values(), toml=f"{roomy}[aliases]\n{aliases}")
    agent = codex(gateway, FORMATS[0], config='model_reasoning_effort = "high"')
    route = tour(FORMATS)
    assert set(pairwise(route)) == set(permutations(FORMATS, 2))

    for step, name in enumerate(route):
        fake = providers[name].fake
        fake.script(Reply("", f"Thought {step}.", [shell(f"echo {step} >> log")]), f"Did {step}.")

        result = agent.exec("-m", name, *(("resume", "--last") if step else ()), "Next.")

        assert result.answer == f"Did {step}."
        assert len(fake.requests[-1].results) == step + 1
        assert not fake.refusals
    assert (agent.workspace / "log").read_text().split() == [str(n) for n in range(len(route))]
