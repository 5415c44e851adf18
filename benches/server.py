#!/usr/bin/env python3
"""Measures `watchpost serve` beside a real Consul server, and prints a Markdown table. Linux only.

  fanout    server CPU per change, with 200 queries blocked on a service of 500 instances
  register  registrations per second; Consul syncs a Raft log, and Watchpost is in memory
  routes    server CPU for one read of each route, at 20,000 instances
  hold      Watchpost's memory with 10,000 blocked queries, which come and go ten times

Each part starts its own servers, and drives them one at a time with the same client, without
gzip. A ratio above 1 is in Watchpost's favour. A wrong answer or a missed target fails the run.
"""

from __future__ import annotations

import itertools
import json
import resource
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (  # noqa: E402
    HOST, PATIENCE_S, Failure, Json, Server, consul, environment, fetch, find_server, find_tool,
    option_parser, run_main, wait_for, watchpost,
)  # fmt: skip

PARTS = ("fanout", "register", "routes", "hold")
WATCHERS, INSTANCES = 200, 500
LEAST_CHANGES, LEAST_CPU_S = 5, 1.0
WRITERS, WRITING_S = 16, 3.0
HELD, HELD_NODES, ROUNDS = 10_000, 100, 10
LISTED, READING_S, READING_ROUNDS = 20_000, 0.5, 7
ROUTES = (
    "catalog/services", "catalog/services?node-meta=zone:zone-1", "catalog/nodes",
    "catalog/service/service-7", "catalog/node/node-7", "catalog/node-services/node-7",
    "health/service/service-7", "health/checks/service-7", "health/node/node-7",
    "health/state/any", "health/state/passing", "health/state/critical",
)  # fmt: skip
LEAST_RATIO, MOST_KB, MOST_GROWTH = 10, 40, 0.10

Start = Callable[[], AbstractContextManager[Server]]


class Row(NamedTuple):
    figure: str
    ours: str
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        verdict = self.target and f"{self.target}: {'met' if self.met else 'MISSED'}"
        return f"| {' | '.join([self.figure, self.theirs, self.ours, self.ratio, verdict])} |"


class Connection:
    """A keep-alive HTTP client that costs far less than http.client, as it shares the machine."""

    def __init__(self, server: Server) -> None:
        self.host = server.address
        self.socket = socket.create_connection((HOST, server.port), PATIENCE_S)
        self.stream = self.socket.makefile("rb")

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def send(self, path: str, body: Json = None) -> None:
        method, data = ("GET", "") if body is None else ("PUT", json.dumps(body))
        head = f"{method} {path} HTTP/1.1\r\nHost: {self.host}\r\nContent-Length: {len(data)}"
        self.socket.sendall(f"{head}\r\n\r\n{data}".encode())

    def block(self, service: str, index: int) -> None:
        self.send(f"/v1/health/service/{service}?index={index}&wait=5m")

    def receive(self) -> tuple[int, bytes]:
        """The index and the whole body of an answer, which must have status 200."""
        status, headers = self.stream.readline(), {}
        while line := self.stream.readline().strip():
            name, _, value = line.lower().partition(b": ")
            headers[name] = value
        if headers.get(b"transfer-encoding") == b"chunked":
            chunks = []
            while size := int(self.stream.readline(), 16):
                chunks.append(self.stream.read(size))
                self.stream.readline()
            self.stream.readline()
            body = b"".join(chunks)
        else:
            body = self.stream.read(int(headers.get(b"content-length", 0)))
        if not status.startswith(b"HTTP/1.1 200"):
            raise Failure(f"the server answered {status!r}: {body!r:.200}")
        return int(headers.get(b"x-consul-index", 0)), body


@contextmanager
def connections(server: Server, count: int) -> Iterator[list[Connection]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Connection(server))) for _ in range(count)]


def resident_kb(server: Server) -> float:
    pages = Path(f"/proc/{server.process.handle.pid}/statm").read_text().split()[1]
    return int(pages) * resource.getpagesize() / 1000


def instance(number: int, output: str = "") -> Json:
    check = {"CheckID": "web", "Name": "alive", "ServiceID": "web", "Status": "passing"}
    return {
        "Node": f"node-{number}",
        "Address": HOST,
        "Service": {"Service": "web", "Port": 8000, "Tags": ["v1"]},
        "Check": {**check, "Output": output},
    }


def register_all(server: Server, bodies: Iterator[Json]) -> int:
    """Keeps one registration under way on each connection, and returns how many were made."""
    made = 0
    with connections(server, WRITERS) as writers, selectors.DefaultSelector() as selector:
        for writer, body in zip(writers, bodies):
            writer.send("/v1/catalog/register", body)
            selector.register(writer.socket, selectors.EVENT_READ, writer)
        while selector.get_map():
            if not (ready := selector.select(PATIENCE_S)):
                raise Failure("a registration got no answer")
            for key, _ in ready:
                key.data.receive()
                made += 1
                if body := next(bodies, None):
                    key.data.send("/v1/catalog/register", body)
                else:
                    selector.unregister(key.fileobj)
    return made


def fanout_cost(start: Start) -> tuple[float, int, int]:
    """CPU seconds for one change, its answers and blocking again; the changes; an answer's size."""
    with start() as server:
        register_all(server, map(instance, range(INSTANCES)))
        with connections(server, WATCHERS) as watchers, selectors.DefaultSelector() as selector:

            def block_all(index: int) -> None:
                for watcher in watchers:
                    watcher.block("web", index)
                server.wait_until_idle()
                if selector.select(0):
                    raise Failure("a query returned although nothing had changed")

            for watcher in watchers:
                selector.register(watcher.socket, selectors.EVENT_READ)
            watchers[0].send("/v1/health/service/web")
            index, body = watchers[0].receive()
            block_all(index)
            before, changes = server.cpu_seconds(), 0
            while changes < LEAST_CHANGES or server.cpu_seconds() - before < LEAST_CPU_S:
                changes += 1
                change = instance(changes % INSTANCES, f"change {changes}")
                server.register(change)
                # Equal answers need only one check.
                for index, body in {watcher.receive() for watcher in watchers}:
                    rows = json.loads(body)
                    shown = {row["Node"]["Node"]: row["Checks"][0]["Output"] for row in rows}
                    if len(rows) != INSTANCES or shown[change["Node"]] != f"change {changes}":
                        raise Failure(f"an answer of {len(rows)} rows lacks change {changes}")
                block_all(index)
            return (server.cpu_seconds() - before) / changes, changes, len(body)


def fanout(them: Start, us: Start) -> Iterator[Row]:
    theirs, their_changes, their_size = fanout_cost(them)
    ours, our_changes, our_size = fanout_cost(us)
    yield Row(
        f"server CPU per change, {WATCHERS} queries blocked on {INSTANCES} instances",
        f"{ours * 1e3:,.1f} ms", f"{theirs * 1e3:,.1f} ms", f"{theirs / ours:.1f}x",
        f"at least {LEAST_RATIO}x", theirs / ours >= LEAST_RATIO,
    )  # fmt: skip
    yield Row("changes measured", str(our_changes), str(their_changes))
    yield Row("size of one answer", f"{our_size / 1e3:.0f} KB", f"{their_size / 1e3:.0f} KB")


def register_rate(start: Start) -> tuple[float, float]:
    """Registrations per second, each of a new node, instance and check; CPU seconds for each."""
    with start() as server:
        before, began = server.cpu_seconds(), time.monotonic()
        numbers = itertools.count()
        in_time = itertools.takewhile(lambda _: time.monotonic() < began + WRITING_S, numbers)
        made = register_all(server, map(instance, in_time))
        elapsed, spent = time.monotonic() - began, server.cpu_seconds() - before
        if (kept := len(json.loads(fetch(server.port, "/v1/health/checks/web")))) != made:
            raise Failure(f"{made} registrations left {kept} checks")
        return made / elapsed, spent / made


def register(them: Start, us: Start) -> Iterator[Row]:
    (their_rate, their_cpu), (our_rate, our_cpu) = register_rate(them), register_rate(us)
    yield Row(
        f"registrations per second, {WRITERS} keep-alive connections "
        "(Consul syncs a Raft log, Watchpost is in memory)",
        f"{our_rate:,.0f}", f"{their_rate:,.0f}", f"{our_rate / their_rate:.1f}x",
    )  # fmt: skip
    yield Row(
        "server CPU per registration",
        f"{our_cpu * 1e6:,.0f} µs", f"{their_cpu * 1e6:,.0f} µs", f"{their_cpu / our_cpu:.1f}x",
    )  # fmt: skip


def listed_instance(number: int) -> Json:
    """10 on a node and 100 of a service, with a check of its own and one of its node."""
    name, service = f"instance-{number}", number % (LISTED // 100)
    own = {"CheckID": name, "Name": "alive", "ServiceID": name}
    return {
        "Node": f"node-{number // 10}",
        "Address": HOST,
        "NodeMeta": {"zone": f"zone-{number // 10 % 4}"},
        "Service": {
            "ID": name, "Service": f"service-{service}", "Port": 8000, "Tags": ["v1", "http"],
            "Meta": {"version": "1.0", "team": f"team-{service % 50}"},
        },
        "Checks": [
            {**own, "Status": "passing" if number % 100 else "critical"},
            {"CheckID": "up", "Name": "up", "Status": "passing"},
        ],
    }  # fmt: skip


def read_cost(server: Server, path: str, least_s: float, least_bytes: int = 100) -> float:
    """The CPU seconds of a read that is repeated for so long."""
    with closing(Connection(server)) as reader:
        server.wait_until_idle()
        before, began, reads = server.cpu_seconds(), time.monotonic(), 0
        while not reads or time.monotonic() < began + least_s:
            reader.send(path)
            if len(reader.receive()[1]) < least_bytes:
                raise Failure(f"{path} gave next to nothing")
            reads += 1
        return (server.cpu_seconds() - before) / reads


def routes(them: Start, us: Start) -> Iterator[Row]:
    with them() as their_server, us() as our_server:
        both = their_server, our_server
        for server in both:
            register_all(server, map(listed_instance, range(LISTED)))
        for route in ROUTES:
            # In turn, since the machine's speed drifts.
            (their_first, our_first), *rounds = (
                [read_cost(server, f"/v1/{route}", seconds) for server in both]
                for seconds in [0.0] + [READING_S] * READING_ROUNDS
            )
            theirs, ours = map(median, zip(*rounds))
            yield Row(
                f"server CPU for {route} (the first time)",
                f"{ours * 1e6:,.0f} µs ({our_first * 1e6:,.0f})",
                f"{theirs * 1e6:,.0f} µs ({their_first * 1e6:,.0f})",
                f"{theirs / ours:.1f}x ({their_first / our_first:.1f}x)",
            )
        floor = median(read_cost(our_server, "/livez", READING_S, 1) for _ in range(READING_ROUNDS))
        yield Row("server CPU for /livez, which is HTTP alone", f"{floor * 1e6:,.0f} µs")


def hold(start: Start, label: str, services: int) -> Iterator[Row]:
    """Blocks the queries on that many services. Odd rounds answer them, and even ones hang up."""

    def node(number: int, mark: int) -> Json:
        name = f"node-{number % HELD_NODES}"
        return {"Node": name, "Address": HOST, "NodeMeta": {"round": str(mark)}}

    with start() as server:
        bodies = ({**node(n, 0), "Service": {"Service": f"s{n}"}} for n in range(services))
        register_all(server, bodies)
        blocked = partial(server.gauges, "blocked_queries", "distinct_blocked_queries")
        leftovers = partial(server.gauges, "blocked_queries", "armed_sets")
        idle = leftovers()
        empty, full, after = resident_kb(server), [], []
        for mark in range(1, ROUNDS + 1):
            (index,) = server.gauges("last_index")
            with ExitStack() as stack:
                held = []
                for number in range(HELD):
                    held.append(stack.enter_context(closing(Connection(server))))
                    held[-1].block(f"s{number % services}", index)
                wait_for("blocked and distinct queries", blocked, [HELD, services])
                wait_for("sets armed", lambda: server.gauges("armed_sets")[0] >= services, True)
                server.wait_until_idle()
                full.append(resident_kb(server))
                if mark % 2:
                    register_all(server, (node(n, mark) for n in range(min(services, HELD_NODES))))
                    for number, connection in enumerate(held):
                        rows = json.loads(connection.receive()[1])
                        shown = [(x["Service"]["Service"], x["Node"]["Meta"]) for x in rows]
                        if shown != [(f"s{number % services}", {"round": str(mark)})]:
                            raise Failure(f"query {number} of round {mark} got {shown}")
            wait_for("blocked queries and armed sets", leftovers, idle)
            server.wait_until_idle()
            after.append(resident_kb(server))
        left = [now - before for now, before in zip(leftovers(), idle)]

    # The worst round, so that memory which the allocator kept from earlier ones counts too.
    each = (max(full) - empty) / HELD
    # Two rounds hold one of each kind.
    growth = max(after[-2:]) / max(after[:2]) - 1
    yield Row(
        f"RSS per query in the worst round, {HELD:,} blocked, {label}",
        f"{each:.1f} KB", target=f"under {MOST_KB} KB", met=each < MOST_KB,
    )  # fmt: skip
    series = ", ".join(f"{kb / 1e3:.0f}" for kb in after)
    yield Row(f"RSS at the start; after each round, {label}", f"{empty / 1e3:.0f}; {series} MB")
    yield Row(
        f"RSS growth from the first two rounds to the last two, {label}",
        f"{growth:+.1%}", target=f"under {MOST_GROWTH:.0%}", met=growth < MOST_GROWTH,
    )  # fmt: skip
    yield Row(f"blocked queries and armed sets left, {label}", f"{left[0]} and {left[1]}")


def raise_file_limit(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise Failure(f"this needs {needed} open files, but `ulimit -Hn` allows {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument("--only", default=",".join(PARTS), metavar="A,B", help="the parts to run")
    options = parser.parse_args()
    chosen = set(options.only.split(","))
    if not chosen <= set(PARTS):
        parser.error(f"--only takes {', '.join(PARTS)}")
    if not sys.platform.startswith("linux"):
        raise Failure("this benchmark reads /proc, so it needs Linux")
    raise_file_limit((HELD if "hold" in chosen else 4 * WATCHERS) + 200)

    peer, title = "", "Consul"
    if chosen != {"hold"}:
        peer = find_tool("consul", options.tools)
        version = subprocess.check_output([peer, "version"], env=environment(), text=True)
        title = version.splitlines()[0]
    them, us = partial(consul, peer), partial(watchpost, find_server(options.server, release=True))
    parts = {
        "fanout": fanout(them, us),
        "register": register(them, us),
        "routes": routes(them, us),
        "hold": itertools.chain(hold(us, "all identical", 1), hold(us, "all different", HELD)),
    }
    print(f"| figure | {title} | Watchpost | ratio | target |\n|---|--:|--:|--:|---|", flush=True)
    missed = False
    for row in itertools.chain.from_iterable(parts[name] for name in PARTS if name in chosen):
        print(row, flush=True)
        missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    run_main(main)
