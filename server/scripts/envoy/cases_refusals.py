"""What Envoy would reject must never reach it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from backends import new_port
from calls import expect, tcp
from harness import Failure, Json, wait_for
from rig import Rig, port_of, sidecar_of, upstream


def entry(kind: str, name: str = "api", **fields: Json) -> Json:
    return {"Kind": kind, "Name": name, **fields}


def route(**match: Json) -> Json:
    return entry("service-router", Routes=[{"Match": {"HTTP": match}}])


def permission(**match: Json) -> Json:
    source = {"Name": "web", "Permissions": [{"Action": "allow", "HTTP": match}]}
    return entry("service-intentions", Sources=[source])


def balancer(policy: str, **settings: Json) -> Json:
    return entry("service-resolver", LoadBalancer={"Policy": policy, **settings})


def refused_entries(rig: Rig) -> None:
    """an entry that Envoy would reject is refused, and its valid twin is taken"""
    server = rig.server()
    server.speaks("http", "shop")
    server.http_service("api")
    server.proxy(sidecar_of("web", upstreams=[upstream("api"), upstream("outside")]))
    server.gateway("ingress-gateway")
    port = new_port()

    def listener(*services: Json) -> Json:
        listeners = [{"Port": port, "Protocol": "http", "Services": services}]
        return entry("ingress-gateway", "ingress-gateway", Listeners=listeners)

    def hosts(host: str) -> Json:
        return listener(
            {"Name": "api", "Hosts": ["a.test"]}, {"Name": "shop", "Hosts": [host]}
        )

    def ring(least: int) -> Json:
        return balancer(
            "ring_hash",
            RingHashConfig={"MinimumRingSize": least, "MaximumRingSize": 64},
        )

    def choices(count: int) -> Json:
        return balancer("least_request", LeastRequestConfig={"ChoiceCount": count})

    def sni(length: int) -> Json:
        return entry("service-defaults", "outside", ExternalSNI="a" * length)

    with_regex: list[Callable[[str], Json]] = [
        lambda regex: route(PathRegex=regex),
        lambda regex: route(Header=[{"Name": "x", "Regex": regex}]),
        lambda regex: route(QueryParam=[{"Name": "x", "Regex": regex}]),
        lambda regex: permission(PathRegex=regex),
        lambda regex: permission(Header=[{"Name": "x", "Regex": regex}]),
    ]
    with_edits: list[Callable[[Json], Json]] = [
        lambda edits: entry(
            "service-router", Routes=[{"Destination": {"RequestHeaders": edits}}]
        ),
        lambda edits: entry(
            "service-splitter", Splits=[{"Weight": 100, "RequestHeaders": edits}]
        ),
        lambda edits: listener({"Name": "api", "RequestHeaders": edits}),
    ]
    pairs = [(make("/a("), make("/a(b)")) for make in with_regex]
    for make in with_edits:
        pairs += [
            (make({"Set": {"Host": "a"}}), make({"Set": {"x-host": "a"}})),
            (make({"Remove": ["host"]}), make({"Remove": ["x-host"]})),
            (make({"Add": {"x": "100%"}}), make({"Add": {"x": "100%%"}})),
        ]
    pairs += [
        (choices(1), choices(2)),
        (ring(65), ring(64)),
        (sni(256), sni(255)),
        (hosts("A.test"), hosts("b.test")),
        (listener(), listener({"Name": "api"})),
    ]
    rig.settle()

    def pushes_exceed(count: int) -> bool:
        return server.metric("pushes_total") > count

    wrong = []
    for bad, good in pairs:
        if (status := server.call("PUT", "/v1/config", bad)[0]) != 400:
            wrong.append(f"{status} for {bad}")
        before = server.metric("pushes_total")
        server.api("PUT", "config", good)
        wait_for(f"a push of {good}", partial(pushes_exceed, before), True)
        rig.settle()
    if wrong:
        raise Failure("want 400, but got " + "; ".join(wrong))


def omitted_pieces(rig: Rig) -> None:
    """what Envoy would reject in a registration is left out, and the rest works"""
    server = rig.server()
    server.native_service("db")
    # EDS takes no host name.
    server.register({**sidecar_of("db"), "Address": "localhost"})
    # This name makes an SNI of over 255 bytes.
    too_long = "x" * 230
    db = upstream("db")
    server.proxy(sidecar_of("web", upstreams=[upstream(too_long), db]))
    # A transparent proxy that may call nothing has no chain for its outbound listener.
    server.api(
        "PUT",
        "config",
        {"Kind": "mesh", "TransparentProxy": {"MeshDestinationsOnly": True}},
    )
    server.intend("deny", "lonely", "*")
    settings = {"OutboundListenerPort": new_port()}
    lonely = server.proxy(
        sidecar_of("lonely", Mode="transparent", TransparentProxy=settings)
    )
    # No service speaks the first listener's protocol.
    port = new_port()
    listeners = [
        {"Port": new_port(), "Protocol": "grpc", "Services": [{"Name": "*"}]},
        {"Port": port, "Services": [{"Name": "db"}]},
    ]
    server.config("ingress-gateway", "ingress-gateway", Listeners=listeners)
    server.gateway("ingress-gateway")
    rig.settle()
    wait_for("a call beside the long name", partial(tcp, port_of(db)), "db")
    wait_for("a call beside the empty listener", partial(tcp, port), "db")
    expect("the transparent proxy listens", lonely.port in lonely.listeners(), True)
