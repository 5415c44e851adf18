"""The consul CLI, and the scenarios of clients.py for `consul config` and `consul intention`."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from functools import partial

from harness import PATIENCE_S, Failure, Json, Server, Steps, environment

DEFAULTS = 'Kind = "service-defaults"\nName = "{}"\nProtocol = "{}"\n'
PROXY_DEFAULTS = """
kind = "proxy-defaults"
name = "global"
config { local_connect_timeout_ms = 1000 }
mesh_gateway { mode = "local" }
"""
RESOLVER = """
Kind = "service-resolver"
Name = "web"
DefaultSubset = "v1"
ConnectTimeout = "15s"
Subsets = {
  v1 = { Filter = "Service.Meta.version == 1" }
  v2 = { Filter = "Service.Meta.version == 2", OnlyPassing = true }
}
Failover = { "*" = { Datacenters = ["dc2"] } }
"""
SPLITS = [{"Weight": 90.5, "ServiceSubset": "v1"}, {"Weight": 9.5, "ServiceSubset": "v2"}]
ROUTES = [
    {
        "Match": {"HTTP": {"PathPrefix": "/admin"}},
        "Destination": {"Service": "admin", "RequestTimeout": "3s", "NumRetries": 2},
    }
]


@dataclass
class ConsulCli:
    program: str
    server: Server

    def run(self, command: str, *flags: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        words = [self.program, *command.split(), f"-http-addr={self.server.address}", *flags]
        return subprocess.run(
            words, env=environment(), input=stdin, capture_output=True, text=True,
            timeout=PATIENCE_S,
        )  # fmt: skip

    def __call__(self, command: str, *flags: str, stdin: str = "") -> list[str]:
        """The output of a command that must succeed."""
        done = self.run(command, *flags, stdin=stdin)
        if done.returncode != 0:
            raise Failure(f"`consul {command}` failed: {done.stderr.strip()}")
        return done.stdout.splitlines()

    def refusal(self, cause: str, command: str, *flags: str, stdin: str = "") -> str:
        """Gives "refused" if the command fails and names the cause, or else what it printed."""
        done = self.run(command, *flags, stdin=stdin)
        printed = done.stdout + done.stderr
        return "refused" if done.returncode != 0 and cause in printed else printed


def config_commands(program: str, server: Server, _: object) -> Steps:
    consul = ConsulCli(program, server)

    def write(entry: str, *flags: str) -> None:
        consul("config write", *flags, "-", stdin=entry)

    def refused(cause: str, entry: str, *flags: str) -> str:
        return consul.refusal(cause, "config write", *flags, "-", stdin=entry)

    def read(kind: str, name: str, *fields: str) -> Json:
        entry = json.loads("".join(consul("config read", f"-kind={kind}", f"-name={name}")))
        return [entry.get(field) for field in fields]

    web = partial(read, "service-defaults", "web")
    names = partial(consul, "config list", "-kind=service-defaults")
    yield "list is empty at first", names, []
    write(DEFAULTS.format("web", "http"))
    yield "write and read HCL", partial(web, "Name", "Protocol"), ["web", "http"]
    write(json.dumps({"Kind": "service-defaults", "Name": "admin", "Protocol": "http"}))
    yield "write JSON, and list", names, ["admin", "web"]

    grpc, cas = DEFAULTS.format("web", "grpc"), ["-cas", f"-modify-index={web('ModifyIndex')[0]}"]
    yield "-cas creates only", partial(refused, "not updated", grpc, "-cas"), "refused"
    write(grpc, *cas)
    yield "-cas with the current index", partial(web, "Protocol"), ["grpc"]
    http = DEFAULTS.format("web", "http")
    yield "-cas with a stale index", partial(refused, "not updated", http, *cas), "refused"
    write(http)

    write(PROXY_DEFAULTS)
    look = partial(read, "proxy-defaults", "global", "Config", "MeshGateway")
    yield "proxy-defaults", look, [{"local_connect_timeout_ms": 1000}, {"Mode": "local"}]
    write(RESOLVER)
    look = partial(read, "service-resolver", "web", "DefaultSubset", "ConnectTimeout", "Failover")
    yield "service-resolver", look, ["v1", "15s", {"*": {"Datacenters": ["dc2"]}}]
    write(json.dumps({"Kind": "service-splitter", "Name": "web", "Splits": SPLITS}))
    yield "service-splitter", partial(read, "service-splitter", "web", "Splits"), [SPLITS]
    write(json.dumps({"Kind": "service-router", "Name": "web", "Routes": ROUTES}))
    yield "service-router", partial(read, "service-router", "web", "Routes"), [ROUTES]
    tcp = DEFAULTS.format("web", "tcp")
    yield "a write that breaks a chain", partial(refused, "protocol", tcp), "refused"

    for kind in ["router", "splitter", "resolver", "defaults"]:
        consul("config delete", f"-kind=service-{kind}", "-name=web")
    yield "delete", names, ["admin"]
    gone = ["config read", "-kind=service-defaults", "-name=web"]
    yield "read of a deleted entry", partial(consul.refusal, "not found", *gone), "refused"


def intention_commands(program: str, server: Server, _: object) -> Steps:
    consul = ConsulCli(program, server)

    def check(source: str, destination: str) -> tuple[int, str]:
        done = consul.run("intention check", source, destination)
        return done.returncode, done.stdout.strip()

    def get(*names: str) -> dict[str, str]:
        pairs = (line.partition(":") for line in consul("intention get", *names))
        return {key: value.strip() for key, _, value in pairs}

    def shown(names: list[str], *fields: str) -> list[str | None]:
        return list(map(get(*names).get, fields))

    allowed, denied = (0, "Allowed"), (1, "Denied")
    yield "check allows by default", partial(check, "api", "db"), allowed
    consul("intention create", "-deny", "*", "db")
    yield "create -deny", partial(check, "api", "db"), denied
    consul("intention create", "-meta", "team=data", "api", "db")
    yield "an exact source beats *", partial(check, "api", "db"), allowed
    look = partial(shown, ["api", "db"], "Source", "Destination", "Action", "Meta[team]")
    yield "get", look, ["api", "db", "allow", "data"]
    again = partial(consul.refusal, "duplicate", "intention create", "api", "db")
    yield "create refuses a duplicate", again, "refused"

    by_destination = partial(consul, "intention match", "db")
    yield "match", by_destination, ["api => db (allow)", "* => db (deny)"]
    yield "match -source", partial(consul, "intention match", "-source", "web"), ["* => db (deny)"]

    first = get("api", "db")["ID"]
    consul("intention create", "-replace", "-deny", "api", "db")
    yield "create -replace keeps the ID", partial(shown, [first], "Source", "Action"), ["api", "deny"]
    consul("intention delete", "*", "db")
    yield "delete by names", by_destination, ["api => db (deny)"]
    consul("intention delete", first)
    yield "delete by ID", partial(check, "api", "db"), allowed
