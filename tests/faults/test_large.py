"""Large requests that are within the limits: their memory, and what others feel of them."""

import asyncio
import base64
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from respgate.core.limits import MIB
from respgate.gateway import prepare, steps
from respgate.gateway.offload import offload
from respgate.responses import request, stored
from tests.faults.parts import wait_until
from tests.faults.process import Process
from tests.harness.socket import Socket
from tests.harness.stream import Stream

THEN = [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Hi"}]


def saying(content):
    return [{"role": "user", "content": content}, *THEN]


@pytest.mark.slow
@pytest.mark.parametrize(("opening", "size"), [("😀", 15), ("a", 63)])
def test_the_largest_text_is_answered_under_a_gigabyte(upstream, opening, size):
    chat, text = upstream("vllm"), opening + "word " * (size * MIB // 5)
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": text}
    toml = f'[models."{chat.model}"]\nwindow = 1_000_000_000'
    with Process(chat, toml=toml, memory=1024 * MIB) as gateway:
        assert gateway.post(text, model="echo").status_code == 200
        assert gateway.stream(text).status == "completed"
        assert gateway.stream([*THEN, call, result]).status == "completed"
        assert gateway.post(instructions=text).status_code == 200


@pytest.mark.slow
def test_wide_text_is_refused_on_every_way_in():
    text = "😀" + "x" * 9 * MIB
    with Process(memory=1024 * MIB) as gateway:
        conversation = gateway.http.post("/conversations").json()["id"]
        first = gateway.post(saying(text), conversation=conversation).json()["id"]
        chained = gateway.post(saying(text)).json()["id"]
        item = gateway.http.get(f"/responses/{chained}/input_items?order=asc").json()["data"][0]
        for reply in (
            gateway.post(saying(text), conversation=conversation),
            gateway.post(saying(text), previous_response_id=first),
            gateway.post(saying(text), previous_response_id=chained),
            gateway.post([{"type": "item_reference", "id": item["id"]}, *saying(text)]),
        ):
            assert (reply.status_code, "such as an emoji" in reply.text) == (413, True)
        socket = Socket(gateway)
        with socket.line:
            body = {"type": "response.create", "model": "echo", "input": "😀" + "x" * 63 * MIB}
            socket.line.send(json.dumps(body, ensure_ascii=False))
            assert socket.read()["status"] == 413
            assert socket.ask(saying(text), after=socket.ask(saying(text)))["status"] == 413
            assert socket.ask().text == "Hi"


@pytest.mark.slow
@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_a_thread_of_screenshots_ends_in_a_413_within_lambda_s_memory(upstream, link):
    chat, dice, statuses = upstream("vllm"), Random(1), []
    toml = f'[models."{chat.model}"]\nimages = true'
    with Process(chat, toml=toml, memory=1024 * MIB) as gateway:
        earlier = gateway.http.post("/conversations").json()["id"] * (link == "conversation")
        for _ in range(13):
            data = base64.b64encode(dice.randbytes(4 * MIB)).decode()
            image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
            reply = gateway.post([{"role": "user", "content": [image]}], **{link: earlier or None})
            statuses.append(reply.status_code)
            if reply.is_success:
                assert chat.fake.requests.pop().images == len(statuses)
                earlier = earlier if link == "conversation" else reply.json()["id"]
        assert statuses == [200] * 11 + [413] * 2
        assert gateway.status_mib("VmHWM") * MIB < 512e6


@pytest.mark.parametrize(
    ("module", "stage"), [(prepare, "translate"), (steps, "prepare_request"), (stored, "as_turn")]
)
def test_others_are_served_during_the_work_on_a_large_request(serve, monkeypatch, module, stage):
    gateway, work = serve(), getattr(module, stage)
    begun, release = threading.Event(), threading.Event()

    def held_once(*arguments):
        if not begun.is_set():
            begun.set()
            assert release.wait(40)
        return work(*arguments)

    monkeypatch.setattr(module, stage, held_once)
    with ThreadPoolExecutor() as pool:
        large = pool.submit(gateway.post, saying("x" * 2 * MIB), stream=True)
        wait_until(begun.is_set)
        assert gateway.stream("Hi").text == "Hi"
        release.set()
        assert Stream(large.result().text).status == "completed"


@pytest.mark.anyio
async def test_a_cancellation_waits_for_work_that_has_begun_and_drops_the_rest():
    begun, release, done = threading.Event(), threading.Event(), []

    def work():
        begun.set()
        done.append(release.wait(40))

    running, queued = (asyncio.create_task(offload(2 * MIB, work)) for _ in range(2))
    await asyncio.to_thread(begun.wait, 40)
    running.cancel()
    queued.cancel()
    await asyncio.wait([queued])
    assert not running.done()
    release.set()
    await asyncio.wait([running])
    assert (running.cancelled(), done) == (True, [True])


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
@pytest.mark.parametrize("encode", ["to_json", "to_msgpack"])
def test_encoding_that_finds_no_memory_is_an_error_and_no_crash(encode):
    program = f"""
import resource
from respgate.core.encoding import {encode}
value = ["x" * 2**20] * 1000
resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
{encode}(value)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()[-1]) == (1, "MemoryError")


def test_running_out_of_memory_is_named(serve, monkeypatch):
    def parse(body):
        raise MemoryError

    monkeypatch.setattr(request, "parse", parse)
    reply = serve().post()
    assert (reply.status_code, "ran out of memory" in reply.text) == (503, True)


@pytest.mark.slow
@pytest.mark.parametrize(("branch", "status"), [("shared", 200), ("distinct", 400)])
def test_nested_root_unions_are_folded_or_refused_in_linear_time(branch, status):
    # In cubic time, 300 of each took seven seconds. These would take days.
    to_a, to_b = ({"$ref": f"#/$defs/{name}"} for name in "ab")
    wide = {"properties": {f"p{number}": {"type": "string"} for number in range(10_000)}}
    member = to_a if branch == "shared" else {"anyOf": [to_b]}
    root = {"anyOf": [member] * 10_000, "$defs": {"a": {"anyOf": [to_b] * 10_000}, "b": wide}}
    with Process(memory=512 * MIB, env={"MALLOC_ARENA_MAX": "2"}) as gateway:
        reply = gateway.post("Hi", tools=[{"type": "function", "name": "f", "parameters": root}])
        assert reply.status_code == status, reply.text[:300]
