"""The xDS stream: warming, reconnects, rejections, secrets and tokens."""

from __future__ import annotations

import socket
import subprocess
import time
from functools import partial
from pathlib import Path

from backends import Relay, TcpApp, new_port
from calls import CLOSED, REFUSED, ask, connect, expect, steady, tcp
from harness import HOST, PATIENCE_S, Failure, Json, wait_for
from rig import NODE, Envoy, Rig, Server, port_of, sidecar_of, upstream

# Under the 15 s after which an Envoy with default settings stops warming by itself.
WARMING_S = 10.0
# How long to watch for something that must not happen.
QUIET_S = 1.0
CONNECTED = r"control_plane\.connected_state"
LISTENER_CHANGES = "listener_(?:added|modified|removed|in_place_updated)"


def timeouts(envoy: Envoy, service: str) -> list[str]:
    return [cluster["connect_timeout"] for cluster in envoy.clusters(service)]


def set_upstreams(server: Server, envoy: Envoy, *upstreams: Json) -> None:
    envoy.service["Proxy"]["Upstreams"] = upstreams
    server.register(envoy.service)


def new_timeout(rig: Rig) -> None:
    """a cluster whose connect timeout alone changes does not stay warming"""
    server = rig.server()
    server.tcp_service("db")
    db = upstream("db")
    web = server.proxy(sidecar_of("web", upstreams=[db]))
    call = partial(tcp, port_of(db))
    wait_for("a call", call, "db")
    for timeout in ("7s", "8s", "7s"):
        server.config("service-resolver", "db", ConnectTimeout=timeout)
        wait_for(
            "the active cluster", partial(timeouts, web, "db"), [timeout], WARMING_S
        )
        wait_for("what is warming", web.warming, 0, WARMING_S)
        expect("a call", call(), "db")


def reconnects(rig: Rig) -> None:
    """Envoy converges at another server, which sends no listener that it has"""
    first, second, writer = rig.cluster()
    for name in ("db", "cache", "queue"):
        writer.native_service(name)
    servers = [first, second]
    relays = [rig.serve(Relay(server.grpc)) for server in servers]
    relays[1].cut()
    db, cache, queue = map(upstream, ("db", "cache", "queue"))
    web = writer.proxy(
        sidecar_of("web", upstreams=[db, cache]), via=[it.port for it in relays]
    )

    def wait_for_calls(*upstreams: Json) -> None:
        rig.settle()
        for each in upstreams:
            wait_for("a call", partial(tcp, port_of(each)), each["DestinationName"])

    def move() -> int:
        """Lets Envoy reach only the other server. Gives the listeners sent by that so far."""
        relays[0].cut()
        wait_for("streams at the old server", partial(servers[0].metric, "streams"), 0)
        servers.reverse()
        relays.reverse()
        before = servers[0].sent()["listener"]
        relays[0].is_open = True
        wait_for("streams at the new server", partial(servers[0].metric, "streams"), 1)
        return before

    def expect_listeners(count: int, before: int) -> None:
        time.sleep(QUIET_S / 2)
        expect("listeners sent", servers[0].sent()["listener"] - before, count)

    wait_for_calls(db, cache)
    kept = rig.stack.enter_context(connect(port_of(db)))
    expect("a connection to keep", ask(kept), "db")

    # An upstream is removed while Envoy is away.
    relays[0].cut()
    set_upstreams(writer, web, db)
    second.api("GET", f"catalog/node/{NODE}")
    before = move()
    wait_for("the removed listener", partial(tcp, port_of(cache)), REFUSED)
    wait_for("the removed cluster", partial(web.clusters, "cache"), [])
    expect_listeners(0, before)

    # The stream breaks between a changed cluster and its endpoints, which have not changed.
    relays[0].stall_at = b"ClusterLoadAssignment"
    writer.config("service-resolver", "db", ConnectTimeout="7s")
    wait_for("the changed cluster is warming", partial(web.stat, "warming_clusters"), 1)
    before = move()
    wait_for("the changed cluster", partial(timeouts, web, "db"), ["7s"], WARMING_S)
    wait_for_calls(db)
    expect_listeners(0, before)

    # The same for a new cluster, whose listener is the only one to send.
    relays[0].stall_at = b"ClusterLoadAssignment"
    set_upstreams(writer, web, db, queue)
    wait_for("the new cluster is warming", partial(web.stat, "warming_clusters"), 1)
    before = move()
    wait_for_calls(db, queue)
    expect_listeners(1, before)

    # The server dies.
    relays[1].is_open = True
    before = servers[1].sent()["listener"]
    servers.pop(0).process.kill()
    wait_for("streams at the survivor", partial(servers[0].metric, "streams"), 1)
    wait_for(
        "a write",
        lambda: writer.config("service-resolver", "db", ConnectTimeout="8s"),
        None,
    )
    wait_for("a change at the survivor", partial(timeouts, web, "db"), ["8s"])
    wait_for_calls(db, queue)
    expect_listeners(0, before)
    expect("the connection that was kept", ask(kept), "db")


def rejection(rig: Rig) -> None:
    """after a rejection, resends stop, other updates flow, and a repair arrives"""
    rig.expects_rejections = True
    server = rig.server()
    for name in ("db", "cache", "queue"):
        server.native_service(name)
    db, cache, queue = map(upstream, ("db", "cache", "queue"))
    web = server.proxy(sidecar_of("web", rig.serve(TcpApp("web")).port))
    inbound = partial(tcp, web.port, server.identity("caller"))
    wait_for("a call to web", inbound, "web")
    rejections = partial(server.metric, "rejections_total", "listener")

    rig.stack.enter_context(socket.create_server((HOST, port_of(db))))
    set_upstreams(server, web, db, cache)
    wait_for("a rejection is counted", lambda: rejections() > 0, True)
    wait_for(
        "its reason is logged",
        lambda: "already in use" in server.process.output(),
        True,
    )
    wait_for("the listener that came with it", partial(tcp, port_of(cache)), "cache")
    time.sleep(QUIET_S)
    if (count := rejections()) > 2:
        raise Failure(
            f"a listener should be retried once, but was rejected {count} times"
        )

    server.intend("deny", "caller", "web")
    wait_for("a later intention", inbound, CLOSED)
    set_upstreams(server, web, db, cache, queue)
    wait_for("a later upstream", partial(tcp, port_of(queue)), "queue")
    repaired = upstream("db")
    set_upstreams(server, web, repaired, cache, queue)
    wait_for("the repaired listener", partial(tcp, port_of(repaired)), "db")
    expect("rejections in the end", rejections(), count)
    expect("rejections by Envoy's count", web.stat("update_rejected"), count)


def rotation(rig: Rig) -> None:
    """new leaves and roots break no call, and only secrets are sent"""
    server = rig.server("--proxy-grace", "1ms")
    relay = rig.serve(Relay(server.grpc))
    db = server.tcp_service("db")
    to_db = upstream("db")
    web = server.proxy(sidecar_of("web", upstreams=[to_db]), via=[relay.port])
    call = partial(tcp, port_of(to_db))
    rig.settle()
    wait_for("a call", call, "db")
    listener_changes = [envoy.stat(LISTENER_CHANGES) for envoy in (web, db)]

    def active_root() -> str:
        return str(server.api("GET", "connect/ca/roots")["ActiveRootID"])

    with connect(port_of(to_db)) as kept, steady([call, partial(ask, kept)], {"db"}):
        # A proxy that has been away for longer than the grace period gets a new leaf.
        sent, serials = server.sent(), web.leaf_serials()
        relay.cut()
        wait_for("streams", partial(server.metric, "streams"), 1)
        time.sleep(QUIET_S / 2)
        relay.is_open = True
        web.wait_for_new_leaf(serials)
        time.sleep(QUIET_S / 2)
        # A new stream's subscription to endpoints is always answered.
        expect(
            "sent for a new leaf", server.sent_since(sent) - {"endpoint"}, {"secret"}
        )

        for rotate in (
            partial(server.api, "POST", "connect/ca/rotate?notice=2s"),
            partial(
                rig.watchpost,
                "ca",
                "rotate",
                "--notice=2s",
                f"--http={HOST}:{server.http}",
            ),
        ):
            sent, root, roots = server.sent(), active_root(), server.roots()
            leaves = [(envoy, envoy.leaf_serials()) for envoy in (web, db)]
            rotate()
            expect("the root that signs during the notice", active_root(), root)
            expect("the new root is published at once", server.roots() != roots, True)
            for envoy, serials in leaves:
                envoy.wait_for_new_leaf(serials)
            expect("the new root signs", active_root() != root, True)
            expect("sent for a new root", server.sent_since(sent), {"secret"})
    changes = [envoy.stat(LISTENER_CHANGES) for envoy in (web, db)]
    expect("changes of listeners", changes, listener_changes)


def deleted_token(rig: Rig) -> None:
    """a deleted token ends the stream, and Envoy keeps serving"""
    server = rig.server(tokens=True)
    server.intend("allow", "web", "db")
    server.tcp_service("db")
    db, cache = upstream("db"), upstream("cache")
    web = server.proxy(sidecar_of("web", upstreams=[db]))
    call = partial(tcp, port_of(db))
    rig.settle()
    wait_for("a call", call, "db")
    expect("streams", server.metric("streams"), 2)
    with connect(port_of(db)) as kept, steady([call, partial(ask, kept)], {"db"}):
        server.api("DELETE", f"tokens/{web.service['ID']}")
        wait_for("streams", partial(server.metric, "streams"), 1)
        wait_for("Envoy is connected", partial(web.stat, CONNECTED), 0)
        set_upstreams(server, web, db, cache)
        attempts = partial(web.stat, r"cluster\.local_agent\.upstream_rq_total")
        before = attempts()
        wait_for("Envoy tries again", lambda: attempts() > before, True)
        time.sleep(QUIET_S / 2)
        expect("a listener added since", tcp(port_of(cache)), REFUSED)
        server.token_for(web.service)
        wait_for(
            "it, with the token back", lambda: port_of(cache) in web.listeners(), True
        )


def openssl_certificate(folder: Path, name: str, *flags: str) -> Path:
    """Writes NAME.pem and NAME.key."""
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-days",
        "2",
        "-subj",
        f"/CN={name}",
    ]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", f"{name}.pem", "-keyout", f"{name}.key", *flags]
    subprocess.run(
        command, cwd=folder, capture_output=True, timeout=PATIENCE_S, check=True
    )
    return folder / f"{name}.pem"


def over_tls(rig: Rig) -> None:
    """the stream runs over TLS, and Envoy verifies the server"""
    ca, other_ca = (
        openssl_certificate(rig.folder, name) for name in ("ca", "other-ca")
    )

    def serve(name: str, san: str) -> Server:
        signed = [
            "-CA",
            "ca.pem",
            "-CAkey",
            "ca.key",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        pem = openssl_certificate(
            rig.folder, name, *signed, "-addext", f"subjectAltName={san}"
        )
        flags = [
            f"--tls-cert={pem}",
            f"--tls-key={pem.with_suffix('.key')}",
            f"--tls-ca={ca}",
        ]
        return rig.server(*flags, tokens=True, ca=ca)

    server = serve("server", f"IP:{HOST}")
    server.intend("allow", "web", "db")
    server.tcp_service("db")
    db = upstream("db")
    web = server.proxy(sidecar_of("web", upstreams=[db]))
    wait_for("a call", partial(tcp, port_of(db)), "db")

    flags = ["--node", NODE, "--proxy", web.service["ID"], "--token", server.secret]
    flags += ["--grpc", f"{HOST}:{server.grpc}", "--tls-ca", str(other_ca)]
    wary = rig.envoy(web.service, flags)
    wait_for(
        "another CA is refused", lambda: wary.stat(r"ssl\.fail_verify_error") > 0, True
    )
    expect("streams", server.metric("streams"), 2)


def sidecar_for(rig: Rig) -> None:
    """--sidecar-for finds the proxy, and Envoy waits for one that is not registered yet"""
    server = rig.server(tokens=True)
    server.intend("allow", "web", "db")
    flags = [
        "--node",
        NODE,
        "--grpc",
        f"{HOST}:{server.grpc}",
        "--token",
        server.secret,
    ]
    db = upstream("db")
    web = sidecar_of("web", upstreams=[db])
    early = rig.envoy(web, [*flags, "--proxy", web["ID"]])

    flags += ["--http", f"{HOST}:{server.http}"]
    for instance in ("db-1", "db-2"):
        server.register({"ID": instance, "Service": "db"})
        service = sidecar_of(
            "db", rig.serve(TcpApp(instance)).port, DestinationServiceID=instance
        )
        server.register(service, "passing" if instance == "db-2" else "critical")
    rig.envoy(service, [*flags, "--sidecar-for", "db-2"])

    wait_for("Envoy is connected", partial(early.stat, CONNECTED), 1)
    time.sleep(QUIET_S / 2)
    expect("updates before it is registered", early.stat("[cl]ds.update_success"), 0)
    server.register(web)
    wait_for("a call", partial(tcp, port_of(db)), "db-2")

    try:
        rig.watchpost(
            "envoy-bootstrap",
            *flags,
            "--sidecar-for=db-3",
            f"--admin={HOST}:{new_port()}",
        )
    except Failure as error:
        expect(f"the error names the instance ({error})", "db-3" in str(error), True)
    else:
        raise Failure("a bootstrap was printed for an instance without a sidecar")
