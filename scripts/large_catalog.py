"""Measures a server that holds a snapshot from benches/scale.rs. It needs Linux."""

from __future__ import annotations

import json
import re
import selectors
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from harness import HOST, Failure, Json, Server, watchpost, watchpost_cluster

LONG_PATIENCE_S = 600
LEAST_WRITES, LEAST_CPU_S, MOST_WRITES = 3, 0.5, 25
BIG_SERVICE = 10_000

SERVICES = "/v1/catalog/services?"
IN_ZONE = "/v1/catalog/services?node-meta=zone:zone-0&"
ALL_CHECKS = "/v1/health/state/any?"
FILTERED = [
    f"{SERVICES}filter={quote(f'ServiceMeta.team != team{n}')}&" for n in range(20)
]


class Figure(NamedTuple):
    figure: str
    unit: str
    value: float


def connect(server: Server) -> HTTPConnection:
    return HTTPConnection(HOST, server.port, timeout=LONG_PATIENCE_S)


def receive(connection: HTTPConnection) -> tuple[int, bytes]:
    """The index and the body of an answer, which must have status 200."""
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise Failure(f"the server answered {response.status}: {body!r:.200}")
    return int(response.getheader("X-Consul-Index", "0")), body


def put(connection: HTTPConnection, path: str, body: Json) -> None:
    connection.request(
        "PUT", path, body if isinstance(body, bytes) else json.dumps(body)
    )
    receive(connection)


def instance(node: int, service: str, name: str, output: str = "") -> Json:
    """Like those that the snapshot has of service number 0."""
    return {
        "Node": f"node-{node:05}",
        "SkipNodeUpdate": True,
        "Address": "10.0.0.1",
        "Service": {
            "ID": name,
            "Service": service,
            "Tags": ["v0", "http"],
            "Meta": {"version": "1.0", "team": "team-0"},
        },
        "Check": {
            "CheckID": name,
            "ServiceID": name,
            "Status": "passing",
            "Output": output,
        },
    }


def cost_of_a_write(
    server: Server, paths: list[str], write: Callable[[str], Json]
) -> float:
    """Milliseconds of CPU for one write, the answers that it causes, and blocking again.

    `write` makes a registration that holds the given mark. Every answer must show that.
    """
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        writer = stack.enter_context(closing(connect(server)))
        for path in paths:
            watcher = stack.enter_context(closing(connect(server)))
            watcher.request("GET", path)
            index, _ = receive(watcher)
            watcher.request("GET", f"{path}index={index}&wait=10m")
            selector.register(watcher.sock, selectors.EVENT_READ, (watcher, path))
        server.wait_until_idle(LONG_PATIENCE_S)
        before, writes = server.cpu_seconds(), 0
        while writes < LEAST_WRITES or (
            writes < MOST_WRITES and server.cpu_seconds() - before < LEAST_CPU_S
        ):
            writes += 1
            mark = f"mark-{time.monotonic_ns()}"
            put(writer, "/v1/catalog/register", write(mark))
            server.wait_until_idle(LONG_PATIENCE_S)
            answered = [key.data for key, _ in selector.select(0)]
            if len(answered) != sum(not path.startswith(SERVICES) for path in paths):
                raise Failure(f"of {paths}, {len(answered)} were answered")
            for watcher, path in answered:
                index, body = receive(watcher)
                if mark.encode() not in body:
                    raise Failure(f"the answer to {path} lacks the write")
                watcher.request("GET", f"{path}index={index}&wait=10m")
            server.wait_until_idle(LONG_PATIENCE_S)
        return (server.cpu_seconds() - before) / writes * 1e3


def blocked_costs(program: str, snapshot: Path) -> Iterator[Figure]:
    with watchpost(program) as server, closing(connect(server)) as writer:
        put(writer, "/v1/snapshot", snapshot.read_bytes())
        writer.request("GET", SERVICES)
        service = min(
            name for name in json.loads(receive(writer)[1]) if re.search(r"\d", name)
        )
        for figure, paths in (
            ("a registration, with no query blocked", []),
            ("with catalog/services blocked", [SERVICES]),
            ("and the same with node-meta", [SERVICES, IN_ZONE]),
            ("and health/state/any", [SERVICES, IN_ZONE, ALL_CHECKS]),
            ("with 20 filtered catalog/services", FILTERED),
        ):
            cost = cost_of_a_write(
                server, paths, lambda mark: instance(0, service, mark)
            )
            yield Figure(figure, "ms", cost)

        writer.close()
        for node in range(BIG_SERVICE):
            put(writer, "/v1/catalog/register", instance(node, "big", "big"))
        paths = ["/v1/health/service/big?"]
        cost = cost_of_a_write(
            server, paths, lambda mark: instance(0, "big", "big", mark)
        )
        yield Figure(f"a flip in a watched service of {BIG_SERVICE:,}", "ms", cost)


def restore_stall(program: str, snapshot: Path) -> Iterator[Figure]:
    def restore(server: Server) -> float:
        with closing(connect(server)) as connection:
            start = time.monotonic()
            put(connection, "/v1/snapshot", snapshot.read_bytes())
            return time.monotonic() - start

    def longest_write(server: Server) -> float:
        with closing(connect(server)) as writer:
            longest, end = 0.0, None
            for number in count():
                start = time.monotonic()
                put(
                    writer,
                    "/v1/catalog/register",
                    instance(0, "probe", "probe", str(number)),
                )
                longest = max(longest, time.monotonic() - start)
                # The old contents are freed, and the log compacted, after the answer.
                end = end or (start + 3 if restored.done() else None)
                if end and start > end:
                    break
                time.sleep(0.01)
            return longest

    with (
        watchpost_cluster(program) as (leader, follower, _),
        ThreadPoolExecutor() as pool,
    ):
        # So that the one that is measured replaces a full catalog.
        restore(leader)
        restored = pool.submit(restore, leader)
        at_leader, at_follower = pool.map(longest_write, [leader, follower])
        yield Figure("a cluster's restore", "s", restored.result())
        yield Figure("the longest write meanwhile, at the leader", "s", at_leader)
        yield Figure("the longest write meanwhile, at a follower", "s", at_follower)
