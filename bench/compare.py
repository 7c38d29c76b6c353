"""respgate beside its peers, in alternating rounds on loopback. `make bench` runs it. Linux only.

Every answer is checked. Each figure is the median of the rounds.
"""

import argparse
import asyncio
import json
import os
import platform
import random
import re
import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from bench import bill, gateways
from bench.measure import MODEL, measure_cold_start, measure_workload, session_usage
from bench.upstream import upstream_process
from bench.wire import Endpoint
from bench.workloads import HOST, WORKLOADS, BenchError, check_answer, make_request

SERVE, LAMBDA, RELAY, LITELLM = "serve", "Lambda package", "codex-relay", "LiteLLM"
GATEWAYS = {
    SERVE: gateways.serve,
    LAMBDA: gateways.function,
    RELAY: gateways.codex_relay,
    LITELLM: gateways.litellm,
}
START, IMPORTS = "Start to first answer, CPU ms", "Imports alone, CPU ms"
BILL = "Input bill of a 30-step thread, in uncached tokens"


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def large_request(seed):
    body = json.loads(make_request(WORKLOADS["small"], seed, MODEL))
    return json.dumps(body | {"instructions": "word " * 1_000_000}).encode()


async def one_gateway(name, running, direct, workloads, seed):
    """Yields each measure's name and value."""
    pid = running.process.pid
    cold = await measure_cold_start(running, make_request(WORKLOADS["small"], seed, MODEL), seed)
    yield START, cold.cpu_ms
    for workload in workloads:
        if name == LAMBDA and workload.concurrency > 1:
            continue  # One instance takes one request at a time.
        if name == LITELLM and workload.concurrency > 1:
            workload = replace(workload, requests=workload.concurrency)
        result = await measure_workload(pid, running.endpoint, direct, workload, seed)
        if result.failed:
            raise BenchError(f"{name}, {workload.name}: {result.first_error}")
        yield f"`{workload.name}`, CPU ms", result.cpu_ms_per_request
        if name != LAMBDA and workload.name in ("turn", "long"):  # The stand-in would dominate.
            yield f"`{workload.name}`, ms added to the first delta", result.added_first_delta_ms
    yield "Peak memory, MiB", peak_mib(pid)
    if name == LAMBDA:
        for _ in range(3):
            reply = await running.endpoint.post(large_request(seed))
            check_answer(reply.body, WORKLOADS["small"], seed)
        yield "Peak memory after 5 MB requests, MiB", peak_mib(pid)


async def collect(figures, name, measures):
    async for measure, value in measures:
        figures[measure][name].append(value)


def run(names, workloads, rounds, seed):
    figures = defaultdict(lambda: defaultdict(list))
    with upstream_process(seed, MODEL) as port:
        direct = Endpoint(port, "/v1/chat/completions", {}, 90)
        for number in range(1, rounds + 1):
            for name in names:
                print(f"round {number}: {name}", file=sys.stderr)
                with GATEWAYS[name](f"http://{HOST}:{port}/v1") as running:
                    measures = one_gateway(name, running, direct, workloads, seed)
                    asyncio.run(collect(figures, name, measures))
                if name == LAMBDA:
                    with gateways.baseline() as process:
                        figures[IMPORTS][LAMBDA].append(session_usage(process.pid)[0])
    if LITELLM in names:
        figures[BILL] = {SERVE: [bill.through_respgate()], LITELLM: [bill.through_litellm()]}
    return {m: {n: statistics.median(v) for n, v in row.items()} for m, row in figures.items()}


def table(medians, names):
    def number(value):
        return "" if value is None else f"{value:,.{1 if value < 100 else 0}f}"

    def ratio(row, peer):
        if not (row.get(SERVE) and row.get(peer)):
            return ""
        share = row[SERVE] / row[peer]
        return f"{share:.2f}" if share > 0.2 else f"1/{1 / share:.{1 if share > 0.1 else 0}f}"

    peers = [name for name in (RELAY, LITELLM) if name in names]
    rows = [["Measure", *names, *(f"{SERVE} / {peer}" for peer in peers)]]
    rows.append(["---", *["--:"] * (len(rows[0]) - 1)])
    for measure, row in medians.items():
        rows.append(
            [measure, *(number(row.get(n)) for n in names), *(ratio(row, p) for p in peers)]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", nargs="+", choices=GATEWAYS, default=list(GATEWAYS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    args = parser.parse_args()
    gateways.install_peers()
    medians = run(args.gateways, [WORKLOADS[w] for w in args.workloads], args.rounds, args.seed)
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"Seed {args.seed}; {os.cpu_count()} x {cpu[1] if cpu else platform.machine()}; ", end="")
    print(f"Python {platform.python_version()}; {', '.join(gateways.PEERS.values())}\n")
    print(table(medians, args.gateways))


if __name__ == "__main__":
    main()
