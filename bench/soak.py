"""Holds a real `respgate serve` under load, and fails if it errs, or leaks memory or sockets.

    python -m bench.soak [--streams 500] [--turns 20000]

Linux only: it reads /proc.
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.faults.parts import TOOLS, limits
from tests.faults.process import Process
from tests.harness.stream import Stream

WORKERS = 50
SAMPLES = 20
MEMORY_SLACK_MIB = 5  # Over the last half of 20,000 turns, about 500 bytes a turn.
# What the provider or the client does, how often, and how the client must see it end.
PLAYS = {
    "whole": (70, "completed"),
    "throttled once": (5, "completed"),
    "refused": (3, "400"),
    "dropped": (4, "failed"),
    "error": (4, "failed"),
    "garbage": (3, "failed"),
    "stalled": (1, "failed"),
    "client leaves": (10, "abandoned"),
}


def chunk(delta, finish=None):
    return (
        f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode()
    )


WORD = chunk({"content": "word "})
CALL = {"index": 0, "id": "c", "function": {"name": "shell", "arguments": '{"cmd":"ls"}'}}
ENDING = chunk({"tool_calls": [CALL]}, "tool_calls") + b"data: [DONE]\n\n"
BREAKS = {"error": b'data: {"error":{"message":"Overloaded"}}\n\n', "garbage": b"data: {<\n\n"}


class Provider:
    """A Chat Completions server that does what the request's text says."""

    def __init__(self, streams):
        self._all_open = asyncio.Barrier(streams)
        self._throttled = set()

    async def answer(self, request):
        said = (await request.json())["messages"][-1]["content"]
        play = said.partition(":")[0]
        if play == "refused":
            return web.json_response({"error": {"message": "No."}}, status=400)
        if play == "throttled once" and said not in self._throttled:
            self._throttled.add(said)
            return web.Response(status=429, headers={"retry-after": "0"})
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await reply.prepare(request)
        await reply.write(WORD * 5)
        if play == "held":
            await self._all_open.wait()
            for _ in range(50):
                await reply.write(WORD)
                await asyncio.sleep(0.1)
        elif play in ("stalled", "client leaves"):
            await asyncio.Event().wait()  # Until the gateway hangs up.
        elif play == "dropped":
            request.transport.close()
            return reply
        await reply.write(BREAKS.get(play, ENDING))
        return reply


async def turn(session, gateway, play, number):
    body = {
        "model": "m",
        "instructions": "Be brief. " * 500,
        "input": f"{play}:{number}",
        "tools": TOOLS,
        "stream": True,
        "store": number % 10 == 0,
    }
    async with session.post(f"{gateway.url}/responses", json=body) as reply:
        if reply.status != 200:
            await reply.read()
            return str(reply.status)
        if play == "client leaves":
            reply.close()
            return "abandoned"
        return Stream(await reply.text()).status


def measure(gateway):
    """Resident MiB and open sockets."""
    folder = Path(f"/proc/{gateway.process.pid}")
    pages = int((folder / "statm").read_text().split()[1])
    sockets = sum(descriptor.is_socket() for descriptor in (folder / "fd").iterdir())
    return pages * resource.getpagesize() / 2**20, sockets


async def hold(session, gateway, streams):
    """The provider ends no reply until all are open."""
    turns = asyncio.gather(*(turn(session, gateway, "held", n) for n in range(streams)))
    peak = (0, 0)
    while not turns.done():
        peak = max(peak, measure(gateway))
        await asyncio.wait([turns], timeout=0.5)
    outcomes = Counter(turns.result())
    print(f"{streams} streams at once: {dict(outcomes)}, {peak[0]:.0f} MiB, {peak[1]} sockets")
    return [] if outcomes == {"completed": streams} else ["a concurrent stream failed"]


async def churn(session, gateway, turns):
    weights = [weight for weight, _ in PLAYS.values()]
    plays = enumerate(random.Random(1).choices(list(PLAYS), weights, k=turns), 1)
    seen, samples, started = Counter(), [], time.monotonic()

    async def work():
        for number, play in plays:
            seen[play, await turn(session, gateway, play, number)] += 1
            if number % (turns // SAMPLES) == 0:
                samples.append(measure(gateway))
                seconds = time.monotonic() - started
                print(f"{number:8} {seconds:8.1f} {samples[-1][0]:8.1f} {samples[-1][1]:8}")

    print("   turns  seconds      MiB  sockets")
    await asyncio.gather(*(work() for _ in range(WORKERS)))
    for (play, outcome), count in sorted(seen.items()):
        print(f"{count:8}  {play}: {outcome}")
    problems = [f"{play} ended as {end}" for play, end in seen if end != PLAYS[play][1]]
    middle, last = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[SAMPLES // 2 - 3 : SAMPLES // 2], samples[-3:])
    )
    if last[0] > middle[0] + MEMORY_SLACK_MIB:
        problems.append(f"memory grew from {middle[0]:.1f} to {last[0]:.1f} MiB")
    if last[1] > middle[1] + WORKERS:
        problems.append(f"open sockets grew from {middle[1]} to {last[1]}")
    return problems


async def soak(streams, turns):
    app = web.Application()
    app.router.add_post("/chat/completions", Provider(streams).answer)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    env = {
        "INFERENCE_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}",
        "INFERENCE_MODEL": "m",
    }
    problems = []
    # A process for each part, or the first one's peak would hide a leak in the second.
    for part, count, stall in ((hold, streams, 60), (churn, turns, 3)):
        with Process(env=env, toml=limits(stall_seconds=stall)) as gateway:
            idle = measure(gateway)[1]
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                headers={"authorization": f"Bearer {gateway.token}"},
            ) as session:
                problems += await part(session, gateway, count)
            for connection in runner.server.connections:  # The pool's, which may stay open.
                connection.force_close()
            await asyncio.sleep(2)
            left, logged = measure(gateway)[1], len(gateway.turns)
            print(f"Sockets: {idle} before, {left} after. Turns logged: {logged}.\n")
            if left > idle:
                problems.append("sockets were left open")
            if logged != count or any(r["level"] != "INFO" for r in gateway.records):
                problems.append("the log does not hold one record a turn and no error")
    await runner.cleanup()
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--turns", type=int, default=20_000)
    options = parser.parse_args()
    problems = asyncio.run(soak(options.streams, options.turns))
    if problems:
        sys.exit("Failed: " + "; ".join(problems))
    print("Passed.")


if __name__ == "__main__":
    main()
