#!/usr/bin/env python3
"""Measures three Watchpost servers beside three Consul servers, and prints a Markdown table.

  register  registrations per second from 32 clients, all on the leader and then spread over all
  failover  the time from `kill -9` of the leader until a survivor acknowledges a write

Each figure has a new cluster on loopback, with its data folders under TMPDIR, and the same client
drives both. A ratio above 1 is in Watchpost's favour. A lost write or a missed target fails the run.
"""

from __future__ import annotations

import itertools
import json
import selectors
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (  # noqa: E402
    HOST, PATIENCE_S, Failure, Server, environment, fetch, find_server, find_tool, free_ports,
    leader_first, option_parser, run_main, running, wait_for, watchpost_cluster,
)  # fmt: skip
from server import Connection, Row, instance  # noqa: E402

PARTS = ("register", "failover")
CLIENTS, WRITING_S, LEAST_RATIO = 32, 4.0, 2
FAILOVERS, ATTEMPT_EVERY_S = 5, 0.02
REGISTER = "/v1/catalog/register"

Start = Callable[[], AbstractContextManager[list[Server]]]


@contextmanager
def consul_cluster(program: str) -> Iterator[list[Server]]:
    """Three servers with data directories, the leader first."""
    ports = free_ports(9)
    closed = dict.fromkeys(("dns", "grpc", "https", "serf_wan"), -1)
    command = [program, "agent", "-server", "-data-dir=data", "-config-file=consul.json"]
    with ExitStack() as stack:
        servers = []
        for number, (http, lan, rpc) in enumerate(zip(ports[:3], ports[3:6], ports[6:]), 1):
            config = {
                "node_name": f"consul-{number}",
                "bind_addr": HOST,
                "client_addr": HOST,
                "ports": {"http": http, "serf_lan": lan, "server": rpc, **closed},
                "bootstrap_expect": 3,
                "retry_join": [f"{HOST}:{port}" for port in ports[3:6] if port != lan],
                "retry_interval": "1s",
                "limits": {"http_max_conns_per_client": 1000},
                "disable_update_check": True,
                "log_level": "warn",
                # What Consul advises for production. Its default is five times slower to fail over.
                "performance": {"raft_multiplier": 1},
            }
            process = stack.enter_context(running(command, {"consul.json": json.dumps(config)}))
            stack.callback(process.kill)
            servers.append(Server(process, http))
        yield leader_first(servers)


def registered(server: Server) -> int:
    """By this server's own copy of the catalog."""
    return len(json.loads(fetch(server.port, "/v1/health/checks/web?stale")))


def register_rate(start: Start, targets: int) -> tuple[float, float]:
    """Registrations per second, each of a new node, instance and check; the client's CPU share."""
    # Encoded once, since the client shares the machine with the servers.
    body = json.dumps(instance(0)).replace("node-0", "node-%07d").encode()
    head = f"PUT {REGISTER} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body % 0)}\r\n\r\n"
    requests = map((head.encode() + body).__mod__, itertools.count())
    with start() as servers, ExitStack() as stack, selectors.DefaultSelector() as selector:
        for number in range(CLIENTS):
            client = stack.enter_context(closing(Connection(servers[number % targets])))
            selector.register(client.socket, selectors.EVENT_READ, client)
        made, began, cpu_before = 0, time.monotonic(), time.process_time()
        for key in selector.get_map().values():
            key.data.socket.sendall(next(requests))
        while selector.get_map():
            if not (ready := selector.select(PATIENCE_S)):
                raise Failure("a registration got no answer")
            for key, _ in ready:
                key.data.receive()
                made += 1
                if time.monotonic() < began + WRITING_S:
                    key.data.socket.sendall(next(requests))
                else:
                    selector.unregister(key.fileobj)
        elapsed, spent = time.monotonic() - began, time.process_time() - cpu_before
        for server in servers:
            wait_for(f"the registrations on {server.address}", partial(registered, server), made)
        return made / elapsed, spent / elapsed


def register(them: Start, us: Start) -> Iterator[Row]:
    for targets, where in ((1, "on the leader"), (3, "spread over the servers")):
        theirs, their_share = register_rate(them, targets)
        ours, our_share = register_rate(us, targets)
        yield Row(
            f"registrations per second, {CLIENTS} clients {where}",
            f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x",
            f"at least {LEAST_RATIO}x", ours / theirs >= LEAST_RATIO,
        )  # fmt: skip
        yield Row("the clients' share of one core", f"{our_share:.0%}", f"{their_share:.0%}")


def failover_seconds(start: Start) -> float:
    """Attempts overlap, so that the figure does not depend on how long a server holds one."""
    with start() as servers, ExitStack() as stack, selectors.DefaultSelector() as selector:
        leader, *survivors = servers
        leader.register(instance(0))
        began = time.monotonic()
        leader.process.kill()
        for survivor in itertools.cycle(survivors):
            client = stack.enter_context(closing(Connection(survivor)))
            client.send(REGISTER, instance(1))
            selector.register(client.socket, selectors.EVENT_READ, client)
            next_attempt = time.monotonic() + ATTEMPT_EVERY_S
            while ready := selector.select(next_attempt - time.monotonic()):
                key, _ = ready[0]
                selector.unregister(key.fileobj)
                try:
                    key.data.receive()
                except Failure:
                    key.data.close()
                    continue
                elapsed = time.monotonic() - began
                for server in survivors:
                    wait_for("the writes before and after", partial(registered, server), 2)
                return elapsed
            if time.monotonic() > began + PATIENCE_S:
                break
        raise Failure(f"no write was acknowledged within {PATIENCE_S:g} s of the leader's end")


def failover(them: Start, us: Start) -> Iterator[Row]:
    their_times, our_times = ([failover_seconds(it) for _ in range(FAILOVERS)] for it in (them, us))
    theirs, ours = statistics.median(their_times), statistics.median(our_times)
    yield Row(
        f"from `kill -9` of the leader to the next write, median of {FAILOVERS}",
        f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x",
    )  # fmt: skip
    spans = (f"{min(times):.2f} to {max(times):.2f} s" for times in (our_times, their_times))
    yield Row("the quickest and the slowest", next(spans), next(spans))


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument("--consul", type=Path, metavar="PATH", help="the consul program")
    parser.add_argument("--only", choices=PARTS, help="the part to run")
    options = parser.parse_args()
    peer = str(options.consul.resolve()) if options.consul else find_tool("consul", options.tools)
    title = subprocess.check_output([peer, "version"], env=environment(), text=True).splitlines()[0]
    them = partial(consul_cluster, peer)
    us = partial(watchpost_cluster, find_server(options.server, release=True))
    parts = {"register": register(them, us), "failover": failover(them, us)}
    print(f"| figure | {title} | Watchpost | ratio | target |\n|---|--:|--:|--:|---|", flush=True)
    missed = False
    for name in [options.only] if options.only else PARTS:
        for row in parts[name]:
            print(row, flush=True)
            missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    run_main(main)
