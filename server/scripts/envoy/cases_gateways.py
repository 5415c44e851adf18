"""Ingress gateways, and mesh gateways between peers and datacenters."""

from __future__ import annotations

import ssl
from collections.abc import Callable
from functools import partial

from backends import new_port
from calls import (
    CLOSED,
    DENIED,
    REFUSED,
    connect,
    expect,
    http,
    request,
    send,
    steady,
    tally,
    tcp,
)
from harness import HOST, Json, wait_for
from rig import Envoy, Rig, Server, port_of, sidecar_of, upstream

FORWARDED = "x-forwarded-client-cert"


def connections(gateway: Envoy) -> int:
    return gateway.stat(r"^listener\.(?!admin|.*worker_).*\.downstream_cx_total")


def rotate(server: Server, envoy: Envoy) -> None:
    """Has a new root sign, and waits until this Envoy has a leaf of it."""
    old = envoy.leaf_serials()
    server.api("POST", "connect/ca/rotate?notice=2s")
    envoy.wait_for_new_leaf(old)


def peers(rig: Rig) -> None:
    """a peer's calls obey intentions, and a forged header does not pass as the peer"""
    east, west = (
        rig.server("--datacenter", name, tokens=True) for name in ("east", "west")
    )
    token = east.api("POST", "peering/token", {"PeerName": "west"})
    west.api("POST", "peering/establish", {"PeerName": "east", **token})
    _, west_gateway = (server.gateway("mesh-gateway") for server in (east, west))
    db, api = east.tcp_service("db"), east.http_service("api")
    exports = [
        {"Name": name, "Consumers": [{"Peer": "west"}]} for name in ("db", "api")
    ]
    east.config("exported-services", "default", Services=exports)
    callers: dict[str, Envoy] = {}
    ports: dict[tuple[str, str], int] = {}
    for caller, mode in (("web", "local"), ("batch", "remote")):
        settings = {"DestinationPeer": "east", "MeshGateway": {"Mode": mode}}
        upstreams = {name: upstream(name, **settings) for name in ("db", "api")}
        callers[caller] = west.proxy(
            sidecar_of(caller, upstreams=list(upstreams.values()))
        )
        ports |= {(caller, name): port_of(each) for name, each in upstreams.items()}

    def outcomes(caller: str) -> tuple[str, str]:
        return tcp(ports[caller, "db"]), http(ports[caller, "api"])

    def allow(*sources: Json) -> None:
        for name in ("db", "api"):
            allowed = [{**source, "Action": "allow"} for source in sources]
            east.config("service-intentions", name, Sources=allowed)

    allow({"Name": "*", "Peer": "west"})
    rig.settle()
    wait_for(
        "calls straight to the peer's gateway",
        partial(outcomes, "batch"),
        ("db", "api"),
    )
    expect("connections to the local gateway", connections(west_gateway), 0)
    wait_for("calls through both gateways", partial(outcomes, "web"), ("db", "api"))
    expect("the local gateway is used", connections(west_gateway) > 0, True)

    # A local service of the same name is another service, in either direction.
    allow({"Name": "web", "Peer": "west"}, {"Name": "batch"})
    wait_for("calls by the peer's batch", partial(outcomes, "batch"), (CLOSED, DENIED))
    wait_for("calls by the peer's web", partial(outcomes, "web"), ("db", "api"))
    for caller, want in (("web", (CLOSED, DENIED)), ("batch", ("db", "api"))):
        tls = east.identity(caller)
        expect(
            f"calls by the local {caller}",
            (tcp(db.port, tls), http(api.port, tls=tls)),
            want,
        )

    def genuine() -> str:
        reply = request(ports["web", "api"])
        return str(reply.seen["headers"].get(FORWARDED, "")) if reply.seen else ""

    wait_for(
        "the header names the caller", lambda: "/dc/west/svc/web" in genuine(), True
    )
    header = genuine()
    for forged in ({FORWARDED: header}, {FORWARDED: header.split(",")[0]}):
        local = http(api.port, "/", forged, east.identity("web"))
        expect("a local caller with the peer's header", local, DENIED)
        expect(
            "the peer's batch with web's header",
            http(ports["batch", "api"], "/", forged),
            DENIED,
        )

    calls: list[Callable[[], str]] = [
        partial(tcp, ports["web", "db"]),
        partial(http, ports["web", "api"]),
    ]
    with steady(calls, {"db", "api"}):
        rotate(east, db)
        rotate(west, callers["web"])

    permissions = [{"Action": "allow", "HTTP": {"PathPrefix": "/public"}}]
    source = {"Name": "web", "Peer": "west", "Permissions": permissions}
    east.config("service-intentions", "api", Sources=[source])
    call = partial(http, ports["web", "api"])
    wait_for(
        "the peer's permissions", lambda: (call("/public"), call("/")), ("api", DENIED)
    )


def peers_by_default(rig: Rig) -> None:
    """under default allow, neither a route nor a protocol lets a denied peer in"""
    east, west = (rig.server("--datacenter", name) for name in ("east", "west"))
    token = east.api("POST", "peering/token", {"PeerName": "west"})
    west.api("POST", "peering/establish", {"PeerName": "east", **token})
    gateway, api = east.gateway("mesh-gateway"), east.http_service("api")
    exports = [{"Name": "api", "Consumers": [{"Peer": "west"}]}]
    east.config("exported-services", "default", Services=exports)
    to_api = upstream("api", DestinationPeer="east")
    west.proxy(sidecar_of("web", upstreams=[to_api]))
    call = partial(http, port_of(to_api))
    wait_for("a call", call, "api")
    header = request(port_of(to_api)).seen["headers"][FORWARDED].split(",")[0]

    denial = {"Name": "web", "Peer": "west", "Action": "deny"}
    east.config("service-intentions", "api", Sources=[denial])
    wait_for("a call that is denied", call, DENIED)
    forged = {"Set": {FORWARDED.title(): header.replace("/svc/web", "/svc/ops")}}
    for edits in (forged, {"Remove": [FORWARDED]}):
        # The gateway is sent no such edit, so the mark is what shows that it has the routes.
        mark = f"x-mark-{next(iter(edits)).lower()}"
        destination = {"RequestHeaders": {**edits, "Add": {mark: "1"}}}
        east.config("service-router", "api", Routes=[{"Destination": destination}])
        wait_for("the routes", partial(has_route_with, gateway, mark), True)
        expect(f"calls under {edits}", tally(call, 10), {DENIED: 10})

    api.service["Proxy"]["Config"] = {"protocol": "tcp"}
    east.register(api.service)

    def is_turned_away() -> bool:
        call()
        return api.stat(r"connect_authz\.rbac\.denied") > 0

    wait_for("a denial by a sidecar that reads no header", is_turned_away, True)


def has_route_with(envoy: Envoy, text: str) -> bool:
    return text in str(envoy.dump("dynamic_route_configs"))


def datacenters(rig: Rig) -> None:
    """a target in another datacenter is reached in each gateway mode"""
    first, second = new_port(), new_port()
    dc1 = rig.server("--remote", f"dc2=http://{HOST}:{second}", http=first)
    flags = ["--datacenter", "dc2", "--primary-datacenter", "dc1"]
    dc2 = rig.server(*flags, "--remote", f"dc1=http://{HOST}:{first}", http=second)
    dc1.intend("deny", "*", "*")
    dc1.intend("allow", "web", "db")
    gateways = [server.gateway("mesh-gateway") for server in (dc1, dc2)]
    db = dc2.tcp_service("db")
    dc1.native_service("db", "the wrong db")
    to_db = upstream("db", Datacenter="dc2")
    web = dc1.proxy(sidecar_of("web", upstreams=[to_db]))
    rig.settle()

    def way() -> tuple[str, list[int]]:
        """A call's outcome, and how many connections it made to each gateway."""
        before = [connections(gateway) for gateway in gateways]
        outcome = tcp(port_of(to_db))
        return outcome, [connections(it) - count for it, count in zip(gateways, before)]

    for mode, hops in (("none", [0, 0]), ("remote", [0, 1]), ("local", [1, 1])):
        to_db["MeshGateway"] = {"Mode": mode}
        dc1.register(web.service)
        wait_for(f"a call in mode {mode}", way, ("db", hops))

    with steady([partial(tcp, port_of(to_db))], {"db"}):
        rotate(dc2, db)
        rotate(dc1, web)

    denials = db.stat(r"rbac\.denied")
    dc1.intend("deny", "web", "db")
    wait_for("a call that is denied", way, (CLOSED, [1, 1]))
    expect("the destination denied it", db.stat(r"rbac\.denied") > denials, True)


def ingress(rig: Rig) -> None:
    """an ingress gateway matches hosts with or without the port, and closes with its entry"""
    server = rig.server(tokens=True)
    server.http_service("api")
    server.http_service("shop")
    server.tcp_service("db")
    server.intend("allow", "ingress-gateway", "api", "shop", "db")
    plain, secure, raw = new_port(), new_port(), new_port()
    api = {
        "Name": "api",
        "Hosts": ["api.example.test"],
        "RequestHeaders": {"Set": {"x-via": "in"}},
    }
    listeners = [
        {"Port": plain, "Protocol": "http", "Services": [api, {"Name": "shop"}]},
        {
            "Port": secure,
            "Protocol": "http",
            "Services": [api],
            "TLS": {"Enabled": True},
        },
        {"Port": raw, "Protocol": "tcp", "Services": [{"Name": "db"}]},
    ]
    write = partial(
        server.config, "ingress-gateway", "ingress-gateway", Listeners=listeners
    )
    write()
    gateway = server.gateway("ingress-gateway")
    rig.settle()
    wait_for("a tcp call", partial(tcp, raw), "db")
    for host, want in (
        ("api.example.test", "api"),
        (f"api.example.test:{plain}", "api"),
        ("shop.ingress.consul", "shop"),
        (f"shop.ingress.consul:{plain}", "shop"),
        ("api.ingress.consul", "404"),
        ("other.example.test", "404"),
    ):
        wait_for(host, partial(http, plain, "/", {"Host": host}), want)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=server.roots())
    with tls.wrap_socket(
        connect(secure), server_hostname="api.example.test"
    ) as connection:
        reply = send(connection, "/", {"Host": "api.example.test"})
    expect("a call over TLS", reply.outcome, "api")
    expect("the service's header", reply.seen["headers"].get("x-via"), "in")

    server.api("DELETE", "config/ingress-gateway/ingress-gateway")
    wait_for("listeners", lambda: len(gateway.listeners()), 0)
    for port in (plain, secure, raw):
        wait_for("a call without the entry", partial(tcp, port), REFUSED)
    write()
    wait_for("a call with the entry back", partial(tcp, raw), "db")
