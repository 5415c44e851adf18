"""Calls between sidecars, and the entries that steer them."""

from __future__ import annotations

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from backends import HttpApp, TcpApp, grpc_app, new_port
from calls import (
    CLOSED,
    DENIED,
    connect,
    expect,
    http,
    request,
    send,
    steady,
    tally,
    tcp,
)
from harness import HOST, Failure, Json, wait_for
from rig import Envoy, Rig, port_of, sidecar_of, upstream, values_of

# Well under the 15 s for which a proxy may wait for endpoints.
PROMPT_S = 7.0


def subsets(*versions: str) -> Json:
    return {each: {"Filter": f'Service.Meta.version == "{each}"'} for each in versions}


def protocols(rig: Rig) -> None:
    """tcp, http and grpc calls pass, with tokens and without"""
    port, call_grpc = rig.stack.enter_context(grpc_app("rpc"))
    for tokens in (False, True):
        server = rig.server(tokens=tokens)
        server.tcp_service("db")
        server.http_service("api")
        server.speaks("grpc", "rpc")
        server.proxy(sidecar_of("rpc", port))
        db, api, rpc = map(upstream, ("db", "api", "rpc"))
        server.proxy(sidecar_of("web", upstreams=[db, api, rpc]))
        calls = [
            (partial(tcp, port_of(db)), "db", CLOSED),
            (partial(http, port_of(api)), "api", DENIED),
            (partial(call_grpc, port_of(rpc)), "rpc", "PERMISSION_DENIED"),
        ]
        rig.settle()
        if tokens:
            for call, name, denied in calls:
                wait_for(f"a call to {name} that no intention allows", call, denied)
            server.intend("allow", "web", "db", "api", "rpc")
        for call, name, _ in calls:
            wait_for(f"a call to {name}", call, name)
        expect("streams", server.metric("streams"), 4)


def wrong_leaf(rig: Rig) -> None:
    """an endpoint with another service's leaf fails the handshake"""
    server = rig.server()
    other = server.tcp_service("other")
    impostor = {**sidecar_of("db"), "Port": other.port}
    server.register(impostor)
    to_db, to_other = upstream("db"), upstream("other")
    web = server.proxy(sidecar_of("web", upstreams=[to_db, to_other]))
    wait_for("a call by its true name", partial(tcp, port_of(to_other)), "other")
    rig.settle()
    expect("a call to the impostor", tcp(port_of(to_db)), CLOSED)
    wait_for("a SAN is refused", lambda: web.stat(r"ssl\.fail_verify_san") > 0, True)
    server.deregister(impostor)
    server.tcp_service("db")
    wait_for("a call to the real one", partial(tcp, port_of(to_db)), "db")


def moving_route(rig: Rig) -> None:
    """no call fails while a route moves to a new subset and the old one goes"""
    server = rig.server()
    sidecars = {
        version: server.http_service("api", version) for version in ("v1", "v2")
    }
    resolver = partial(server.config, "service-resolver", "api")
    resolver(Subsets=subsets("v1"), DefaultSubset="v1")
    api = upstream("api")
    web = server.proxy(sidecar_of("web", upstreams=[api]))
    call = partial(http, port_of(api))
    rig.settle()
    wait_for("the first call", call, "v1")

    def wait_for_move(old: str, new: str) -> None:
        wait_for("the route moves", call, new)
        wait_for("the old cluster goes", partial(web.clusters, old), [])

    with (
        connect(port_of(api)) as kept,
        steady([call, lambda: send(kept).outcome], {"v1", "v2"}),
    ):
        for old, new in [("v1", "v2"), ("v2", "v1")] * 4:
            resolver(Subsets=subsets(new), DefaultSubset=new)
            wait_for_move(old, new)
        resolver(Subsets=subsets("v1", "v2"), DefaultSubset="v1")
        server.config(
            "service-router", "api", Routes=[{"Destination": {"ServiceSubset": "v2"}}]
        )
        resolver(Subsets=subsets("v2"), DefaultSubset="v2")
        wait_for_move("v1", "v2")
        server.deregister(sidecars["v1"].service)


def routing(rig: Rig) -> None:
    """the application sees a 90/10 split, retries, a rewrite and header edits"""
    server = rig.server()
    server.speaks("http", "api")
    apps = {version: rig.serve(HttpApp(version)) for version in ("v1", "v2")}
    for version, app in apps.items():
        server.proxy({**sidecar_of("api", app.port), "Meta": {"version": version}})
    server.config("service-resolver", "api", Subsets=subsets("v1", "v2"))
    splits = [
        {
            "Weight": weight,
            "ServiceSubset": leg,
            "RequestHeaders": {"Set": {"x-leg": leg}},
        }
        for weight, leg in ((90, "v1"), (10, "v2"))
    ]
    server.config("service-splitter", "api", Splits=splits)
    destinations: dict[str, Json] = {
        "/retried": {"NumRetries": 2, "RetryOnStatusCodes": [503]},
        "/once": {},
        "/old/": {"PrefixRewrite": "/new/"},
        "/edited": {
            "RequestHeaders": {
                "Add": {"x-added": "ours"},
                "Set": {"x-set": "ours"},
                "Remove": ["x-removed"],
            },
            "ResponseHeaders": {"Set": {"x-answer": "ours"}, "Remove": ["x-internal"]},
        },
    }
    routes = [
        {
            "Match": {"HTTP": {"PathPrefix": prefix}},
            "Destination": {"ServiceSubset": "v1", **rest},
        }
        for prefix, rest in destinations.items()
    ]
    server.config("service-router", "api", Routes=routes)
    api = upstream("api")
    server.proxy(sidecar_of("web", upstreams=[api]))
    port = port_of(api)
    rig.settle()
    for version in apps:
        wait_for("each leg answers", partial(http, port), version)

    with connect(port) as kept:
        replies = [send(kept) for _ in range(600)]
    expect("who answers", {reply.outcome for reply in replies}, set(apps))
    legs = {(reply.outcome, reply.seen["headers"].get("x-leg")) for reply in replies}
    expect("each leg's header", legs, {("v1", "v1"), ("v2", "v2")})
    # Five standard deviations either way.
    if not 24 <= (few := sum(reply.outcome == "v2" for reply in replies)) <= 96:
        raise Failure(f"a tenth of 600 calls should go to v2, but {few} did")

    expect("a rewritten path", request(port, "/old/a?b").seen["path"], "/new/a?b")
    reply = request(
        port, "/edited", dict.fromkeys(("x-added", "x-set", "x-removed"), "theirs")
    )
    seen = [reply.seen["headers"].get(key) for key in ("x-added", "x-set", "x-removed")]
    expect("request headers", seen, ["theirs,ours", "ours", None])
    seen = [reply.headers.get(key) for key in ("x-answer", "x-internal")]
    expect("response headers", seen, ["ours", None])

    # Four failures in a row at most, or the endpoint would be ejected.
    for path, outcome, tries in (
        ("/retried?fail=2", "v1", 3),
        ("/retried?fail=9", "503", 3),
        ("/once?fail=1", "503", 1),
    ):
        expect(path, (http(port, path), apps["v1"].requests[path]), (outcome, tries))


def failover(rig: Rig) -> None:
    """calls fail over only when no primary is left, and a silent datacenter delays nothing"""
    silent = rig.stack.enter_context(socket.create_server((HOST, new_port())))
    server = rig.server("--remote", f"dc2=http://{HOST}:{silent.getsockname()[1]}")
    primaries = [server.native_service("db", f"db-{number}") for number in range(4)]
    server.native_service("spare")
    resolver = partial(server.config, "service-resolver", "db")
    resolver(Failover={"*": {"Service": "spare"}})
    db = upstream("db")
    app = rig.serve(TcpApp("web"))
    web = server.proxy(sidecar_of("web", app.port, [db]))
    call = partial(tcp, port_of(db))

    def expect_only(healthy: int, *names: str) -> None:
        def count() -> int:
            return web.stat(r"failover-target~0~.*\.membership_healthy")

        wait_for("healthy primaries", count, healthy)
        # The count is the main thread's, and the worker hears a moment later.
        wait_for("who answers", lambda: set(tally(call, 8)), set(names))
        expect(
            f"who answers with {healthy} primaries", set(tally(call, 40)), set(names)
        )

    expect_only(4, "db-0", "db-1", "db-2", "db-3")
    for primary in primaries[1:]:
        server.register(primary, "critical")
    expect_only(1, "db-0")
    server.register(primaries[0], "critical")
    expect_only(0, "spare")
    server.register(primaries[2])
    expect_only(1, "db-2")

    inbound = partial(tcp, web.port, server.identity("caller"))
    expect("a call to web", inbound(), "web")
    resolver(Failover={"*": {"Targets": [{"Datacenter": "dc2"}, {"Service": "spare"}]}})
    server.intend("deny", "caller", "web")
    wait_for("a deny, while dc2 is silent", inbound, CLOSED, PROMPT_S)
    wait_for(
        "a third target",
        lambda: web.stat(r"target~2~.*\.membership_healthy"),
        1,
        PROMPT_S,
    )
    server.intend("allow", "caller", "web")
    wait_for("an allow, while dc2 is silent", inbound, "web", PROMPT_S)
    server.register(primaries[2], "critical")
    expect_only(0, "spare")
    late = upstream("db")
    server.proxy(sidecar_of("late", upstreams=[late]))
    wait_for("a proxy that starts meanwhile", partial(tcp, port_of(late)), "spare", 12)


def matched_addresses(envoy: Envoy, port: int) -> list[tuple[str, str]]:
    """Each address that the transparent listener matches, with the service that it goes to."""
    return sorted(
        (address, next(values_of("cluster", chain)).split("~")[-1].split(".")[0])
        for chain in envoy.listeners().get(port, {}).get("filter_chains", [])
        for address in values_of("address_prefix", chain)
    )


def virtual_ips(rig: Rig) -> None:
    """a virtual IP that is freed and reused is matched by one chain"""
    server = rig.server("--virtual-ips")
    server.api(
        "PUT",
        "config",
        {"Kind": "mesh", "TransparentProxy": {"MeshDestinationsOnly": True}},
    )
    port = new_port()
    settings = {"OutboundListenerPort": port}
    web = server.proxy(sidecar_of("web", Mode="transparent", TransparentProxy=settings))
    matched = partial(matched_addresses, web, port)
    # With ordinary instances, each stays an upstream after it has lost its address.
    for name in ("db", "cache"):
        server.register({"ID": name, "Service": name})
    instance = server.native_service("db")
    wait_for("the first owner", matched, [("240.0.0.2", "db")])
    for name in ("cache", "db") * 3:
        server.deregister(instance)
        instance = server.native_service(name)
        wait_for("the next owner", matched, [("240.0.0.2", name)])

    # Without a redirect by the kernel, the only address that a call can have dialled is
    # the listener's own. So that one stands for an address that an orchestrator assigns.
    tagged = {"TaggedAddresses": {"virtual": {"Address": HOST, "Port": port}}}
    server.register({**instance, **tagged})
    wait_for("a call to a tagged address", partial(tcp, port), "db")
    server.register({**server.native_service("cache"), **tagged})
    server.native_service("last")
    wait_for("later changes arrive", lambda: ("240.0.0.4", "last") in matched(), True)
    addresses = [address for address, _ in matched()]
    expect("addresses, while two services claim one", addresses, sorted(set(addresses)))
    server.deregister(instance)
    wait_for("a call to the address's new owner", partial(tcp, port), "cache")


def exposed_paths(rig: Rig) -> None:
    """an exposed path or check needs no certificate, and exposes nothing else"""
    server = rig.server(tokens=True)
    app = rig.serve(HttpApp("web"))
    port, public = new_port(), new_port()
    paths = [{"Path": "/metrics", "ListenerPort": port, "LocalPathPort": app.port}]
    sidecar = {"Port": public, "Proxy": {"Expose": {"Paths": paths, "Checks": True}}}
    check = {
        "CheckID": "up",
        "HTTP": f"http://{HOST}:{app.port}/health",
        "Interval": "1s",
    }
    service = {"Name": "web", "Address": HOST, "Port": app.port, "Check": check}
    server.api(
        "PUT",
        "agent/service/register",
        {**service, "Connect": {"SidecarService": sidecar}},
    )
    flags = ["--node", f"server-{server.http}", "--proxy", "web-sidecar-proxy"]
    flags += ["--grpc", f"{HOST}:{server.grpc}", "--token", server.secret]
    web = rig.envoy({"Service": "web", "Port": public}, flags)
    wait_for("the exposed path", partial(http, port, "/metrics"), "web")
    for path in ("/", "/metrics/more", "/metrics/../secret", "/health"):
        expect(path, http(port, path), "404")
    expect("the public listener, in plain text", http(public, "/metrics"), CLOSED)

    wait_for("listeners", lambda: len(web.listeners()), 3)
    (of_check,) = set(web.listeners()) - {port, public}
    wait_for("the exposed check", partial(http, of_check, "/health"), "web")
    expect("another path at the check's port", http(of_check, "/metrics"), "404")
    wait_for(
        "the check",
        lambda: server.api("GET", "agent/checks")["up"]["Status"],
        "passing",
    )


def limits(rig: Rig) -> None:
    """limits, outlier detection and timeouts reach Envoy"""
    server = rig.server()
    app = rig.serve(HttpApp("api"))
    server.config(
        "service-defaults",
        "api",
        Protocol="http",
        MaxInboundConnections=77,
        LocalConnectTimeoutMs=1500,
    )
    api = server.proxy(sidecar_of("api", app.port))
    defaults = {
        "Limits": {
            "MaxConnections": 11,
            "MaxPendingRequests": 12,
            "MaxConcurrentRequests": 1,
        },
        "PassiveHealthCheck": {"MaxFailures": 9, "Interval": "13s"},
    }
    server.config("service-defaults", "web", UpstreamConfig={"Defaults": defaults})
    to_api = upstream("api")
    web = server.proxy(sidecar_of("web", upstreams=[to_api]))
    call = partial(http, port_of(to_api))
    wait_for("a call", call, "api")
    for key, tree, want in (
        ("max_connections", web.clusters("api"), "11"),
        ("max_pending_requests", web.clusters("api"), "12"),
        ("consecutive_5xx", web.clusters("api"), "9"),
        ("interval", web.clusters("api"), "13s"),
        ("max_connections", api.listeners()[api.port], "77"),
        ("connect_timeout", api.clusters("local_app"), "1.500s"),
    ):
        expect(key, [str(value) for value in values_of(key, tree)], [want])

    with ThreadPoolExecutor() as pool:
        held = pool.submit(call, "/?hold")
        wait_for("a request is held", lambda: app.requests["/?hold"], 1)
        second = call()
        app.release.set()
        expect(
            "the held request, and a second", (held.result(), second), ("api", "503")
        )
    wait_for("a request afterwards", call, "api")
