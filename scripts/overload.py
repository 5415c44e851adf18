#!/usr/bin/env python3
"""Overloads the leader of three members with reads, and checks that it goes on serving.

The loads are 16 readers of every check, 20 filtered watchers of the list of services while
instances change, 30 large answers that nobody reads, and 520 snapshot downloads that nobody reads.
It fails if there is an election, or if a figure is past its bound. The bounds are for a release
build. It reads memory from /proc, so it needs Linux.
"""

from __future__ import annotations

import json
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (
    HOST,
    Failure,
    Json,
    Server,
    fetch,
    find_server,
    option_parser,
    run_main,
    watchpost_cluster,
)

INSTANCES_ON_A_NODE = 10
INSTANCES_OF_A_SERVICE = 100
NODES_IN_A_TRANSACTION = 6
EVERY_CHECK = "/v1/health/state/any"
SMALL_READ = "/v1/health/service/small"
LARGE_READ_S = 120.0


@dataclass
class Report:
    misses: int = 0

    def figure(
        self, what: str, value: float, unit: str = "", bound: float | None = None
    ) -> None:
        verdict = ""
        if bound is not None:
            self.misses += value > bound
            verdict = f" (at most {bound:g}: {'MISSED' if value > bound else 'ok'})"
        print(f"  {what}: {value:.0f}{unit}{verdict}", flush=True)


def node_operations(node: int, instances: int) -> Iterator[Json]:
    name = f"node-{node}"
    yield {"Node": {"Verb": "set", "Node": {"Node": name, "Address": HOST}}}
    first = node * INSTANCES_ON_A_NODE
    for number in range(first, min(first + INSTANCES_ON_A_NODE, instances)):
        service = f"service-{number % max(1, instances // INSTANCES_OF_A_SERVICE)}"
        instance = {
            "ID": f"instance-{number}",
            "Service": service,
            "Tags": ["v1", "blue"],
        }
        check = {
            "Node": name,
            "CheckID": f"service:instance-{number}",
            "Name": f"Service '{service}' check",
            "ServiceID": instance["ID"],
            "Status": "passing",
            "Output": f"HTTP GET http://{name}:8080/health: 200 OK Output: ready to serve",
        }
        yield {"Service": {"Verb": "set", "Node": name, "Service": instance}}
        yield {"Check": {"Verb": "set", "Check": check}}


def fill(server: Server, instances: int) -> None:
    def write(first: int) -> None:
        nodes = range(first, first + NODES_IN_A_TRANSACTION)
        fetch(
            server.port,
            "/v1/txn",
            [it for n in nodes for it in node_operations(n, instances)],
        )

    nodes = -(-instances // INSTANCES_ON_A_NODE)
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(0, nodes, NODES_IN_A_TRANSACTION)))
    server.register({"Node": "small", "Address": HOST, "Service": {"Service": "small"}})


def change(server: Server) -> None:
    service = {"Service": "changing", "Tags": ["v1", f"at-{time.monotonic_ns()}"]}
    server.register({"Node": "changing", "Address": HOST, "Service": service})


def read_through(port: int, path: str) -> str:
    """Discards the body, and returns the index."""
    with closing(HTTPConnection(HOST, port, timeout=LARGE_READ_S)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            raise Failure(f"GET {path} gave {response.status}: {response.read(200)!r}")
        while response.read(1 << 18):
            pass
        return response.getheader("X-Consul-Index", "0")


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def resident_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.handle.pid}/status").read_text(
        encoding="utf-8"
    )
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


def term(servers: list[Server]) -> int:
    """Every election raises it, even one that nobody wins."""
    return max(server.gauges("raft_term")[0] for server in servers)


@contextmanager
def repeating(actions: list[Callable[[], object]]) -> Iterator[list[int]]:
    """Repeats each action on a thread of its own. Afterwards the list has how often each ran."""
    done, counts = threading.Event(), [0] * len(actions)

    def repeat(position: int) -> None:
        while not done.is_set():
            actions[position]()
            counts[position] += 1

    with ThreadPoolExecutor(len(actions)) as threads:
        running = [threads.submit(repeat, position) for position in range(len(actions))]
        try:
            yield counts
        finally:
            done.set()
        for thread in running:
            thread.result()


@contextmanager
def unread(server: Server, path: str, count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect((HOST, server.port))
            client.sendall(
                f"GET {path} HTTP/1.1\r\nHost: {server.address}\r\n\r\n".encode()
            )
        yield


@dataclass
class Trial:
    leader: Server
    report: Report
    seconds: float
    read_bound_ms: float

    def sample(self, measure: Callable[[], float]) -> list[float]:
        samples, end = [], time.monotonic() + self.seconds
        while time.monotonic() < end:
            samples.append(measure())
            time.sleep(0.02)
        return sorted(samples)

    def time_small_reads(self) -> None:
        times = self.sample(
            lambda: milliseconds(lambda: fetch(self.leader.port, SMALL_READ))
        )
        self.report.figure(
            f"median of {len(times)} small reads", times[len(times) // 2], " ms"
        )
        self.report.figure("slowest small read", times[-1], " ms", self.read_bound_ms)

    def large_reads(self) -> None:
        """16 readers of health/state/any"""
        with repeating(
            [lambda: read_through(self.leader.port, EVERY_CHECK)] * 16
        ) as counts:
            self.time_small_reads()
        self.report.figure("large answers", sum(counts))

    def filtered_watchers(self) -> None:
        """20 filtered watchers of catalog/services, with 10 changes a second"""

        def watcher(number: int) -> Callable[[], None]:
            wanted, index = (
                quote(f'v1 in ServiceTags and ServiceName != "not-{number}"'),
                "0",
            )

            def watch() -> None:
                nonlocal index
                path = f"/v1/catalog/services?filter={wanted}&index={index}&wait=2s"
                index = read_through(self.leader.port, path)

            return watch

        def write() -> None:
            change(self.leader)
            time.sleep(0.1)

        with repeating([write, *map(watcher, range(20))]) as counts:
            self.time_small_reads()
        self.report.figure("answers to watchers", sum(counts[1:]))

    def unread_answers(self) -> None:
        """30 unread answers of health/state/any"""
        before = resident_mib(self.leader)
        with unread(self.leader, EVERY_CHECK, 30):
            most = self.sample(lambda: resident_mib(self.leader))[-1]
            self.report.figure("resident before", before, " MiB")
            self.report.figure("resident growth", most - before, " MiB", 400)
            waited = milliseconds(lambda: read_through(self.leader.port, EVERY_CHECK))
            self.report.figure(
                "the same answer, for a client that reads", waited, " ms"
            )

    def unread_snapshots(self) -> None:
        """520 unread snapshot downloads"""
        with unread(self.leader, "/v1/snapshot", 520):
            times = self.sample(lambda: milliseconds(lambda: change(self.leader)))
        self.report.figure(f"slowest of {len(times)} writes", times[-1], " ms", 1000)


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    add = parser.add_argument
    add("--instances", type=int, default=100_000, metavar="N", help="default: 100000")
    add("--seconds", type=float, default=10, help="for each load (default: 10)")
    add(
        "--read-ms",
        type=float,
        default=100,
        help="the bound on a small read (default: 100)",
    )
    options = parser.parse_args()
    if options.instances < 1 or options.seconds <= 0:
        parser.error("--instances and --seconds must be above 0")
    report = Report()
    with watchpost_cluster(find_server(options.server, release=True)) as servers:
        print(f"registering {options.instances} instances", flush=True)
        fill(servers[0], options.instances)
        for load in (
            Trial.large_reads,
            Trial.filtered_watchers,
            Trial.unread_answers,
            Trial.unread_snapshots,
        ):
            print(load.__doc__, flush=True)
            address = json.loads(fetch(servers[0].port, "/v1/status/leader"))
            leader = next((it for it in servers if it.address == address), servers[0])
            before = term(servers)
            load(Trial(leader, report, options.seconds, options.read_ms))
            report.figure("elections", term(servers) - before, bound=0)
    print(
        f"{report.misses} figures missed their bounds"
        if report.misses
        else "all within bounds"
    )
    return 1 if report.misses else 0


if __name__ == "__main__":
    run_main(main)
