"""What the server's scripts and its benchmark share: programs, ports, requests and waiting."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
NODE = "watchpost-1"
PATIENCE_S = 30.0
INSTALL = "micromamba create -p DIR -c conda-forge consul=1.7.3 prometheus traefik grpcurl nomad"

Json = Any
T = TypeVar("T")
# A scenario yields its steps: what each shows, how to look, and what must come to be seen.
Steps = Generator[tuple[str, Callable[[], object], object], None, None]


class Failure(Exception):
    """A program did not do what it should."""


FAULTS = (Failure, OSError, HTTPException, subprocess.SubprocessError)


def run_main(main: Callable[[], int]) -> None:
    # As an exception, SIGTERM too stops the programs that were started.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except FAULTS as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def option_parser(
    description: str | None, tools: bool = True, server: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    if server:
        add("--server", type=Path, metavar="PATH", help="the watchpost program (default: build it)")
    if tools:
        add("--tools", type=Path, metavar="DIR", help="where to look for programs before PATH")
    return parser


def find_server(given: Path | None, release: bool = False) -> str:
    if given:
        if not (given.is_file() and os.access(given, os.X_OK)):
            raise Failure(f"--server {given} is not a program")
        return str(given.resolve())
    if shutil.which("cargo") is None:
        raise Failure("cargo is not installed; give --server PATH")
    command = ["cargo", "build", "-p", "watchpost-server"] + ["--release"] * release
    command.append("--message-format=json-render-diagnostics")
    built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    for message in map(json.loads, built.stdout.splitlines()):
        if message.get("executable") and message["target"]["name"] == "watchpost":
            return str(message["executable"])
    raise Failure("cargo built no watchpost program")


def find_tool(name: str, tools: Path | None) -> str:
    found = (tools and shutil.which(name, path=tools)) or shutil.which(name)
    if not found:
        where = f"in {tools} or on PATH" if tools else "on PATH"
        raise Failure(f"{name} is not {where}; run `{INSTALL}` and give --tools DIR/bin")
    return os.path.abspath(found)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def environment() -> dict[str, str]:
    """Ours, without the settings that could send a program to another server or a proxy."""
    foreign = re.compile(r"(CONSUL|NOMAD|TRAEFIK|WATCHPOST)_.*|.*_PROXY", re.IGNORECASE)
    kept = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    return {**kept, "CHECKPOINT_DISABLE": "1"}


def wait_for(what: str, look: Callable[[], T], want: T, seconds: float = PATIENCE_S) -> None:
    """Polls until `look` gives `want`. It may fail to connect meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        seen: object
        try:
            if (seen := look()) == want:
                return
        except (OSError, HTTPException) as error:
            seen = error
        if time.monotonic() > deadline:
            raise Failure(f"{what}: want {want!r}, but after {seconds:g} s it is {seen!r}")
        time.sleep(0.02)


def fetch(port: int, path: str, body: Json = None, *, method: str = "", secret: str = "") -> str:
    """By default GETs the path, or PUTs the body to it. Any status but 200 is an error."""
    with closing(HTTPConnection(HOST, port, timeout=PATIENCE_S)) as connection:
        usual, data = ("GET", None) if body is None else ("PUT", json.dumps(body))
        method = method or usual
        connection.request(method, path, data, {"X-Consul-Token": secret} if secret else {})
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise HTTPException(f"{method} {path} gave {response.status}: {text:.200}")
    return text


@dataclass
class Process:
    handle: subprocess.Popen[bytes]
    name: str
    log: Path
    was_killed: bool = False

    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def failure(self, problem: str) -> Failure:
        return Failure(f"{self.name} {problem}; its output ends:\n{self.output()[-2000:]}")

    def wait_until_ready(self, ready: Callable[[], object], seconds: float = PATIENCE_S) -> None:
        def look() -> bool:
            if self.handle.poll() is not None:
                raise Failure(f"it exited with status {self.handle.returncode}")
            return bool(ready())

        try:
            wait_for("ready", look, True, seconds)
        except Failure as error:
            raise self.failure(f"did not start ({error})") from None

    def kill(self) -> None:
        self.was_killed = True
        self.handle.kill()
        self.handle.wait()

    def stop(self) -> int:
        """Sends SIGTERM, kills the process if that does not end it, and returns its status."""
        self.handle.terminate()
        try:
            return self.handle.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.handle.kill()
            return self.handle.wait()


@contextmanager
def running(command: list[str], files: dict[str, str] | None = None) -> Iterator[Process]:
    """Runs a command in a temporary directory that holds `files`, until the block ends."""
    with tempfile.TemporaryDirectory(prefix="watchpost-") as directory:
        for name, text in (files or {}).items():
            Path(directory, name).write_text(text, encoding="utf-8")
        log = Path(directory, "output.log")
        with log.open("wb") as sink:
            handle = subprocess.Popen(
                command, cwd=directory, env=environment(),
                stdin=subprocess.DEVNULL, stdout=sink, stderr=sink,
            )  # fmt: skip
        process = Process(handle, Path(command[0]).name, log)
        try:
            yield process
        finally:
            process.stop()


@dataclass
class Server:
    process: Process
    port: int

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def register(self, body: Json) -> None:
        fetch(self.port, "/v1/catalog/register", body)

    def cpu_seconds(self) -> float:
        """From Linux's CPU clock for the process, which counts all its threads in nanoseconds."""
        return time.clock_gettime(~self.process.handle.pid << 3 | 2)

    def wait_until_idle(self, seconds: float = PATIENCE_S) -> None:
        def is_idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.05)
            return self.cpu_seconds() - before < 0.001

        wait_for("the server to be idle", is_idle, True, seconds)

    def gauges(self, *names: str) -> list[int]:
        """Watchpost's metrics of these names, from one scrape."""
        found = dict(re.findall(r"^watchpost_(\w+) (\d+)$", fetch(self.port, "/metrics"), re.M))
        if missing := set(names) - set(found):
            raise Failure(f"/metrics lacks {sorted(missing)}")
        return [int(found[name]) for name in names]


@contextmanager
def watchpost(
    program: str, *flags: str, node: str = NODE, role: str = "serve"
) -> Iterator[Server]:
    """An empty server or agent on a free port. Unless it was killed, it must exit cleanly on SIGTERM."""
    listening = re.compile(rf"listening on http://{re.escape(HOST)}:(\d+)\s")
    with running([program, role, "--http", f"{HOST}:0", "--node", node, *flags]) as process:
        process.wait_until_ready(lambda: listening.search(process.output()))
        yield Server(process, int(listening.findall(process.output())[0]))
        if (status := process.stop()) and not process.was_killed:
            raise process.failure(f"exited with status {status}")
        if "panicked at" in process.output():
            raise process.failure("panicked")


@contextmanager
def consul(program: str, dns: int = -1, root_secret: str = "") -> Iterator[Server]:
    """A single server with a data directory. Not `-dev`, which pretty-prints every answer."""
    http, lan, rpc = free_ports(3)
    closed = dict.fromkeys(("grpc", "https", "serf_wan"), -1)
    config = {
        "node_name": "consul-1",
        "bind_addr": HOST,
        "client_addr": HOST,
        "ports": {"http": http, "serf_lan": lan, "server": rpc, "dns": dns, **closed},
        "limits": {"http_max_conns_per_client": 1000},
        "connect": {"enabled": True},
        "disable_update_check": True,
        "log_level": "warn",
        # Shortens the election, which is all that a lone server uses these timeouts for.
        "performance": {"raft_multiplier": 1},
    }
    if root_secret:
        acl = {"enabled": True, "default_policy": "deny", "tokens": {"master": root_secret}}
        config.update(acl=acl, primary_datacenter="dc1")
    flags = ["-server", "-bootstrap", "-data-dir=data", "-config-file=consul.json"]
    with running([program, "agent", *flags], {"consul.json": json.dumps(config)}) as process:
        servers = partial(fetch, http, "/v1/catalog/service/consul", secret=root_secret)
        process.wait_until_ready(lambda: json.loads(servers()))
        yield Server(process, http)


def leader_first(servers: list[Server]) -> list[Server]:
    """Waits until all of them, be they Watchpost or Consul, vote and have joined the catalog."""

    def members(server: Server) -> Json:
        return json.loads(fetch(server.port, "/v1/operator/raft/configuration"))["Servers"]

    def ready(server: Server) -> bool:
        passing = json.loads(fetch(server.port, "/v1/health/service/consul?passing"))
        return len(passing) == sum(member["Voter"] for member in members(server)) == len(servers)

    def follows(server: Server) -> bool:
        return json.loads(fetch(server.port, "/v1/agent/self"))["Config"]["NodeName"] not in leaders

    for server in servers:
        server.process.wait_until_ready(partial(ready, server))
    leaders = [member["Node"] for member in members(servers[0]) if member["Leader"]]
    if sum(map(follows, servers)) != len(servers) - 1:
        raise Failure(f"the cluster should have one leader, and has {leaders}")
    return sorted(servers, key=follows)


@contextmanager
def watchpost_cluster(program: str) -> Iterator[list[Server]]:
    """Three members with empty folders, the leader first."""
    members = [f"{HOST}:{port}" for port in free_ports(3)]
    flags = ["--data-dir", "data", "--cluster", ",".join(members), "--grpc"]
    with ExitStack() as stack:
        yield leader_first([
            stack.enter_context(watchpost(program, *flags, member, node=f"watchpost-{number}"))
            for number, member in enumerate(members, 1)
        ])  # fmt: skip
