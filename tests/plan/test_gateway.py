"""The sign-in's reach, the retry policy, caps and odd histories, with requests made by hand."""

import logging
import socket
from urllib.parse import urlsplit

import pytest

from respgate import settings
from respgate.core.errors import GatewayError
from respgate.gateway import cooldowns
from respgate.responses import carrier
from respgate.settings import files
from tests.api.samples import with_keys
from tests.cli.user import write_env
from tests.fakes import Reply, Status
from tests.fakes.chatgpt import access_token
from tests.fakes.responses_rules import seal
from tests.fakes.search import SERVICES, TIDES
from tests.faults.parts import limits, wait_until
from tests.harness.gateway import AS_CODEX
from tests.plan.kit import GPT, expire, signed_in
from tests.tools.kit import LOOK_UP, WEB, bare, tools

THINKS = Reply("Fine.", "Think.")


def say(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


class Thread:
    """Replays each reply's items, as Codex does."""

    def __init__(self, gateway, bearer, model=GPT):
        self.gateway, self.model, self.items = gateway, model, []
        self.headers = signed_in(gateway, bearer)

    def post(self):
        return self.gateway.post([say("Hi.")], model=self.model, stream=True, headers=self.headers)

    def go_on(self, *items):
        self.items += items or [say("Go on.")]
        stream = self.gateway.stream(self.items, model=self.model, headers=self.headers)
        self.items += stream.items
        return stream


def test_the_gateways_token_is_still_required(start, plan):
    gateway = start()
    headers = signed_in(gateway, plan.key)
    wrong, missing = headers | {"x-respgate-key": "wrong"}, {**headers}
    del missing["x-respgate-key"]
    for sent in (wrong, missing):
        assert gateway.post(headers=sent).status_code == 401
        assert gateway.post(path="/images/generations", headers=sent).status_code == 401
    assert not (plan.requests or plan.lookups)


@pytest.mark.parametrize("other", ["signed out", "an API key", "the token"])
def test_a_request_without_a_sign_in_never_reaches_the_plan(start, plan, claude, other):
    gateway = start()
    Thread(gateway, plan.key).go_on()
    headers = AS_CODEX | {"x-respgate-key": gateway.token}
    headers |= {
        "signed out": {"authorization": ""},
        "an API key": {"authorization": "Bearer sk-made-up"},
        "the token": {"chatgpt-account-id": "made-up"},
    }[other]

    for model in (GPT, f"chatgpt/{GPT}"):
        assert "codex login" in gateway.post(model=model, headers=headers).text
    assert "codex login" in gateway.post(path="/alpha/search", headers=headers).text
    assert gateway.stream(model="best", headers=headers).text.startswith(
        f"[respgate] chatgpt/{GPT} needs a ChatGPT sign-in, so {claude.model} answers"
    )
    listed = gateway.http.get("/models?client_version=1", headers=headers).json()["models"]
    assert "best" in [entry["slug"] for entry in listed]
    assert (len(plan.requests), plan.lookups) == (1, [])


@pytest.mark.parametrize("as_codex", [True, False])
def test_an_error_that_quotes_the_sign_in_loses_it(start, plan, caplog, as_codex):
    caplog.set_level(logging.DEBUG, "respgate")
    gateway, expired = start(), access_token("expired")
    headers = signed_in(gateway, expired) | ({} if as_codex else {"originator": ""})
    for reply in (
        gateway.post(stream=True, headers=headers),
        gateway.post(path="/images/edits", headers=headers),
    ):
        assert reply.status_code == 401
        assert "The token [key] has expired" in reply.text
    assert gateway.http.get("/models?client_version=1", headers=headers).json()["models"]
    assert expired not in str([vars(record) for record in caplog.records])


def test_a_401_after_the_stream_has_opened_makes_codex_ask_again(start, plan, claude):
    gateway = start(f'late = ["{claude.model}", "chatgpt/{GPT}"]')
    claude.fake.script(Status(401))
    thread = Thread(gateway, access_token("expired"), "late")
    assert '"code":"server_error"' in thread.post().text
    assert thread.post().status_code == 401


def test_a_plan_that_is_always_slow_to_refuse_still_gets_codex_a_401(start, plan, monkeypatch):
    gateway, renewed = start(), access_token("renewed")
    plan.tokens.add(renewed)
    expire(monkeypatch, plan, late=True)
    thread = Thread(gateway, plan.key)
    assert '"code":"server_error"' in thread.post().text
    assert [thread.post().status_code for _ in range(2)] == [401, 401]
    assert Thread(gateway, renewed).go_on().status == "completed"


def test_another_client_gets_the_401_after_a_failover(start, plan, claude):
    gateway = start(f'late = ["{claude.model}", "chatgpt/{GPT}"]')
    claude.fake.script(Status(401))
    headers = signed_in(gateway, access_token("expired")) | {"originator": ""}
    assert gateway.post(model="late", headers=headers).status_code == 401


@pytest.mark.parametrize("path", ["/images/generations", "/alpha/search"])
def test_a_search_or_an_image_stops_when_the_client_leaves(start, plan, turn_logs, path):
    gateway, plan.hang_listing = start(), 600
    headers = signed_in(gateway, plan.key) | {"host": "localhost", "content-length": "2"}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port)) as client:
        client.sendall(f"POST /v1{path} HTTP/1.1\r\n{head}\r\n{{}}".encode())
        wait_until(lambda: plan.lookups)
    wait_until(lambda: plan.disconnects)
    assert [log["outcome"] for log in wait_until(turn_logs)] == ["abandoned"]


def test_one_users_limit_leaves_anothers_plan_alone_and_a_thread_returns(
    start, plan, claude, monkeypatch
):
    gateway, other = start(), access_token("other")
    plan.tokens.add(other)
    plan.used_up.add(plan.key)
    plan.respond = lambda seen: THINKS
    first, second = Thread(gateway, plan.key, "best"), Thread(gateway, other, "best")

    answered = [thread.go_on().response["model"] for thread in (first, second, first)]
    assert answered == [claude.model, f"chatgpt/{GPT}", claude.model]
    assert len(plan.requests) == 2

    def wait(seconds):
        later = cooldowns.time.monotonic() + seconds
        monkeypatch.setattr(cooldowns, "time", type("Clock", (), {"monotonic": lambda: later}))

    wait(901)
    assert "[respgate]" not in first.go_on().text  # The plan was tried, and nothing has changed.
    assert len(plan.requests) == 3
    wait(901)
    plan.used_up.clear()
    back = f"[respgate] Your ChatGPT plan can be used again, so chatgpt/{GPT} answers from here on."
    assert [first.go_on().text for _ in range(2)] == [f"{back}Fine.", "Fine."]
    assert not plan.refusals
    assert b"respgate" not in plan.requests[-1].raw


def test_a_used_up_cap_stops_only_the_paid_models(start, plan, claude, turn_logs):
    gateway = start(limits(daily_usd=0.000001))
    gateway.stream(model=claude.model)
    thread = Thread(gateway, plan.key, "best")

    assert thread.go_on().response["model"] == f"chatgpt/{GPT}"
    assert turn_logs()[-1]["cost"] == 0
    plan.used_up.add(plan.key)
    assert "daily cap" in thread.post().text
    assert len(claude.fake.requests) == 1


def test_a_limited_key_needs_the_plan_among_its_models(start, plan, tmp_path):
    gateway = start(RESPGATE_STORE=f"sqlite:{tmp_path / 'store.db'}")
    plan.catalog = [{"slug": GPT, "priority": 1}, {"slug": "newcomer", "priority": 2}]
    for name, status, listed in (
        ("anthropic", 400, []),
        ("chatgpt", 200, [GPT, "chatgpt/newcomer"]),
    ):
        token = with_keys(gateway, lambda keys, name=name: keys.add(name, models=(f"{name}/*",)))
        headers = signed_in(gateway, plan.key, token)
        assert gateway.post(stream=True, headers=headers).status_code == status
        entries = gateway.http.get("/models?client_version=1", headers=headers).json()["models"]
        assert [e["slug"] for e in entries if "description" not in e] == listed


def test_a_limited_key_needs_the_plan_for_search_and_images_too(start, plan, tmp_path):
    gateway = start(RESPGATE_STORE=f"sqlite:{tmp_path / 'store.db'}")
    statuses = []
    for n, model in enumerate(("anthropic/*", "chatgpt/*", "best", "gpt-*", f"chatgpt/{GPT}")):
        token = with_keys(gateway, lambda keys, n=n, m=model: keys.add(f"k{n}", models=(m,)))
        headers = signed_in(gateway, plan.key, token)
        statuses.append(gateway.post(path="/images/generations", headers=headers).status_code)
    assert statuses == [400, 200, 200, 200, 200]
    assert len(plan.lookups) == 4


def test_search_and_images_are_recorded_and_work_past_a_cap(start, plan, claude, turn_logs):
    gateway = start(limits(daily_usd=0.000001))
    gateway.stream(model=claude.model)
    gateway.post(path="/alpha/search", headers=signed_in(gateway, plan.key))
    gateway.post(path="/images/edits", headers=signed_in(gateway, access_token("expired")))
    assert [(log["model"], log["outcome"], log["cost"]) for log in turn_logs()[1:]] == [
        ("chatgpt/search", "completed", 0),
        ("chatgpt/images", "failed", 0),
    ]


def test_a_second_fallback_is_not_announced_as_the_plans_return(plan, claude, upstream, serve):
    last = upstream("chat")
    toml = f"{limits(retries=0)}[aliases]\nbest = {[f'chatgpt/{GPT}', claude.model, last.model]}"
    gateway = serve(claude, last, env={"CHATGPT_BASE_URL": plan.url}, toml=toml)
    plan.used_up.add(plan.key)
    claude.fake.script("Fine.", Status(529))
    thread = Thread(gateway, plan.key, "best")
    thread.go_on()
    gateway.post(model=claude.model)
    assert f"{claude.model} failed a short while ago, so {last.model}" in thread.go_on().text


def test_a_failover_to_the_plan_keeps_what_a_search_found(plan, upstream, serve, stack):
    first, web = upstream("deepseek"), stack.enter_context(SERVICES["brave"]())
    alias = f'[aliases]\nbest = ["{first.model}", "chatgpt/{GPT}"]\n'
    toml = alias + tools(web_search="brave") + bare(first)
    gateway = serve(first, web, env={"CHATGPT_BASE_URL": plan.url}, toml=toml)
    first.fake.script(LOOK_UP, Status(402))
    headers = signed_in(gateway, plan.key)
    stream = gateway.stream([say("Tides?")], model="best", tools=[WEB], headers=headers)
    assert TIDES.url in str(plan.requests[0].texts)
    assert "left out" not in stream.text


def test_an_exact_alias_beats_the_plan_and_a_pattern_does_not(start, plan, claude):
    gateway = start(f'"gpt-*" = "{claude.model}"\n"gpt-5.5" = "{claude.model}"')
    names = (GPT, "gpt-5.5", "gpt-oss-20b")
    answered = [Thread(gateway, plan.key, name).go_on().response["model"] for name in names]
    assert answered == [GPT, claude.model, claude.model]


def test_an_alias_has_the_smaller_window(start, plan, claude):
    gateway = start(f'[models."{claude.model}"]\nwindow = 150_000')
    plan.catalog = [{"slug": GPT, "priority": 1, "context_window": 500_000}]
    reply = gateway.http.get("/models?client_version=1", headers=signed_in(gateway, plan.key))
    windows = {entry["slug"]: entry.get("context_window") for entry in reply.json()["models"]}
    assert (windows[GPT], windows["best"]) == (500_000, 150_000)


@pytest.mark.parametrize("source", ["this gateway", "before the gateway"])
def test_reasoning_of_another_account_is_refused_only_once(start, plan, source):
    plan.respond = lambda seen: THINKS
    thread = Thread(start(), plan.key)
    if source == "this gateway":
        thread.go_on()
    else:
        sealed = seal(plan.signer, GPT, "rs_1")
        thread.items += [
            say("Hi."),
            {"type": "reasoning", "summary": [], "encrypted_content": sealed},
        ]
    thread.go_on()
    assert len(plan.requests[-1].states) == 1

    plan.reject_state = True
    assert [thread.go_on().text for _ in range(3)] == ["Fine."] * 3
    assert len(plan.refusals) == 1
    assert len(plan.requests[-1].states) == 2


def test_what_the_gateway_and_other_models_left_in_a_thread_is_made_plain(start, plan):
    def carried(origin, data):
        packed = carrier.pack(carrier.Carried(origin, 0, data))
        return {"type": "reasoning", "summary": [], "encrypted_content": packed}

    own = "a" * 32 + "o1"
    call = {"type": "function_call", "id": f"fc_{own}", "call_id": "c", "arguments": "{}"}
    task = {"type": "encrypted_content", "encrypted_content": "Count."}
    Thread(start(), plan.key).go_on(
        {"type": "compaction", "encrypted_content": carrier.pack(carrier.Summary("Earlier."))},
        carried("gpt-6.2-sol@12345678", {"reasoning": {"encrypted": "gAAAAAanother"}}),
        {"type": "reasoning", "summary": [], "encrypted_content": "rg1.damaged"},
        carried("respgate-tools", {"format": "results.v1", "results": {"s": "Found."}}),
        {"type": "web_search_call", "id": f"ws_{own}", "action": {"type": "search"}},
        call | {"name": "made up!"},
        {"type": "function_call_output", "call_id": "c", "output": "No such tool."},
        carried(carrier.GATEWAY, carrier.Mark.EMPTY),
        {"type": "agent_message", "author": "/root", "content": [task]},
    )

    [seen] = plan.requests
    assert not plan.refusals
    assert [text.split()[-1] for text in seen.texts] == ["Earlier.", "Found.", "answer.", "Count."]
    assert (seen.calls, seen.states) == ([("made_up_", {})], [])


def test_an_encrypted_message_reaches_the_plan_and_does_not_end_the_thread(start, plan, claude):
    sealed = {"type": "encrypted_content", "encrypted_content": "gAAAAA" + "x" * 60}
    message = {"type": "agent_message", "author": "/root", "content": [sealed]}
    thread = Thread(start(), plan.key)
    thread.go_on(message)
    assert plan.requests[0].body["input"] == [message]

    refused = thread.gateway.post([message], model=claude.model, headers=thread.headers)
    assert "encrypted by OpenAI" in refused.text
    thread.model = claude.model
    thread.go_on()
    assert "OpenAI encrypted it" in str(claude.fake.requests[0].texts)


def test_a_compaction_trigger_gives_a_summary_that_any_model_reads(start, plan, claude):
    plan.script("The summary.")
    thread = Thread(start(), plan.key)
    thread.items = thread.go_on(say("Hi."), {"type": "compaction_trigger"}).items
    thread.model = claude.model
    thread.go_on()
    assert str(plan.requests[0].texts).count("handover note") == 1
    assert "The summary." in str(claude.fake.requests[0].texts)


def test_another_client_is_translated(start, plan):
    gateway = start()
    headers = signed_in(gateway, plan.key) | {"originator": ""}
    plan.script(THINKS)
    first = gateway.post(
        max_output_tokens=99, temperature=0, instructions="Be brief.", headers=headers
    )
    second = gateway.post(previous_response_id=first.json()["id"], headers=headers)
    assert second.json()["status"] == "completed"
    assert not plan.refusals
    assert len(plan.requests[1].states) == 1


def test_only_the_plans_own_headers_come_back(start, plan):
    gateway = start()
    own, alias = (Thread(gateway, plan.key, name).post().headers for name in (GPT, "best"))
    assert (own["openai-model"], own["x-codex-primary-used-percent"]) == (GPT, "37")
    assert not {"openai-model", "set-cookie"} & {*alias}


def test_an_alias_does_not_hide_that_the_plan_answered_with_another_model(start, plan):
    usual = plan.stream_headers
    plan.stream_headers = lambda seen: usual(seen) | {"openai-model": "gpt-5.2"}
    assert Thread(start(), plan.key, "best").post().headers["openai-model"] == "gpt-5.2"


@pytest.mark.parametrize(
    ("values", "toml", "problem"),
    [
        ({"CHATGPT_BASE_URL": "http://plan.invalid"}, "", "must start with https"),
        ({}, '[providers.chatgpt]\nbase_url = "https://plan.invalid"', "name is taken"),
        ({}, '[providers.x]\ndialect = "chatgpt"\nbase_url = "https://plan.invalid"', "only to"),
    ],
)
def test_nothing_else_says_where_a_sign_in_goes(values, toml, problem):
    with pytest.raises(GatewayError, match=problem):
        settings.preview(values, toml)


def test_an_untrusted_folder_cannot_move_the_plan(user):
    write_env(user.folder, {"CHATGPT_BASE_URL": "https://folder.invalid", "XAI_API_KEY": "k"})
    assert files.load(user.env, user.folder).routes.plan.base_url.startswith("https://chatgpt.com/")
    user.run("trust", input="y\n")
    assert files.load(user.env, user.folder).routes.plan.base_url == "https://folder.invalid"


def test_a_count_of_tokens_goes_by_the_same_names_as_a_turn(start, plan, claude):
    gateway = start(f'"gpt-*" = "{claude.model}"')
    reply = gateway.post(path="/responses/input_tokens", headers=signed_in(gateway, plan.key))
    assert reply.json()["exact"] is False
    assert not [seen for seen in claude.fake.lookups if "count" in seen.path]
