"""Servers and Envoys for one case, all on loopback."""

from __future__ import annotations

import json
import re
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from backends import HttpApp, Listener, TcpApp, new_port
from calls import expect
from harness import (
    HOST,
    PATIENCE_S,
    Failure,
    Json,
    Process,
    environment,
    fetch,
    running,
    wait_for,
)

NODE = "host-1"
ADMIN_SECRET = "the-secret-of-the-admin"
ADMIN_RULES = {
    "NodePrefix": {"": "write"},
    "ServicePrefix": {"": "write"},
    "Mesh": "write",
    "Operator": "write",
}
TYPES = ("cluster", "endpoint", "listener", "route", "secret")

L = TypeVar("L", bound=Listener)


def upstream(name: str, **settings: Json) -> Json:
    return {"DestinationName": name, "LocalBindPort": new_port(), **settings}


def port_of(each: Json) -> int:
    return int(each["LocalBindPort"])


def sidecar_of(
    name: str, app: int = 0, upstreams: Sequence[Json] = (), **proxy: Json
) -> Json:
    """The registration of a sidecar, in front of the application on port `app`."""
    port = new_port()
    return {
        "Kind": "connect-proxy",
        "ID": f"proxy-{port}",
        "Service": f"{name}-sidecar-proxy",
        "Address": HOST,
        "Port": port,
        "Proxy": {
            "DestinationServiceName": name,
            "LocalServicePort": app or new_port(),
            "Upstreams": list(upstreams),
            **proxy,
        },
    }


def values_of(key: str, tree: Json) -> Iterator[Json]:
    """Every value under that key, at any depth."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


@dataclass
class Envoy:
    process: Process
    admin: int
    service: Json

    @property
    def port(self) -> int:
        return int(self.service["Port"])

    def wait_until_ready(self) -> None:
        self.process.wait_until_ready(lambda: fetch(self.admin, "/ready"))

    def stat(self, pattern: str) -> int:
        """The sum of the counters and gauges whose names end with this regex."""
        text = fetch(self.admin, "/stats")
        return sum(map(int, re.findall(rf"(?:{pattern}): (\d+)$", text, re.MULTILINE)))

    def dump(self, resource: str) -> list[Json]:
        text = fetch(self.admin, f"/config_dump?resource={resource}")
        return list(json.loads(text).get("configs", []))

    def clusters(self, service: str) -> list[Json]:
        """The active clusters whose names have this service's as a label."""
        clusters = [each["cluster"] for each in self.dump("dynamic_active_clusters")]
        return [each for each in clusters if service in re.split("[.~]", each["name"])]

    def listeners(self) -> dict[int, Json]:
        """The active listeners, by port."""
        states = values_of("active_state", self.dump("dynamic_listeners"))
        listeners = [state["listener"] for state in states]
        return {
            next(values_of("port_value", each["address"])): each for each in listeners
        }

    def warming(self) -> int:
        return self.stat("warming_clusters|total_listeners_warming")

    def leaf_serials(self) -> set[str]:
        chains = list(values_of("cert_chain", json.loads(fetch(self.admin, "/certs"))))
        return set(values_of("serial_number", chains))

    def wait_for_new_leaf(self, old: set[str]) -> None:
        def has_only_new() -> bool:
            serials = self.leaf_serials()
            return bool(serials) and not serials & old

        wait_for("a new leaf", has_only_new, True)


@dataclass
class Server:
    rig: Rig
    process: Process
    http: int
    grpc: int
    secret: str
    # The file of roots by which to verify it, if it serves TLS.
    ca: Path | None

    def call(self, method: str, path: str, body: Json = None) -> tuple[int, str]:
        connection = HTTPConnection(HOST, self.http, PATIENCE_S)
        if self.ca:
            tls = ssl.create_default_context(cafile=self.ca)
            connection = HTTPSConnection(
                HOST, self.http, timeout=PATIENCE_S, context=tls
            )
        with closing(connection):
            headers = {"X-Consul-Token": self.secret} if self.secret else {}
            connection.request(
                method, path, None if body is None else json.dumps(body), headers
            )
            response = connection.getresponse()
            return response.status, response.read().decode()

    def api(self, method: str, path: str, body: Json = None) -> Json:
        status, text = self.call(method, f"/v1/{path}", body)
        if status != 200:
            raise HTTPException(f"{method} {path} gave {status}: {text:.300}")
        return json.loads(text or "null")

    def metric(self, name: str, kind: str = "") -> int:
        """One series of the xDS metrics, or the sum over all types."""
        labels = re.escape(f'{{type="{kind}"}}') if kind else r"(?:\{.*\})?"
        _, text = self.call("GET", "/metrics")
        found = re.findall(rf"^watchpost_xds_{name}{labels} (\d+)$", text, re.MULTILINE)
        if not found:
            raise Failure(f"/metrics lacks watchpost_xds_{name} {kind}")
        return sum(map(int, found))

    def sent(self) -> dict[str, int]:
        return {kind: self.metric("resources_sent_total", kind) for kind in TYPES}

    def sent_since(self, before: dict[str, int]) -> set[str]:
        return {kind for kind, count in self.sent().items() if count != before[kind]}

    def register(self, service: Json, status: str = "passing") -> None:
        check = {
            "Name": f"{service['ID']}-up",
            "ServiceID": service["ID"],
            "Status": status,
        }
        body = {"Node": NODE, "Address": HOST, "Service": service, "Check": check}
        self.api("PUT", "catalog/register", body)

    def deregister(self, service: Json) -> None:
        self.api(
            "PUT", "catalog/deregister", {"Node": NODE, "ServiceID": service["ID"]}
        )

    def config(self, kind: str, name: str, **fields: Json) -> None:
        self.api("PUT", "config", {"Kind": kind, "Name": name, **fields})

    def speaks(self, protocol: str, *services: str) -> None:
        for service in services:
            self.config("service-defaults", service, Protocol=protocol)

    def intend(self, action: str, source: str, *destinations: str) -> None:
        for destination in destinations:
            pair = f"source={quote(source)}&destination={quote(destination)}"
            self.api("PUT", f"connect/intentions/exact?{pair}", {"Action": action})

    def token_for(self, service: Json) -> str:
        """Creates a token, named by the proxy's ID, with only the access that it needs."""
        name = service.get("Proxy", {}).get(
            "DestinationServiceName", service["Service"]
        )
        rules: Json = {
            "Service": {name: "write"},
            "ServicePrefix": {"": "read"},
            "NodePrefix": {"": "read"},
        }
        if service["Kind"] == "mesh-gateway":
            rules["Mesh"] = "write"
        secret = f"the-secret-of-{service['ID']}"
        self.api(
            "POST", "tokens", {"Name": service["ID"], "Secret": secret, "Rules": rules}
        )
        return secret

    def identity(self, service: str, serves: bool = False) -> ssl.SSLContext:
        """TLS with a service's leaf, as an application without a sidecar has it."""
        leaf = self.api("GET", f"agent/connect/ca/leaf/{quote(service)}")
        file = self.rig.folder / "leaf.pem"
        file.write_text(f"{leaf['CertPEM']}\n{leaf['PrivateKeyPEM']}", encoding="utf-8")
        tls = ssl.SSLContext(
            ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT
        )
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(cadata=self.roots())
        tls.load_cert_chain(file)
        return tls

    def roots(self) -> str:
        return self.call("GET", "/v1/connect/ca/roots?pem")[1]

    def proxy(self, service: Json, via: Sequence[int] = ()) -> Envoy:
        """Registers a proxy and starts its Envoy, which dials the ports `via` if there are any."""
        self.register(service)
        flags = ["--node", NODE, "--proxy", service["ID"]]
        for port in via or [self.grpc]:
            flags += ["--grpc", f"{HOST}:{port}"]
        if self.secret:
            flags += ["--token", self.token_for(service)]
        if self.ca:
            flags += ["--tls-ca", str(self.ca)]
        return self.rig.envoy(service, flags)

    def tcp_service(self, name: str) -> Envoy:
        """An application and its sidecar."""
        app = self.rig.serve(TcpApp(name))
        return self.proxy(sidecar_of(name, app.port))

    def http_service(self, name: str, version: str = "") -> Envoy:
        """The same for HTTP. With a version, that is what the application answers."""
        self.speaks("http", name)
        app = self.rig.serve(HttpApp(version or name))
        return self.proxy({**sidecar_of(name, app.port), "Meta": {"version": version}})

    def native_service(self, name: str, answer: str = "") -> Json:
        """A tcp application that ends TLS itself, where only the caller's Envoy is on trial."""
        app = self.rig.serve(TcpApp(answer or name, self.identity(name, serves=True)))
        service = {"ID": f"native-{app.port}", "Service": name, "Port": app.port}
        service["Connect"] = {"Native": True}
        self.register(service)
        return service

    def gateway(self, kind: str) -> Envoy:
        return self.proxy(
            {
                "Kind": kind,
                "ID": kind,
                "Service": kind,
                "Address": HOST,
                "Port": new_port(),
            }
        )


@dataclass
class Rig:
    server_program: str
    envoy_program: str
    folder: Path
    stack: ExitStack
    seed: int
    expects_rejections: bool = False
    servers: list[Server] = field(default_factory=list)
    envoys: list[Envoy] = field(default_factory=list)

    def serve(self, listener: L) -> L:
        self.stack.enter_context(listener.serving())
        return listener

    def start(self, command: list[str], files: dict[str, str]) -> Process:
        process = self.stack.enter_context(running(command, files))
        # How they shut down is not on trial here, and the last member of a cluster takes long.
        self.stack.callback(process.kill)
        return process

    def server(
        self,
        *flags: str,
        tokens: bool = False,
        http: int = 0,
        grpc: int = 0,
        ca: Path | None = None,
    ) -> Server:
        """With tokens, a call that no intention allows is denied."""
        http, grpc = http or new_port(), grpc or new_port()
        command = [self.server_program, "serve", "--node", f"server-{http}", *flags]
        command += ["--http", f"{HOST}:{http}", "--grpc", f"{HOST}:{grpc}"]
        command += ["--tokens", "tokens.json"] * tokens
        admin = {"Name": "admin", "Secret": ADMIN_SECRET, "Rules": ADMIN_RULES}
        process = self.start(command, {"tokens.json": json.dumps([admin])})
        server = Server(self, process, http, grpc, ADMIN_SECRET if tokens else "", ca)
        self.servers.append(server)
        if "--cluster" not in flags:
            process.wait_until_ready(
                lambda: server.api("GET", "connect/ca/roots")["Roots"]
            )
        return server

    def cluster(self) -> list[Server]:
        ports = [new_port() for _ in range(3)]
        flags = [
            "--data-dir",
            "data",
            "--cluster",
            ",".join(f"{HOST}:{port}" for port in ports),
        ]
        members = [self.server(*flags, grpc=port) for port in ports]

        def have_joined() -> bool:
            path = "health/service/consul?passing"
            return all(len(each.api("GET", path)) == len(members) for each in members)

        members[0].process.wait_until_ready(have_joined)
        return members

    def watchpost(self, *words: str) -> str:
        done = subprocess.run(
            [self.server_program, *words],
            env=environment(),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        if done.returncode:
            raise Failure(f"watchpost {words[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def envoy(self, service: Json, flags: list[str]) -> Envoy:
        """Starts Envoy on the bootstrap that these flags print, and does not wait for it.

        Its drain time is the default. A short one would cut calls while a case is still counting them.
        """
        admin = new_port()
        bootstrap = self.watchpost(
            "envoy-bootstrap", "--admin", f"{HOST}:{admin}", *flags
        )
        command = [
            self.envoy_program,
            "--config-path",
            "bootstrap.json",
            "--log-level",
            "warn",
        ]
        command += ["--concurrency", "1", "--disable-hot-restart"]
        envoy = Envoy(
            self.start(command, {"bootstrap.json": bootstrap}), admin, service
        )
        self.envoys.append(envoy)
        return envoy

    def settle(self) -> None:
        """Waits until every Envoy has its whole configuration."""
        for envoy in self.envoys:
            envoy.wait_until_ready()
            wait_for("clusters and listeners that are warming", envoy.warming, 0)

    def check_health(self) -> None:
        """What must hold at the end of every case."""
        for server in self.servers:
            if "panicked at" in server.process.output():
                raise server.process.failure("panicked")
        if self.expects_rejections:
            return
        for envoy in self.envoys:
            expect("updates that Envoy rejected", envoy.stat("update_rejected"), 0)
        for server in self.servers:
            if not server.process.was_killed:
                expect("rejections counted", server.metric("rejections_total"), 0)

    def logs(self) -> str:
        """The end of what each program has written."""
        named = [(f"server {each.http}", each.process) for each in self.servers]
        named += [
            (f"Envoy of {each.service['Service']}", each.process)
            for each in self.envoys
        ]
        return "\n".join(
            f"  {name}: {line:.500}"
            for name, process in named
            for line in process.output().splitlines()[-5:]
        )
