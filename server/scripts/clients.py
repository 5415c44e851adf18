#!/usr/bin/env python3
"""Shows that Consul's clients read the catalog, follow its changes and register with an agent.

Each gets a server of its own. The configs are those of docs/clients.md, with free ports.
"""

from __future__ import annotations

import json
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from agent_clients import AGENT, consul_services, dig, nomad, npm_consul, py_consul
from consul_cli import ConsulCli, config_commands, intention_commands
from harness import (
    FAULTS, HOST, NODE, PATIENCE_S, ROOT, Failure, Json, Process, Server, Steps, environment, fetch,
    find_server, find_tool, free_ports, option_parser, run_main, running, wait_for, watchpost,
)  # fmt: skip

MANUAL = ROOT / "docs" / "clients.md"
TAGS = ["metrics", "traefik.enable=true", "traefik.http.routers.web.rule=Path(`/web`)"]

# The ports of the instances of `web`, by the names of their nodes.
Backends = dict[str, int]


def documented(file: str, ports: dict[int, int]) -> dict[str, str]:
    """The manual's YAML block that starts with `# FILE`, with every port replaced."""
    pattern = rf"```yaml\n(# {re.escape(file)}\n.*?)```"
    block = re.search(pattern, MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    if block is None:
        raise Failure(f"{MANUAL} has no YAML block that starts with `# {file}`")
    address = re.compile(rf"{re.escape(HOST)}:(\d+)")
    if set(map(int, address.findall(block[1]))) != set(ports):
        raise Failure(f"{file} in {MANUAL} must use just the ports {sorted(ports)} of {HOST}")
    return {file: address.sub(lambda match: f"{HOST}:{ports[int(match[1])]}", block[1])}


@contextmanager
def backend(name: str) -> Iterator[int]:
    """An instance of `web`, which answers with its name, or at /metrics with a metric."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            text = f'web_info{{name="{name}"}} 1\n' if self.path == "/metrics" else name
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()


def instance(node: str, backends: Backends, status: str = "passing", service: str = "web") -> Json:
    name = f"{service}-{node}"
    return {
        "Node": node,
        "Address": HOST,
        "Service": {"ID": name, "Service": service, "Port": backends[node], "Tags": TAGS},
        "Check": {"CheckID": service, "Name": "alive", "ServiceID": name, "Status": status},
    }


def deregister(server: Server, node: str) -> None:
    fetch(server.port, "/v1/catalog/deregister", {"Node": node})


def blocked(server: Server) -> int:
    return server.gauges("blocked_queries")[0]


def consul_commands(program: str, server: Server, backends: Backends) -> Steps:
    consul = ConsulCli(program, server)

    def nodes(*flags: str) -> list[str]:
        return [row.split()[0] for row in consul("catalog nodes", *flags)[1:]]

    services = partial(consul, "catalog services")
    yield "catalog datacenters", partial(consul, "catalog datacenters"), ["dc1"]
    yield "catalog nodes", nodes, ["a", NODE]
    yield "catalog services", services, ["consul", "web"]

    server.register(instance("b", backends, service="db"))
    yield "catalog nodes shows a new node", nodes, ["a", "b", NODE]
    yield "catalog nodes -service", partial(nodes, "-service=db"), ["b"]
    yield "catalog nodes -filter", partial(nodes, '-filter=Node == "a"'), ["a"]
    yield "catalog services shows a new service", services, ["consul", "db", "web"]
    yield "catalog services -node", partial(services, "-node=b"), ["db"]

    def api() -> list[Json]:
        rows = json.loads(fetch(server.port, "/v1/catalog/service/api"))
        return [(x["Node"], x["ServiceID"], x["ServicePort"], x["ServiceTags"]) for x in rows]

    consul("services register", "-name=api", "-id=api-1", f"-port={backends['b']}", "-tag=v1")
    yield "services register", api, [(NODE, "api-1", backends["b"], ["v1"])]
    consul("services deregister", "-id=api-1")
    yield "services deregister", api, []


def consul_watches(program: str, server: Server, backends: Backends) -> Steps:
    # For each type: its flags, and the names in what the handler is given.
    types: dict[str, tuple[list[str], Callable[[Json], Json]]] = {
        "service": (
            ["-service=web", "-passingonly=true"],
            lambda rows: [row["Node"]["Node"] for row in rows],
        ),
        "services": ([], list),
        "nodes": ([], lambda rows: [row["Node"] for row in rows]),
        "checks": (["-service=web"], lambda rows: [f"{x['Node']} {x['Status']}" for x in rows]),
    }
    watches: dict[str, Process] = {}

    def latest(kind: str) -> list[str] | None:
        whole_lines = watches[kind].output().split("\n")[:-1]
        results = [line for line in whole_lines if line.startswith(("[", "{"))]
        return sorted(types[kind][1](json.loads(results[-1]))) if results else None

    def sees(what: str, **wanted: list[str]) -> Steps:
        for kind, names in wanted.items():
            yield f"-type={kind} sees {what}", partial(latest, kind), names

    with ExitStack() as stack:
        for kind, (flags, _) in types.items():
            command = [program, "watch", f"-http-addr={server.address}", f"-type={kind}", *flags]
            watches[kind] = stack.enter_context(running([*command, "cat"]))
        yield from sees(
            "the initial state",
            service=["a"], services=["consul", "web"], nodes=["a", NODE], checks=["a passing"],
        )  # fmt: skip
        yield "every watch blocks", partial(blocked, server), len(types)

        server.register(instance("b", backends))
        server.register(instance("b", backends, service="db"))
        yield from sees(
            "a registration",
            service=["a", "b"], services=["consul", "db", "web"], nodes=["a", "b", NODE],
            checks=["a passing", "b passing"],
        )  # fmt: skip
        server.register(instance("a", backends, "critical"))
        yield from sees("a check fail", service=["b"], checks=["a critical", "b passing"])
        deregister(server, "b")
        yield from sees(
            "a node leave",
            service=[], services=["consul", "web"], nodes=["a", NODE], checks=["a critical"],
        )  # fmt: skip
    held = partial(server.gauges, "blocked_queries", "armed_sets")
    # Those that remain are the server's own, such as those of its peerings and its agent.
    yield "stopped watches are freed", held, [0, 5]


def prometheus(program: str, server: Server, backends: Backends) -> Steps:
    (port,) = free_ports(1)

    def ask(path: str) -> Json:
        return json.loads(fetch(port, f"/api/v1/{path}"))["data"]

    def targets() -> dict[str, str]:
        found = [x for x in ask("targets")["activeTargets"] if x["scrapePool"] == "catalog"]
        return {target["labels"]["node"]: target["health"] for target in found}

    def label(name: str, query: str) -> list[str]:
        series = ask(f"query?{urlencode({'query': query})}")["result"]
        return sorted(one["metric"][name] for one in series)

    command = [program, "--config.file=prometheus.yml", f"--web.listen-address={HOST}:{port}"]
    with running(command, documented("prometheus.yml", {8500: server.port})) as process:
        process.wait_until_ready(lambda: fetch(port, "/-/ready"))
        yield "scrapes the initial instance", targets, {"a": "up"}
        yield "blocks on the list and on the service", partial(blocked, server), 2
        server.register(instance("b", backends))
        yield "scrapes a new instance", targets, {"a": "up", "b": "up"}
        yield "has the metrics of both", partial(label, "name", "web_info"), ["a", "b"]
        deregister(server, "a")
        yield "drops an instance that left", targets, {"b": "up"}
        own = partial(label, "job", "watchpost_last_index > 0")
        yield "reads the server's own metrics", own, ["watchpost"]


def traefik(program: str, server: Server, backends: Backends) -> Steps:
    (port,) = free_ports(1)

    def answering() -> set[str]:
        return {fetch(port, "/web") for _ in range(10)}

    config = documented("traefik.yml", {8500: server.port, 8080: port})
    with running([program, "--configFile=traefik.yml"], config) as process:
        process.wait_until_ready(lambda: fetch(port, "/ping"))
        yield "routes to the initial instance", answering, {"a"}
        yield "blocks on the services and on the checks", partial(blocked, server), 2
        server.register(instance("b", backends))
        yield "routes to a new instance too", answering, {"a", "b"}
        server.register(instance("a", backends, "critical"))
        yield "avoids an instance whose check fails", answering, {"b"}


def grpcurl(program: str, server: Server, _: Backends) -> Steps:
    (address,) = re.findall(r"serving gRPC on http://(\S+)", server.process.output())
    discovery = "hashicorp.consul.serverdiscovery.ServerDiscoveryService"

    def ask(what: str) -> str:
        words = [program, "-plaintext", address, what]
        return subprocess.check_output(words, env=environment(), text=True, timeout=PATIENCE_S)

    yield "lists the service", lambda: discovery in ask("list").split(), True
    yield "health", lambda: json.loads(ask("grpc.health.v1.Health/Check")), {"status": "SERVING"}
    command = [program, "-plaintext", "-d", '{"wan": true}', address, f"{discovery}/WatchServers"]
    with running(command) as watch:

        def addresses() -> list[str]:
            return re.findall(r'"address": "(.*)"', watch.output())

        yield "WatchServers lists the server", addresses, [HOST]
        node = json.loads(fetch(server.port, f"/v1/catalog/node/{NODE}"))["Node"]
        tagged = {"TaggedAddresses": {"wan": "192.0.2.7"}}
        server.register({"ID": node["ID"], "Node": NODE, "Address": HOST, **tagged})
        yield "WatchServers sees a wan address", addresses, [HOST, "192.0.2.7"]


# For each scenario, the program that it runs.
SCENARIOS = {
    "consul": ("consul", consul_commands),
    "consul watch": ("consul", consul_watches),
    "consul config": ("consul", config_commands),
    "consul intention": ("consul", intention_commands),
    "prometheus": ("prometheus", prometheus),
    "traefik": ("traefik", traefik),
    "grpcurl": ("grpcurl", grpcurl),
    "consul services": ("consul", consul_services),
    "py-consul": ("python3", py_consul),
    "npm consul": ("node", npm_consul),
    "nomad": ("nomad", nomad),
    "dig": ("dig", dig),
}
# These talk to a host's agent, and not to the server.
ON_A_HOST = (consul_services, py_consul, npm_consul, nomad)


def main() -> int:
    parser = option_parser(__doc__)
    names = sorted({tool for tool, _ in SCENARIOS.values()})
    parser.add_argument("--only", choices=names, help="the client to run (default all)")
    options = parser.parse_args()
    tools = {name: find_tool(name, options.tools) for name in names if options.only in (None, name)}
    program = find_server(options.server)
    passed = failed = 0
    for title, (tool, scenario) in SCENARIOS.items():
        if tool not in tools:
            continue
        # Steps build on each other, so a scenario ends at its first failure.
        try:
            with ExitStack() as stack:
                backends = {node: stack.enter_context(backend(node)) for node in "ab"}
                flags = {"grpcurl": ["--grpc", f"{HOST}:0"], "dig": ["--dns", f"{HOST}:0"]}.get(tool, [])
                server = stack.enter_context(watchpost(program, *flags))
                server.register(instance("a", backends))
                if scenario in ON_A_HOST:
                    agent = watchpost(program, "--servers", server.address, node=AGENT, role="agent")
                    server = stack.enter_context(agent)
                if scenario is dig:
                    scenario = partial(dig, tools=options.tools)
                steps = stack.enter_context(closing(scenario(tools[tool], server, backends)))
                for what, look, want in steps:
                    wait_for(what, look, want)
                    print(f"ok   {title}: {what}", flush=True)
                    passed += 1
        except FAULTS as error:
            print(f"FAIL {title}: {error}", flush=True)
            failed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    run_main(main)
