"""A change of Wi-Fi, played in a network namespace: old connections' packets are dropped."""

import asyncio
import socket
import subprocess
import sys
import threading
import time

import pytest

from respgate.net import http as client
from tests.faults.servers import Listener, http, read_request

POOLED = 3


def drop_packets_of(port):
    """Both ways, on arrival, so that the sender hears nothing back."""
    for side in ("sport", "dport"):
        match = f"u32 match ip {side} {port} 0xffff action mirred egress redirect dev void"
        subprocess.run(f"tc filter add dev lo ingress protocol ip {match}".split(), check=True)


async def lose_the_network(moment):
    ports, together, connections = [], threading.Barrier(POOLED), client.Client()

    def talk(connection):
        ports.append(connection.getpeername()[1])
        while head := read_request(connection):
            if b"/fill" in head:
                together.wait()
            connection.sendall(http(200, b"ok", content_length=9 if b"/stream" in head else 2))

    def vanish():
        for port in ports:
            drop_packets_of(port)
        return time.monotonic()

    async def post(path):
        async with connections.request("POST", server.url + path, {}, b"{}") as response:
            return await response.read(9)

    with Listener(talk) as server:
        await asyncio.gather(*(post("/fill") for _ in range(POOLED)))
        with pytest.raises(client.NetworkError, match="BROKEN"):
            if moment == "between requests":
                start = vanish()
                await post("/")
            else:
                async with connections.request("POST", f"{server.url}/stream", {}, b"{}") as reply:
                    start = vanish()
                    await reply.read(9)
        assert await post("/") == b"ok"
        assert len(ports) == POOLED + 1
        print(f"Replaced after {time.monotonic() - start:.1f} s")
    await connections.close()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
@pytest.mark.parametrize("moment", ["between requests", "during a reply"])
def test_a_connection_whose_packets_vanish_is_replaced_with_its_pool(moment):
    """Without the socket options, the kernel would wait for a quarter of an hour or for ever."""
    network = "ip link set lo up && ip link add void type veth && tc qdisc add dev lo clsact"
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{network} && exec "$@"', "sh"]
    subprocess.run(
        [*isolated, sys.executable, "-m", "tests.faults.test_vanished_packets", moment, "3"],
        check=True,
        timeout=90,
    )


if __name__ == "__main__":
    client.is_loopback = lambda address: False  # Loopback plays the network here.
    if sys.argv[2:]:
        client.PROBE_SECONDS, client.DEAD_SECONDS = 1, int(sys.argv[2])
    asyncio.run(lose_the_network(sys.argv[1]))
