"""Intentions, as the destination's Envoy enforces them.

Most callers here hold a service's leaf and dial the sidecar themselves, so that no Envoy
on their side tidies a request up.
"""

from __future__ import annotations

import json
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from backends import HttpApp, TcpApp
from calls import (
    CLOSED,
    DENIED,
    Headers,
    Reply,
    connect,
    expect,
    http,
    request,
    send,
    tcp,
)
from harness import Failure, Json, wait_for
from rig import Envoy, Rig, Server, port_of, sidecar_of, upstream, values_of

ROUNDS = 30
REQUESTS_IN_A_ROUND = 12
SOURCES = ("web", "web2", "batch")
CALLERS = (*SOURCES, "stranger")
PATHS = ("/", "/a", "/a/b", "/ab", "/b", "/b/a")
METHODS = ("GET", "POST", "DELETE")
TEAMS = ("red", "reddish", "tired", "blue")
ACTIONS = ("allow", "deny")

# The sources of each destination's entry.
Intentions = dict[str, list[Json]]


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Headers


def random_request(random: Random) -> Request:
    headers = {"x-team": random.choice(TEAMS)}
    if random.random() < 0.5:
        headers["x-debug"] = random.choice(TEAMS)
    query = random.choice(("", "?to=/a"))
    return Request(random.choice(METHODS), random.choice(PATHS), query, headers)


def random_header_test(random: Random) -> Json:
    name = random.choice(("x-team", "x-debug"))
    test, value = random.choice(
        [
            ("Present", True),
            ("Exact", "red"),
            ("Prefix", "red"),
            ("Suffix", "red"),
            ("Regex", "b.*"),
        ]
    )
    return {"Name": name, test: value, "Invert": random.random() < 0.4}


def random_permission(random: Random) -> Json:
    match: Json = {}
    while not match:
        if random.random() < 0.7:
            test = random.choice(("PathExact", "PathPrefix", "PathRegex"))
            patterns = ("/a.*", "/[ab]", ".*/a") if test == "PathRegex" else PATHS
            match[test] = random.choice(patterns)
        if random.random() < 0.4:
            match["Methods"] = random.sample(METHODS, random.randint(1, 2))
        if random.random() < 0.4:
            match["Header"] = [
                random_header_test(random) for _ in range(random.randint(1, 2))
            ]
    return {"Action": random.choice(ACTIONS), "HTTP": match}


def random_intentions(random: Random) -> Intentions:
    def source(name: str, destination: str) -> Json:
        if destination == "*" or random.random() < 0.4:
            return {"Name": name, "Action": random.choice(ACTIONS)}
        permissions = [random_permission(random) for _ in range(random.randint(1, 4))]
        return {"Name": name, "Permissions": permissions}

    return {
        destination: [
            source(name, destination)
            for name in random.sample((*SOURCES, "*"), random.randint(0, most))
        ]
        for destination, most in (("db", 4), ("*", 2))
    }


def header_matches(test: Json, headers: Headers, allows: bool) -> bool:
    value = headers.get(test["Name"])
    if allows and value is None and "Present" not in test:
        return False
    holds = (
        value is not None
        and value == test.get("Exact", value)
        and value.startswith(test.get("Prefix", ""))
        and value.endswith(test.get("Suffix", ""))
        and bool(re.fullmatch(test.get("Regex", ".*"), value))
    )
    return holds != bool(test["Invert"])


def matches(permission: Json, call: Request) -> bool:
    match, allows = permission["HTTP"], permission["Action"] == "allow"
    return (
        call.path == match.get("PathExact", call.path)
        and call.path.startswith(match.get("PathPrefix", ""))
        and bool(re.fullmatch(match.get("PathRegex", ".*"), call.path))
        and call.method in match.get("Methods", METHODS)
        and all(
            header_matches(test, call.headers, allows)
            for test in match.get("Header", [])
        )
    )


def permissions_for(caller: str, intentions: Intentions) -> list[Json]:
    """Those of the intention that decides, which may have none."""
    for destination in ("db", "*"):
        for name in (caller, "*"):
            for source in intentions[destination]:
                if source["Name"] == name:
                    return list(source.get("Permissions", []))
    return []


@dataclass
class Trial:
    """Two sidecars of `db`, of which one treats it as tcp, and callers to try on them."""

    server: Server
    at_l4: Envoy
    at_l7: Envoy
    callers: dict[str, ssl.SSLContext]

    def write(self, intentions: Intentions, mark: int) -> None:
        for destination, sources in intentions.items():
            if sources:
                self.server.config("service-intentions", destination, Sources=sources)
            else:
                self.server.api("DELETE", f"config/service-intentions/{destination}")
        # A later write to the same listener shows when the old rules have gone.
        self.server.config(
            "service-defaults", "db", Protocol="http", MaxInboundConnections=mark
        )

        def marks() -> list[int]:
            listeners = [
                envoy.listeners()[envoy.port] for envoy in (self.at_l4, self.at_l7)
            ]
            return [int(each) for each in values_of("max_connections", listeners)]

        wait_for("the listeners are replaced", marks, [mark, mark])

    def disagreements(self, intentions: Intentions, calls: list[Request]) -> str:
        found = []
        default = not self.server.secret
        for caller, tls in self.callers.items():
            # This is the catalog's own decision, in which permissions count as a deny.
            path = f"connect/intentions/check?source={caller}&destination=db"
            decided = self.server.api("GET", path)["Allowed"]
            if (seen := tcp(self.at_l4.port, tls)) != ("db" if decided else CLOSED):
                found.append(f"{caller} over tcp: {seen}")
            permissions = permissions_for(caller, intentions)
            with connect(self.at_l7.port, tls) as connection:
                for call in calls:
                    actions = (
                        each["Action"] == "allow"
                        for each in permissions
                        if matches(each, call)
                    )
                    allowed = next(actions, default) if permissions else decided
                    reply = send(
                        connection, call.path + call.query, call.headers, call.method
                    )
                    if reply.outcome != ("db" if allowed else DENIED):
                        found.append(f"{caller} with {call}: {reply.outcome}")
        return "; ".join(found[:3])


def random_decisions(rig: Rig) -> None:
    """Envoy decides random intentions as the catalog does, under either default"""
    random = Random(rig.seed)
    tcp_app, http_app = rig.serve(TcpApp("db")), rig.serve(HttpApp("db"))
    for tokens in (False, True):
        server = rig.server(tokens=tokens)
        server.speaks("http", "db")
        trial = Trial(
            server,
            server.proxy(sidecar_of("db", tcp_app.port, Config={"protocol": "tcp"})),
            server.proxy(sidecar_of("db", http_app.port)),
            {caller: server.identity(caller) for caller in CALLERS},
        )
        rig.settle()
        for number in range(ROUNDS):
            intentions = random_intentions(random)
            calls = [random_request(random) for _ in range(REQUESTS_IN_A_ROUND)]
            trial.write(intentions, 1000 + number)
            what = f"seed {rig.seed}, {tokens=}, wrong decisions of {json.dumps(intentions)}"
            wait_for(what, partial(trial.disagreements, intentions, calls), "", 5)


def odd_names(rig: Rig) -> None:
    """a source's name is matched literally, however odd or long"""
    server = rig.server(tokens=True)
    long_caller, long_service = "c" * 80, "s" * 80
    db = server.tcp_service("db")
    server.tcp_service(long_service)
    allowed = ("web.api", "a+b", "two words", "Mixed", long_caller)
    for source in allowed:
        server.intend("allow", source, "db", long_service)
    to_long = upstream(long_service)
    server.proxy(sidecar_of(long_caller, upstreams=[to_long]))
    wait_for("a call between long names", partial(tcp, port_of(to_long)), long_service)
    for caller in (*allowed, "mIXED"):
        wait_for(
            f"a call by {caller}", partial(tcp, db.port, server.identity(caller)), "db"
        )
    denials = db.stat(r"rbac\.denied")
    others = ("web-api", "web.api2", "my-web.api", "aab", long_caller[1:])
    for caller in others:
        expect(f"a call by {caller}", tcp(db.port, server.identity(caller)), CLOSED)
    expect("denials", db.stat(r"rbac\.denied") - denials, len(others))


def disguised_paths(rig: Rig) -> None:
    """a denied path is denied in every spelling"""
    server = rig.server()
    api = server.http_service("api")
    tests = [{"PathPrefix": path} for path in ("/admin", "/p/a%2Fb", "/café", "/a b")]
    tests += [{"PathExact": path} for path in ("/v1/x:del", "/u/@me")]
    permissions = [{"Action": "deny", "HTTP": test} for test in tests]
    server.config(
        "service-intentions",
        "api",
        Sources=[{"Name": "web", "Permissions": permissions}],
    )
    to_api = upstream("api")
    server.proxy(sidecar_of("web", upstreams=[to_api]))
    for port, tls in ((port_of(to_api), None), (api.port, server.identity("web"))):
        for path in ("/public", "/v1/x:delay", "/u/@me/x", "/p/a", "/x;y/admin"):
            wait_for(path, partial(http, port, path, tls=tls), "api")
        for path in (
            "/admin",
            "/x/../admin",
            "//admin",
            "/%61dmin",
            "/./admin/users?x",
            "/x%2F..%2Fadmin",
            "/x/..;/admin",
            "/;x/admin",
            "/p/a%2fb",
            "/p;x/a/b",
            "/caf%c3%A9",
            "/a%20b",
            "/v1/x%3Adel",
            "/u/%40me;x",
        ):
            reply = request(port, path, tls=tls)
            if reply.outcome != DENIED:
                raise Failure(f"{path} should get 403, but got {reply}")


def open_connections(rig: Rig) -> None:
    """a change of intentions decides the next request of a connection that is open"""
    server, app = rig.server(), rig.serve(HttpApp("api"))
    server.speaks("http", "api")
    api = server.proxy(sidecar_of("api", app.port))
    tls = server.identity("web")
    wait_for("a call", partial(http, api.port, tls=tls), "api")
    no_admin = {"Permissions": [{"Action": "deny", "HTTP": {"PathPrefix": "/admin/"}}]}
    reloads = partial(api.stat, r"rds\.Inbound\.config_reload")
    for rule, path, want in (
        ({"Action": "deny"}, "/", DENIED),
        ({"Action": "allow"}, "/", "api"),
        (no_admin, "/admin%2Fusers", DENIED),
    ):
        with connect(api.port, tls) as connection:
            outcome = partial(outcome_of, partial(send, connection, path))
            expect(f"{path} is {want} beforehand", outcome() == want, False)
            before = reloads()
            server.config(
                "service-intentions", "api", Sources=[{"Name": "web", **rule}]
            )
            wait_for("reloads", reloads, before + 1)
            # Envoy counts a reload before its workers have it.
            wait_for(f"{path} under {rule}", outcome, want, 1)
        rig.settle()


def outcome_of(call: Callable[[], Reply]) -> str:
    return call().outcome
