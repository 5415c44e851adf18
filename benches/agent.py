#!/usr/bin/env python3
"""Measures checks and DNS beside a real Consul server, and prints a Markdown table. Linux only.

  checks  server CPU for 5,000 HTTP checks of `localhost`, each run every 10 s
  dns     answers a second for a service of 100 instances, over UDP

Each part starts its own servers, one at a time, each with a data folder. A ratio above 1 is in
Watchpost's favour. A wrong answer or a missed target fails the run.
"""

from __future__ import annotations

import json
import multiprocessing
import re
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (
    HOST,
    Failure,
    Server,
    consul,
    fetch,
    find_server,
    find_tool,
    free_ports,
    option_parser,
    run_main,
    wait_for,
    watchpost,
)

INTERVAL_S, MEASURED_S = 10, 20
INSTANCES, IN_FLIGHT, ASKING_S = 100, 32, 3
# A type's number, and the size that EDNS offers, or 0 for none.
QUESTIONS = {"A": (1, 0), "A with EDNS": (1, 1232), "SRV with EDNS": (33, 1232)}
LEAST_RATIOS = {"checks": 3, "dns": 10}


def answer_probes(listener: socket.socket, count: Synchronized[int]) -> None:
    while True:
        connection, _ = listener.accept()
        with connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        count.value += 1


@contextmanager
def application() -> Iterator[tuple[int, Synchronized[int]]]:
    """Its port, and how many probes it has answered."""
    count = multiprocessing.Value("q", 0)
    with socket.create_server((HOST, 0), backlog=4096) as listener:
        process = multiprocessing.Process(target=answer_probes, args=(listener, count))
        process.start()
        try:
            yield listener.getsockname()[1], count
        finally:
            process.kill()
            process.join()


def check_cost(server: Server, checks: int) -> float:
    """Milliseconds of CPU a second, once all pass and the catalog has that."""
    with application() as (port, count):
        check = {"HTTP": f"http://localhost:{port}/", "Interval": f"{INTERVAL_S}s"}
        for number in range(checks // 10):
            definition = {"Name": f"service-{number}", "Checks": [check] * 10}
            fetch(server.port, "/v1/agent/service/register", definition)

        def failing() -> int:
            time.sleep(1)
            return len(json.loads(fetch(server.port, "/v1/health/state/critical")))

        wait_for("failing checks", failing, 0, 300)
        time.sleep(INTERVAL_S)
        cpu, probes = server.cpu_seconds(), count.value
        time.sleep(MEASURED_S)
        cpu, probes = server.cpu_seconds() - cpu, count.value - probes
        if abs(probes / (checks * MEASURED_S / INTERVAL_S) - 1) > 0.05 or failing():
            raise Failure(f"{probes} probes ran in {MEASURED_S} s, or some failed")
    return cpu * 1000 / MEASURED_S


def question(kind: int, size: int) -> bytes:
    head = struct.pack("!6H", 1, 0, 1, 0, 0, 1 if size else 0)
    edns = struct.pack("!BHHIH", 0, 41, size, 0, 0) if size else b""
    return head + b"\3web\7service\6consul\0" + struct.pack("!2H", kind, 1) + edns


def answer_rate(port: int, request: bytes) -> tuple[float, int]:
    """Answers a second, and the records in the last."""
    with closing(socket.socket(type=socket.SOCK_DGRAM)) as client:
        client.connect((HOST, port))
        client.settimeout(5)
        for _ in range(IN_FLIGHT):
            client.send(request)
        start, count = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < ASKING_S:
            (records,) = struct.unpack_from("!H", client.recv(4096), 6)
            if records < 3:
                raise Failure(f"an answer has {records} records")
            client.send(request)
            count += 1
        for _ in range(IN_FLIGHT):
            client.recv(4096)
    return count / elapsed, records


def dns_rates(server: Server, port: int) -> list[tuple[float, int]]:
    for number in range(INSTANCES):
        service = {"Service": "web", "Port": 80, "Tags": ["v1", "blue"]}
        check = {"Name": "up", "Status": "passing", "ServiceID": "web"}
        node = {"Node": f"node-{number}", "Address": f"10.0.0.{number}"}
        server.register({**node, "Service": service, "Check": check})
    return [answer_rate(port, question(*asked)) for asked in QUESTIONS.values()]


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument(
        "--only", choices=LEAST_RATIOS, help="the part to run (default both)"
    )
    parser.add_argument("--checks", type=int, default=5000, metavar="N")
    options = parser.parse_args()
    theirs = partial(consul, find_tool("consul", options.tools))
    ours = partial(
        watchpost, find_server(options.server, release=True), "--data-dir", "data"
    )
    verdicts = []

    def row(part: str, figure: str, cells: tuple[str, str], ratio: float) -> None:
        verdicts.append(ratio >= LEAST_RATIOS[part])
        verdict = f"{LEAST_RATIOS[part]}x: {'met' if verdicts[-1] else 'MISSED'}"
        print(
            f"| {figure} | {cells[0]} | {cells[1]} | {ratio:.1f}x | {verdict} |",
            flush=True,
        )

    print("| Figure | Consul | Watchpost | Ratio | Target |\n|---|--:|--:|--:|---|")
    if options.only != "dns":
        with ours() as server:
            own = check_cost(server, options.checks)
        with theirs() as server:
            other = check_cost(server, options.checks)
        cells = f"{other:.0f} ms", f"{own:.0f} ms"
        row("checks", f"CPU a second, {options.checks:,} checks", cells, other / own)
    if options.only != "checks":
        with ours("--dns", f"{HOST}:0") as server:
            (port,) = re.findall(r"serving DNS on \S+:(\d+)", server.process.output())
            rates = dns_rates(server, int(port))
        (free,) = free_ports(1)
        with theirs(dns=free) as server:
            for name, mine, its in zip(
                QUESTIONS, rates, dns_rates(server, free), strict=True
            ):
                cells = f"{its[0]:,.0f} of {its[1]}", f"{mine[0]:,.0f} of {mine[1]}"
                row("dns", f"Answers a second, {name}", cells, mine[0] / its[0])
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    run_main(main)
