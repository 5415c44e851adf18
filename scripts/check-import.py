#!/usr/bin/env python3
"""Imports from a real Consul, and compares every health answer, chain and decision with Consul's.

It then follows that Consul under random writes, with the import killed and started again on the
way, and last tries the tokens with which Consul would hide records. All runs on loopback.
"""

from __future__ import annotations

import json
import random
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

import harness
from harness import Failure, Json, Process, Server, fetch

SERVICES = ["web", "api", "db", "cache", "auth", "mail"]
STATUSES = ["passing", "passing", "passing", "warning", "critical"]
ROOT_SECRET = "check-import-root"
READ_ALL = """acl = "read"
node_prefix "" { policy = "read" }
service_prefix "" { policy = "read" intentions = "read" }
"""
# Each catalog has its own. A check's copy of its instance's tags can be out of date in Consul.
OWN_KEYS = {"CreateIndex", "ModifyIndex", "ServiceTags"}
# Only one of the two spells these out.
DEFAULTS = {"DestinationType": "service", "Namespace": "default"}

SUBSETS = {name: {"Filter": f"Service.Meta.version == {name}"} for name in ("v1", "v2")}
ENTRIES: list[Json] = [
    {"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http", "limit": 7}},
    {"Kind": "service-defaults", "Name": "db", "Protocol": "tcp"},
    # In Consul 1.7.3 this one speaks TCP, despite the defaults above.
    {"Kind": "service-defaults", "Name": "mail", "MeshGateway": {"Mode": "local"}},
    {"Kind": "service-resolver", "Name": "web", "Subsets": SUBSETS, "ConnectTimeout": "3s"},
    {"Kind": "service-resolver", "Name": "api", "Subsets": SUBSETS, "DefaultSubset": "v1",
     "Failover": {"*": {"Service": "web", "ServiceSubset": "v2"}}},
    # Now neither resolver can be written before the other.
    {"Kind": "service-resolver", "Name": "web", "Subsets": SUBSETS, "ConnectTimeout": "3s",
     "Failover": {"v1": {"Service": "api", "ServiceSubset": "v2"}}},
    {"Kind": "service-resolver", "Name": "auth",
     "Redirect": {"Service": "web", "ServiceSubset": "v2"}},
    {"Kind": "service-resolver", "Name": "mail", "Failover": {"*": {"Datacenters": ["dc2"]}}},
    {"Kind": "service-splitter", "Name": "web",
     "Splits": [{"Weight": 66.67, "ServiceSubset": "v1"}, {"Weight": 33.33, "Service": "api"}]},
    {"Kind": "service-router", "Name": "cache", "Routes": [
        {"Match": {"HTTP": {"PathPrefix": "/web", "Methods": ["GET"]}},
         "Destination": {"Service": "web", "RequestTimeout": "2s", "NumRetries": 2}}]},
]  # fmt: skip


def get(server: Server, path: str) -> Json:
    return json.loads(fetch(server.port, f"/v1/{path}"))


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Failure(problem)


@dataclass
class Writer:
    """Makes random writes to Consul."""

    consul: Server
    chance: random.Random
    nodes: int

    def register(self, number: int) -> None:
        pick = self.chance.choice
        name, tags = (
            pick(SERVICES),
            self.chance.sample(["a", "b", "c"], pick([0, 1, 2])),
        )
        service: Json = {
            "Service": name, "Tags": tags, "Port": self.chance.randrange(1, 65536),
            "Meta": {"version": pick(["v1", "v2"])}, "Weights": {"Passing": 3, "Warning": 1},
        }  # fmt: skip
        if self.chance.random() < 0.3:
            upstreams = [{"DestinationName": pick(SERVICES), "LocalBindPort": 9191}]
            proxy = {
                "DestinationServiceName": name,
                "Upstreams": upstreams,
                "Config": {"n": 1},
            }
            service |= {
                "Service": f"{name}-proxy",
                "Kind": "connect-proxy",
                "Proxy": proxy,
            }
        else:
            service["Connect"] = {"Native": self.chance.random() < 0.2}
        service["ID"] = f"{service['Service']}-{pick([1, 2])}"
        probe = {
            "HTTP": "http://localhost:1/",
            "Interval": "10s",
            "Header": {"Key": ["s3cret"]},
        }
        checks: list[Json] = [
            {"CheckID": f"{service['ID']}:{n}", "Name": "alive", "ServiceID": service["ID"],
             "Status": pick(STATUSES), "Output": f"é {self.chance.random()}", "Definition": probe}
            for n in range(pick([0, 1, 2]))
        ]  # fmt: skip
        checks.append(
            {"CheckID": "serfHealth", "Name": "Serf", "Status": pick(STATUSES)}
        )
        self.consul.register({
            "Node": f"Node-{number}", "ID": str(uuid.UUID(int=number + 1)) if number % 2 else "",
            "Address": f"10.0.{number // 256}.{number % 256}", "NodeMeta": {"rack": pick("12")},
            "TaggedAddresses": {"wan": "192.0.2.1"}, "Service": service, "Checks": checks,
        })  # fmt: skip

    def intend(self) -> None:
        source, destination = (self.chance.choice([*SERVICES, "*"]) for _ in range(2))
        for old in get(self.consul, "connect/intentions"):
            if (old["SourceName"], old["DestinationName"]) == (source, destination):
                fetch(
                    self.consul.port,
                    f"/v1/connect/intentions/{old['ID']}",
                    method="DELETE",
                )
                return
        body = {
            "SourceName": source,
            "DestinationName": destination,
            "SourceType": "consul",
        }
        body["Action"] = self.chance.choice(["allow", "deny", "deny"])
        fetch(self.consul.port, "/v1/connect/intentions", body, method="POST")

    def deregister(self, number: int) -> None:
        node = f"Node-{number}"
        choices = [
            {"CheckID": it["CheckID"]} for it in get(self.consul, f"health/node/{node}")
        ]
        found = get(self.consul, f"catalog/node/{node}") or {"Services": []}
        choices += [{"ServiceID": it} for it in found["Services"]]
        body = {"Node": node, **self.chance.choice([*choices, {}])}
        fetch(self.consul.port, "/v1/catalog/deregister", body)

    def configure(self) -> None:
        entry = self.chance.choice(ENTRIES[3:])
        # Consul refuses those that would break a chain.
        with suppress(HTTPException):
            if entry["Kind"] == "service-resolver" or self.chance.random() < 0.5:
                fetch(self.consul.port, "/v1/config", entry)
            else:
                path = f"/v1/config/{entry['Kind']}/{entry['Name']}"
                fetch(self.consul.port, path, method="DELETE")

    def write(self) -> None:
        number, roll = self.chance.randrange(self.nodes), self.chance.random()
        if roll < 0.5:
            self.register(number)
        elif roll < 0.8:
            self.deregister(number)
        elif roll < 0.9:
            self.intend()
        else:
            self.configure()


def plain(value: Json) -> Json:
    """Without what is empty, which releases spell in different ways."""
    if isinstance(value, list):
        return [plain(it) for it in value]
    if isinstance(value, dict):
        pairs = ((key, plain(it)) for key, it in value.items() if key not in OWN_KEYS)
        return {
            key: it for key, it in pairs if it and it not in ("0s", DEFAULTS.get(key))
        }
    return value


def rows(server: Server, path: str) -> list[Json]:
    found = plain(get(server, path))
    for row in found:
        row.get("Checks", []).sort(key=lambda it: it["CheckID"])
    own = ("consul-1", harness.NODE)
    found = [row for row in found if row["Node"] not in own]
    return sorted(found, key=lambda row: json.dumps(row, sort_keys=True))


def chain(server: Server, service: str) -> Json:
    """Its names for targets are the release's own, so the path is spelled out in their place."""
    whole = get(server, f"discovery-chain/{service}")["Chain"]

    def target(name: str) -> Json:
        kept = (
            "Service",
            "ServiceSubset",
            "Datacenter",
            "MeshGateway",
            "Subset",
            "External",
        )
        found = whole["Targets"][name]
        # No gateway is used within a datacenter, and only Watchpost gives the mode there too.
        if found["Datacenter"] == "dc1":
            found.pop("MeshGateway", None)
        sni = re.sub(r"[0-9a-f-]{36}\.consul$", "", found["SNI"])
        return {"SNI": sni, **{key: found.get(key) for key in kept}}

    def node(name: str) -> Json:
        found = whole["Nodes"][name]
        if resolver := found.get("Resolver"):
            failover = (resolver.get("Failover") or {}).get("Targets", [])
            targets = [target(it) for it in [resolver["Target"], *failover]]
            return {"Timeout": resolver["ConnectTimeout"], "Targets": targets}
        return [
            {"Weight": it.get("Weight"), "Next": node(it["NextNode"]),
             "Route": it["Definition"] if "Routes" in found else None}
            for it in found.get("Routes") or found["Splits"]
        ]  # fmt: skip

    return plain({"Protocol": whole["Protocol"], "Path": node(whole["StartNode"])})


def answers(server: Server, nodes: int) -> dict[str, Json]:
    paths = [
        "catalog/nodes",
        *(f"health/state/{it}" for it in ["any", *sorted(set(STATUSES))]),
    ]
    paths += [f"health/node/Node-{number}" for number in range(nodes)]
    for name in SERVICES:
        paths += [
            f"health/service/{name}{it}" for it in ("", "?passing", "?tag=a", "-proxy")
        ]
        paths += [f"health/connect/{name}", f"health/checks/{name}"]
    found: dict[str, Json] = {path: rows(server, path) for path in paths}
    for name in [*SERVICES, "other"]:
        found[f"the chain of {name}"] = chain(server, name)
        for source in [*SERVICES, "other"]:
            path = f"connect/intentions/check?source={source}&destination={name}"
            found[path] = get(server, path)
    return found


def difference(theirs: dict[str, Json], ours: dict[str, Json]) -> str:
    for path, want in theirs.items():
        if want != (seen := ours[path]):
            if isinstance(want, list):
                want, seen = (
                    [r for r in want if r not in seen],
                    [r for r in seen if r not in want],
                )
            return f"{path}: Consul has {want!r:.1500}, and Watchpost {seen!r:.1500}"
    return ""


@dataclass
class Importer:
    command: list[str]

    def run(self, *flags: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*self.command, *flags],
            env=harness.environment(), capture_output=True, text=True, check=False,
        )  # fmt: skip
        require(
            "s3cret" not in done.stdout + done.stderr,
            "the import printed a check's header",
        )
        return done

    def succeed(self, *flags: str) -> str:
        done = self.run(*flags)
        require(done.returncode == 0, f"the import failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    @contextmanager
    def following(self) -> Iterator[Process]:
        with harness.running([*self.command, "--follow"]) as process:
            process.wait_until_ready(lambda: "following Consul" in process.output())
            yield process


@contextmanager
def importer(program: str, consul: Server) -> Iterator[tuple[Importer, Server]]:
    with harness.watchpost(program) as server, tempfile.TemporaryDirectory() as folder:
        flags = ["--from", consul.address, "--http", server.address]
        yield (
            Importer([program, "import", *flags, "--state", f"{folder}/state.json"]),
            server,
        )


def check_copy(program: str, writer: Writer, writes: int) -> None:
    consul, nodes = writer.consul, writer.nodes
    for entry in ENTRIES:
        fetch(consul.port, "/v1/config", entry)
    for number in [*range(nodes)] * 4:
        writer.register(number)
    for _ in range(20):
        writer.intend()

    with importer(program, consul) as (copy, server):
        untouched = server.gauges("last_index")
        require(
            "would create" in copy.succeed("--dry-run"), "the dry run listed nothing"
        )
        require(server.gauges("last_index") == untouched, "the dry run wrote something")
        print(copy.succeed(), end="")
        theirs = answers(consul, nodes)
        require(not (problem := difference(theirs, answers(server, nodes))), problem)
        require(
            not get(server, "catalog/node/consul-1"), "Consul's own server was brought"
        )
        print(f"ok: {len(theirs)} answers equal Consul's")
        imported = server.gauges("last_index")
        copy.succeed()
        require(
            server.gauges("last_index") == imported, "a second import wrote something"
        )
        print("ok: a dry run and a second import write nothing")

        with ExitStack() as stack:
            for is_last in (False, False, True):
                process = stack.enter_context(copy.following())
                for _ in range(writes // 3):
                    writer.write()
                if not is_last:
                    process.kill()
                    for _ in range(20):
                        writer.write()
            start, theirs = time.monotonic(), answers(consul, nodes)
            harness.wait_for(
                "the copy", lambda: difference(theirs, answers(server, nodes)), ""
            )
            seconds = time.monotonic() - start
            if process.stop() or re.search("ERROR|s3cret", process.output()):
                raise process.failure("did not follow cleanly")
        print(
            f"ok: after {writes} writes and two kills, all were seen equal in {seconds:.1f} s"
        )


def check_tokens(program: str, consul: Server) -> None:
    def as_root(path: str, body: Json = None, method: str = "") -> Json:
        return json.loads(
            fetch(consul.port, f"/v1/{path}", body, method=method, secret=ROOT_SECRET)
        )

    def policy(rules: str) -> list[Json]:
        return [
            {
                "ID": as_root("acl/policy", {"Name": uuid.uuid4().hex, "Rules": rules})[
                    "ID"
                ]
            }
        ]

    def token(**links: Json) -> str:
        return str(as_root("acl/token", links)["SecretID"])

    for name in ("web", "vault"):
        as_root(
            "catalog/register",
            {"Node": "a", "Address": "::1", "Service": {"Service": name}},
        )
    hiding = policy('service "vault" { policy = "deny" }')
    role = as_root("acl/role", {"Name": "hiding", "Policies": hiding})
    weak = {
        "no token": "",
        "an unknown token": str(uuid.uuid4()),
        "some services": token(
            Policies=policy(READ_ALL.replace('e_prefix ""', 'e_prefix "w"'))
        ),
        "a deny": token(Policies=policy(READ_ALL) + hiding),
        "a deny in a role": token(
            Policies=policy(READ_ALL), Roles=[{"ID": role["ID"]}]
        ),
        "rules it cannot read": token(
            Policies=policy(READ_ALL.replace('acl = "read"', ""))
        ),
    }
    with importer(program, consul) as (copy, server):
        untouched = server.gauges("last_index")
        for what, secret in weak.items():
            done = copy.run("--from-token", secret)
            require(
                "could hide records" in done.stderr,
                f"{what}: {done.stdout}{done.stderr}",
            )
            require(
                not secret or secret not in done.stderr,
                f"{what}: the secret was printed",
            )
        require(
            server.gauges("last_index") == untouched, "a refused import wrote something"
        )
        print(f"ok: refused with {', '.join(weak)}")

        for secret in (token(Policies=policy(READ_ALL)), ROOT_SECRET):
            done = copy.run("--from-token", secret)
            require(get(server, "health/service/vault"), f"nothing came: {done.stderr}")
            require(
                "Consul denies them" in done.stdout,
                f"the default is unsaid: {done.stdout}",
            )
        print(
            "ok: taken with a token that reads everything, and Consul's default deny is reported"
        )


def main() -> int:
    parser = harness.option_parser(__doc__)
    parser.add_argument("--nodes", type=int, default=40, help="default: 40")
    parser.add_argument(
        "--writes", type=int, default=600, help="while following (default: 600)"
    )
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    options = parser.parse_args()
    if options.nodes < 1:
        parser.error("--nodes must be at least 1")
    program = harness.find_server(options.server)
    tool = harness.find_tool("consul", options.tools)
    with harness.consul(tool) as consul:
        writer = Writer(consul, random.Random(options.seed), options.nodes)
        check_copy(program, writer, options.writes)
    with harness.consul(tool, root_secret=ROOT_SECRET) as consul:
        check_tokens(program, consul)
    return 0


if __name__ == "__main__":
    harness.run_main(main)
