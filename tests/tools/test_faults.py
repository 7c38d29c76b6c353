"""A failure in each step of a turn that describes an image and searches."""

from dataclasses import replace

import pytest

from respgate.gateway.tools import searchers, side_calls
from tests.api.samples import user
from tests.codex.kit import said
from tests.fakes import Cut, Garbage, Overflow, Quota, Reply, Stall, Status, StreamError
from tests.fakes.search import SERVICES
from tests.fakes.server import Answer
from tests.faults.parts import TOOLS, limits, refusing_port
from tests.harness.gateway import AS_CODEX
from tests.harness.upstreams import FORMATS
from tests.tools.kit import CITING, LOOK_UP, WEB, assert_append_only, bare, image, searches, tools

MODEL_FAULTS = [
    *(Status(code) for code in (400, 401, 404, 429, 500, 503)),
    *(Quota(), Overflow(), Cut(1), StreamError(1), Garbage(1), Reply(stop="filter"), Reply()),
]


def read_by_model(gateway, model):
    model.script(LOOK_UP, "Sorry.")
    stream = gateway.stream(tools=[WEB], headers=AS_CODEX)
    assert stream.status == "completed"
    assert "[respgate] A web search failed" in stream.text
    assert stream.text.endswith("Sorry.")
    assert [item["status"] for item in searches(stream)] == ["failed"]
    [result] = model.requests[-1].results
    assert result.startswith("The search failed")
    return result


@pytest.mark.parametrize("by", SERVICES)
def test_a_failed_service_is_a_result_and_leaks_nothing(searching, by, caplog, turn_logs):
    gateway, model, web = searching(by=by, toml=limits(retries=0))
    echo = f"Bad request for tide tables with {web.key}"
    faults = [
        (Status(400, echo), "refused the request"),
        (Status(429, echo), "rate limit"),
        (Status(500, echo), "failed or could not be reached"),
        (Quota(), "engines did not answer" if by == "searxng" else "used up its quota"),
        (Cut(), "failed or could not be reached"),
        (Answer("", 302, {"location": web.url}), "refused the request"),
        (Answer(["surprise"]), "cannot be read"),
        (Answer({"error": echo}), "cannot be read"),
    ]
    for fault, problem in faults:
        web.script(fault)
        assert problem in read_by_model(gateway, model), fault
    assert len(web.requests) == len(faults)
    written = f"{turn_logs()} {caplog.text}"
    assert "tide tables" not in written
    assert not web.key or web.key not in f"{written} {[seen.raw for seen in model.requests]}"


@pytest.mark.parametrize("by", SERVICES)
def test_a_wrong_key_or_format_is_named_and_not_retried(searching, by):
    gateway, model, web = searching(by=by)
    web.key, web.formats = "another", ("html",)
    problem = "search.formats" if by == "searxng" else "refused the gateway's key"
    assert problem in read_by_model(gateway, model)
    assert len(web.requests) == 1


@pytest.mark.parametrize("by", SERVICES)
def test_a_passing_failure_of_the_service_is_retried(searching, by):
    gateway, model, web = searching(by=by)
    web.script(Status(429, retry_after=1), Status(502))
    model.script(LOOK_UP)
    gateway.stream(tools=[WEB], headers=AS_CODEX)
    assert "High tide" in model.requests[1].results[0]


def test_a_service_that_is_down_or_silent(searching, monkeypatch):
    with refusing_port() as port:
        gateway, model, _ = searching(env={"BRAVE_BASE_URL": f"http://127.0.0.1:{port}"})
        assert "could not be reached" in read_by_model(gateway, model)
    monkeypatch.setattr(searchers, "_SERVICE_SECONDS", 0.2)
    gateway, model, web = searching()
    web.script(Stall())
    assert "did not answer in time" in read_by_model(gateway, model)


def test_a_failed_searching_model_is_a_result(upstream, serve):
    deepseek, helper = upstream("deepseek"), upstream("messages")
    gateway = serve(deepseek, helper, toml=tools(web_search=helper.model) + limits(retries=0))
    for fault in MODEL_FAULTS:
        helper.fake.respond = lambda seen, fault=fault: fault
        assert helper.model in read_by_model(gateway, deepseek.fake), fault


def test_a_failed_description_is_a_note_and_a_notice(seeing, monkeypatch):
    gateway, model, eyes = seeing(toml=limits(retries=0))
    for fault in (*MODEL_FAULTS, Stall()):
        if isinstance(fault, Stall):
            monkeypatch.setattr(side_calls, "_MODEL_SECONDS", 0.2)
        eyes.respond = lambda seen, fault=fault: fault
        stream = gateway.stream([user(image())], headers=AS_CODEX)
        assert stream.status == "completed", fault
        assert "[respgate] An image could not be described" in stream.text, fault
        assert "could not be described" in said(model.requests[-1])


@pytest.mark.parametrize("name", FORMATS)
def test_each_model_step_has_its_own_retry(upstream, service, serve, name):
    provider, eyes, web = upstream(name), upstream("groq"), service()
    toml = tools(web_search="brave", vision=eyes.model) + bare(provider) + limits(retries=1)
    toml += f'[models."{eyes.model}"]\nimages = true\n'
    eyes.fake.script(Status(503), "A chart.")
    provider.fake.script(Status(503), LOOK_UP, Cut(0), CITING)

    stream = serve(provider, eyes, web, toml=toml).stream([user(image())], tools=[WEB])

    assert (stream.status, stream.text) == ("completed", LOOK_UP.text + CITING)
    assert (len(eyes.fake.requests), len(web.queries), len(searches(stream))) == (2, 1, 1)
    assert "A chart." in said(provider.fake.requests[-1])
    assert_append_only(provider.fake.requests)


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_that_breaks_runs_none_of_its_searches(searching, name):
    gateway, model, web = searching(name, toml=limits(retries=0))
    model.script(LOOK_UP)
    gateway.post(tools=[WEB])
    seen = model.requests[0]
    asked = {"model": seen.model, "path": seen.path, "headers": seen.headers}
    for after in range(len(model.frames(LOOK_UP, seen.raw, **asked)) - 2):
        model.script(replace(LOOK_UP, fault=Cut(after)))
        assert "response.completed" not in gateway.post(tools=[WEB], stream=True).text
    assert len(web.queries) == 1


@pytest.mark.parametrize("fault", [Status(500), Reply(CITING, fault=Cut(2))], ids=["before", "in"])
def test_after_a_failed_last_step_the_client_retries_with_the_results(searching, fault):
    gateway, model, web = searching(toml=limits(retries=0))
    model.script(LOOK_UP, fault, CITING)
    failed = gateway.stream("When?", tools=[WEB])

    again = gateway.stream([user("When?"), *failed.items], tools=[WEB])

    assert (failed.status, again.text, len(web.queries)) == ("failed", CITING, 1)
    assert model.requests[2].raw == model.requests[1].raw


def test_the_step_after_a_search_fails_over_and_the_thread_stays_there(upstream, service, serve):
    first, second, web = upstream("deepseek"), upstream("converse"), service()
    toml = tools(web_search="brave") + f"[aliases]\nwork = {[first.model, second.model]}\n"
    first.fake.script(LOOK_UP, Status(401))
    second.fake.script(CITING)
    asked = {"model": "work", "tools": [WEB]}

    stream = serve(first, second, web, toml=toml).stream("When?", **asked)
    thread = [user("When?"), *stream.items, user("Thanks.")]
    serve(first, second, web, toml=toml).stream(thread, **asked)

    assert (stream.text, len(web.queries)) == (LOOK_UP.text + CITING, 1)
    assert second.fake.requests[0].results == first.fake.requests[1].results
    assert (len(first.fake.requests), len(second.fake.requests)) == (2, 2)


def test_refused_reasoning_is_dropped_once_across_steps(searching):
    gateway, model, _ = searching("bedrock-claude")
    asked = {"tools": [*TOOLS, WEB], "reasoning": {"effort": "high"}}
    model.script(Reply("Hello.", "Greet."), LOOK_UP, LOOK_UP, Reply(CITING, "Enough."))
    thread = [user("Hi."), *gateway.stream("Hi.", **asked).items, user("When?")]
    model.reject_state = True

    thread += gateway.stream(thread, **asked).items
    gateway.stream([*thread, user("Thanks.")], **asked)

    assert len(model.refusals) == 1
    assert [len(seen.states) for seen in model.requests[2:]] == [0, 1, 2, 3]


def test_an_overflow_after_a_search_makes_codex_compact(searching):
    gateway, model, _ = searching()
    model.script("Hello.", LOOK_UP, Overflow())
    asked = {"tools": [WEB], "headers": AS_CODEX}
    thread = [user("Hi."), *gateway.stream("Hi.", **asked).items, user("When?")]

    told = gateway.stream(thread, **asked)

    assert told.response["usage"]["total_tokens"] > 10_000_000
    assert (told.response["end_turn"], len(model.requests)) == (False, 3)


def test_what_only_the_failed_model_lacked_is_not_said(upstream, serve):
    deepseek, claude = upstream("deepseek"), upstream("messages")
    deepseek.fake.script(Status(401))
    gateway = serve(deepseek, claude, toml=f"[aliases]\nwork = {[deepseek.model, claude.model]}")

    stream = gateway.stream([user(image())], model="work", tools=[WEB], headers=AS_CODEX)

    assert (claude.fake.requests[0].search, claude.fake.requests[0].images) == (True, 1)
    assert stream.text.count("[respgate]") == stream.text.count("answers from here on") == 1
