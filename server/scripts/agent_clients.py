"""The scenarios of clients.py in which applications register themselves, and for `dig`."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from consul_cli import ConsulCli
from harness import (
    HOST,
    NODE,
    PATIENCE_S,
    Json,
    Server,
    Steps,
    consul,
    environment,
    fetch,
    find_tool,
    free_ports,
    running,
    wait_for,
)

AGENT = "host-1"

HCL_DEFINITION = """
service {
  name = "shop"
  id = "shop-1"
  port = PORT
  check {
    id = "shop-http"
    http = "http://localhost:PORT/"
    interval = "1s"
    header { X-Key = ["s3cret"] }
    deregister_critical_service_after = "10m"
  }
  connect {
    sidecar_service {
      proxy {
        upstreams = [{ destination_name = "db", local_bind_port = 9191 }]
      }
    }
  }
}
"""

PY_CONSUL = """
import consul, sys
client = consul.Consul(host="127.0.0.1", port=int(sys.argv[1]))
checks = [consul.Check.ttl("1h"), consul.Check.http(sys.argv[2], "1s", deregister="10m")]
client.agent.service.register(
    "shop", service_id="py-1", port=80, check=checks[0], extra_checks=checks[1:],
    connect={"sidecar_service": {}},
)
client.agent.check.ttl_pass("service:py-1:1", notes="fine")
client.agent.check.register("disk", consul.Check.ttl("1h"), service_id="py-1")
client.agent.check.ttl_warn("disk")
assert client.agent.checks()["disk"]["Status"] == "warning"
client.agent.check.deregister("disk")
for enable in (True, False):
    client.agent.service.maintenance("py-1", enable, "why not")
    client.agent.maintenance(enable)
assert len(client.agent.members()) == 2
assert client.agent.service_definition("py-1")["Port"] == 80
assert client.agent.connect.ca.leaf("shop")["Service"] == "shop"
"""

NPM_CONSUL = """
const Consul = require("consul");
const { agent } = new Consul({ host: "127.0.0.1", port: process.argv[1] });
(async () => {
  await agent.service.register({ name: "shop", id: "js-1", port: 80, check: { ttl: "1h" } });
  await agent.check.pass("service:js-1");
  const checks = [{ name: "up", http: process.argv[2], interval: "1s" }];
  await agent.service.register({ name: "shop", id: "js-2", port: 81, checks });
})();
"""

JOB = """
job "shop" {
  group "shop" {
    network {
      port "http" { static = PORT }
    }
    service {
      name = "shop"
      port = "http"
      check {
        type = "http"
        path = "/"
        interval = "1s"
        timeout = "1s"
      }
    }
    update { min_healthy_time = "1s" }
    task "serve" {
      driver = "raw_exec"
      config {
        command = "PYTHON"
        args = ["-m", "http.server", "--bind", "127.0.0.1", "PORT"]
      }
      resources {
        cpu = 20
        memory = 64
      }
    }
  }
}
"""

QUESTIONS = """
api.service.consul
api.service.consul AAAA
api.service.consul SRV
api.service.consul ANY
api.service.consul MX
api.service.consul SRV +tcp
A.B.api.service.DC1.consul
v2.api.service.consul
_api._v1.service.consul SRV
_api._tcp.consul SRV
_api._tcp.service.dc1.consul SRV
api.connect.consul SRV
down.service.consul
ghost.service.consul
n1.node.consul
n1.node.dc1.consul ANY
n1.node.consul TXT
n3.node.consul AAAA
ghost.node.consul
named.node.consul
outside.service.consul
outside.service.consul SRV
inside.service.consul
inside.service.consul SRV
0a010002.addr.dc1.consul
20010db8000000000000000000000004.addr.dc1.consul AAAA
-x 10.0.0.1
-x 10.1.0.2
-x 2001:db8::3
""".strip().splitlines()


def passing(server: Server, service: str = "shop") -> list[str]:
    rows = json.loads(fetch(server.port, f"/v1/health/service/{service}?passing"))
    return [row["Service"]["ID"] for row in rows]


def statuses(server: Server) -> dict[str, str]:
    checks = json.loads(fetch(server.port, f"/v1/health/node/{AGENT}"))
    return {check["CheckID"]: check["Status"] for check in checks}


def consul_services(program: str, agent: Server, backends: dict[str, int]) -> Steps:
    cli = ConsulCli(program, agent)
    checks = [{"tcp": f"localhost:{backends['b']}", "interval": "1s"}]
    sidecar = {
        "port": backends["a"],
        "check": {"name": "on", "ttl": "1h", "status": "passing"},
    }
    service = {"name": "shop", "id": "shop-2", "checks": checks}
    files = {
        "shop.hcl": HCL_DEFINITION.replace("PORT", str(backends["a"])),
        "shop.json": json.dumps(
            {"service": {**service, "connect": {"sidecar_service": sidecar}}}
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
            cli("services register", f"{folder}/{name}")
        yield (
            "services register, HCL and JSON",
            partial(passing, agent),
            ["shop-1", "shop-2"],
        )
        yield (
            "a sidecar that does not listen fails, and mirrors its service",
            lambda: [
                statuses(agent)[f"service:shop-1-sidecar-proxy:{n}"] for n in (1, 2)
            ],
            ["critical", "passing"],
        )
        cli("maint", "-enable", "-service=shop-1", "-reason=upgrade")
        yield "maint -service", partial(passing, agent), ["shop-2"]
        yield "maint lists it", lambda: "upgrade" in str(cli("maint")), True
        cli("maint", "-enable")
        yield "maint", partial(passing, agent), []
        cli("maint", "-disable")
        cli("maint", "-disable", "-service=shop-1")
        yield "maint -disable", partial(passing, agent), ["shop-1", "shop-2"]
        for name in files:
            cli("services deregister", f"{folder}/{name}")
    yield "services deregister", partial(statuses, agent), {"serfHealth": "passing"}
    members = [[AGENT, "alive", "client"], [NODE, "alive", "server"]]

    def listed() -> list[list[str]]:
        return sorted(
            [row.split()[column] for column in (0, 2, 3)] for row in cli("members")[1:]
        )

    yield "members", listed, members


def run_library(command: list[str], agent: Server, backends: dict[str, int]) -> None:
    arguments = [str(agent.port), f"http://localhost:{backends['a']}/"]
    subprocess.run(
        [*command, *arguments], env=environment(), timeout=PATIENCE_S, check=True
    )


def py_consul(python: str, agent: Server, backends: dict[str, int]) -> Steps:
    run_library([python, "-c", PY_CONSUL], agent, backends)
    yield "TTL and HTTP checks pass", partial(passing, agent), ["py-1"]


def npm_consul(node: str, agent: Server, backends: dict[str, int]) -> Steps:
    run_library([node, "-e", NPM_CONSUL], agent, backends)
    yield "TTL and HTTP checks pass", partial(passing, agent), ["js-1", "js-2"]


def nomad(program: str, agent: Server, _: dict[str, int]) -> Steps:
    http, rpc, serf, port = free_ports(4)
    # Its cloud fingerprinters would call metadata addresses.
    denied = "env_aws,env_gce,env_azure,env_digitalocean"
    config = {
        "bind_addr": HOST,
        "advertise": dict.fromkeys(("http", "rpc", "serf"), HOST),
        "ports": {"http": http, "rpc": rpc, "serf": serf},
        "disable_update_check": True,
        "server": {"enabled": True, "bootstrap_expect": 1},
        "client": {
            "enabled": True,
            "network_interface": "lo",
            "preferred_address_family": "ipv4",
            "cpu_total_compute": 1000,
            "options": {"fingerprint.denylist": denied, "driver.allowlist": "raw_exec"},
        },
        "plugin": {"raw_exec": {"config": {"enabled": True}}},
        "consul": {"address": agent.address},
    }
    job = JOB.replace("PORT", str(port)).replace("PYTHON", sys.executable)

    def cli(*words: str, stdin: str = "") -> None:
        subprocess.run(
            [program, *words],
            env={**environment(), "NOMAD_ADDR": f"http://{HOST}:{http}"},
            input=stdin,
            text=True,
            stdout=subprocess.DEVNULL,
            timeout=PATIENCE_S,
            check=True,
        )

    def of_nomad(path: str, key: str) -> list[Json]:
        return [row[key] for row in json.loads(fetch(http, f"/v1/{path}"))]

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        command = [program, "agent", "-config=nomad.json", f"-data-dir={folder}"]
        process = stack.enter_context(
            running(command, {"nomad.json": json.dumps(config)})
        )
        # If its client asks before its server has a keyring, it waits up to 30 s to ask again.
        process.wait_until_ready(lambda: of_nomad("nodes", "Status") == ["ready"], 90)
        yield "its own checks pass", lambda: len(passing(agent, "nomad-client")), 1
        cli("job", "run", "-detach", "-", stdin=job)
        try:
            yield "a job's service becomes healthy", lambda: len(passing(agent)), 1
            yield (
                "its deployment succeeds",
                partial(of_nomad, "deployments", "Status"),
                ["successful"],
            )
        finally:
            cli("job", "stop", "-detach", "shop")
        yield (
            "a stopped job's service goes",
            lambda: fetch(agent.port, "/v1/catalog/service/shop"),
            "[]",
        )
        yield (
            "its task ends",
            partial(of_nomad, "allocations", "ClientStatus"),
            ["complete"],
        )
        # Run as root, it has mounted folders for the task.
        cli("system", "gc")
        wait_for(
            "the task's folders", lambda: any(Path(folder, "alloc").iterdir()), False
        )


def register_samples(server: Server) -> None:
    meta = {"zone": "a", "rfc1035-text": "as it is"}
    tags = ["v1", "a.b"]
    proxy = {"Kind": "connect-proxy", "Proxy": {"DestinationServiceName": "api"}}
    samples: list[tuple[str, str, Json, str]] = [
        ("n1", "10.0.0.1", {"Service": "api", "Tags": tags}, "passing"),
        (
            "n1",
            "10.0.0.1",
            {"Service": "inside", "Address": "n2.node.consul"},
            "passing",
        ),
        (
            "n2",
            "10.0.0.2",
            {"Service": "api", "Address": "10.1.0.2", "Tags": tags},
            "warning",
        ),
        ("n3", "2001:db8::3", {"Service": "api"}, "passing"),
        ("n4", "10.0.0.4", {"Service": "api", "Address": "2001:db8::4"}, "passing"),
        ("n4", "10.0.0.4", {"Service": "sidecar", **proxy}, "passing"),
        ("n5", "10.0.0.5", {"Service": "api"}, "critical"),
        ("n5", "10.0.0.5", {"Service": "down"}, "critical"),
        ("named", "host.example", {"Service": "outside"}, "passing"),
    ]
    for node, address, service, status in samples:
        service = {**service, "Port": 80, "Weights": {"Passing": 7, "Warning": 3}}
        check = {"Name": "up", "Status": status}
        server.register(
            {
                "Node": node,
                "Address": address,
                "NodeMeta": meta,
                "Service": service,
                "Check": check,
            }
        )


def dig(program: str, server: Server, _: dict[str, int], tools: Path | None) -> Steps:
    (ours,) = re.findall(r"serving DNS on \S+:(\d+)", server.process.output())
    (theirs,) = free_ports(1)

    def records(port: object, question: str) -> list[str]:
        """The status and every record in any order, but for the serial number of the zone."""
        words = [program, f"@{HOST}", "-p", str(port), *question.split()]
        text = subprocess.check_output(words, text=True, timeout=PATIENCE_S)
        lines = [
            line for line in text.splitlines() if line and not line.startswith(";")
        ]
        lines = [
            re.sub(r"\d{10}", "SERIAL", line) if "SOA" in line else line
            for line in lines
        ]
        return re.findall(r"status: (\w+)", text) + sorted(
            " ".join(x.split()) for x in lines
        )

    with consul(find_tool("consul", tools), dns=theirs) as real:
        for each in (server, real):
            register_samples(each)
        for question in QUESTIONS:
            yield question, partial(records, ours, question), records(theirs, question)
