#!/usr/bin/env python3
"""Times the requests of the page at /ui on a large catalog.

There are 10 instances on a node and 100 of a service. One service in five is a sidecar with three
upstreams, and one check in a thousand fails. Each figure is the median of 21 requests.
"""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (
    Failure,
    Json,
    Server,
    fetch,
    find_server,
    option_parser,
    run_main,
    watchpost,
)
from large_catalog import connect, receive
from ui_shop import registration, sidecar

ADMIN, LIMITED = "admin-secret", "limited-secret"
EVERYTHING = {"NodePrefix": {"": "read"}, "ServicePrefix": {"": "read"}}
TOKENS = [
    {"Name": "admin", "Secret": ADMIN, "Rules": EVERYTHING | {"Operator": "write"}},
    {
        "Name": "limited",
        "Secret": LIMITED,
        "Rules": EVERYTHING | {"Node": {"node-00003": "deny"}, "Operator": "read"},
    },
]
ROUTES = [
    "summary",
    "service-list",
    "service-list?from=service-0005",
    "service-list?search=-0007",
    "service-list?status=critical",
    "service?name=service-0001",
    "calls?name=service-0001",
    "chain?name=service-0001",
    "node-list",
    "node-list?search=-00007",
    "node-list?status=critical",
    "node?name=node-00001",
    "check-list",
    "store",
]


def instance(number: int, services: int) -> Json:
    def name(service: int) -> str:
        return f"service-{service % services:04}"

    status = "passing" if number % 997 else "critical"
    body = registration(f"node-{number // 10:05}", name(number), f"i-{number}", status)
    body["Service"]["Tags"] = [f"v{number % services % 7}", "http"]
    if number % services % 5 == 0:
        upstreams = [name(number + step) for step in (2, 6, 11)]
        body["Service"] |= sidecar(name(number + 1), upstreams)
    return body


def measure(server: Server, route: str, secret: str) -> tuple[float, int]:
    """Milliseconds and bytes."""
    times = []
    with closing(connect(server)) as connection:
        for _ in range(21):
            start, path = time.perf_counter(), f"/v1/internal/ui/{route}"
            connection.request("GET", path, headers={"X-Consul-Token": secret})
            _, body = receive(connection)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3, len(body)


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    parser.add_argument("--instances", type=int, default=100_000, metavar="N")
    options = parser.parse_args()
    if options.instances < 2000:
        raise Failure("--instances must be at least 2000")
    program = find_server(options.server, release=True)
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        for number in range(options.instances):
            print(json.dumps(instance(number, options.instances // 100)), file=file)
        file.flush()
        with watchpost(program, "--load", file.name) as server:
            fetch(server.port, "/v1/tokens", TOKENS)
            print("| Request | ms | ms, with a node denied | kB |\n|---|---|---|---|")
            for route in ROUTES:
                whole, size = measure(server, route, ADMIN)
                limited, _ = measure(server, route, LIMITED)
                print(f"| `{route}` | {whole:.1f} | {limited:.1f} | {size / 1e3:.1f} |")
    return 0


if __name__ == "__main__":
    run_main(main)
