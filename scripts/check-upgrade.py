#!/usr/bin/env python3
"""Upgrades a cluster from the first release, one member at a time, under load.

After each step, every member must hold the same catalog, byte for byte, with every write that was
acknowledged. It also rolls a member back, has each release catch up from the other's snapshot, and
checks that the first release is kept out once the cluster has moved on.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (
    HOST,
    PATIENCE_S,
    ROOT,
    Failure,
    Json,
    Process,
    find_server,
    free_ports,
    option_parser,
    run_main,
    running,
    wait_for,
)

FIRST_RELEASE = "6ac98f8"
SECRET = "the-secret-of-an-upgrade-check"
RULES = {"NodePrefix": {"": "write"}, "ServicePrefix": {"": "write"}, "Mesh": "write"}
TOKEN = {"Name": "admin", "Secret": SECRET, "Rules": {**RULES, "Operator": "write"}}
NEW_TOKEN = {"Name": "new", "Secret": f"another-{SECRET}", "Rules": {}}
COMPACT_AFTER = 100
CAUGHT_UP = "caught up from the leader's snapshot"


def build_first_release() -> str:
    home = ROOT / "target" / f"release-{FIRST_RELEASE}"
    if not (home / "Cargo.toml").exists():
        home.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=home, check=True)
    build = [
        "cargo",
        "build",
        "--locked",
        "-p",
        "watchpost-server",
        "--target-dir",
        "target",
    ]
    subprocess.run(build, cwd=home, check=True)
    return str(home / "target" / "debug" / "watchpost")


class Member:
    def __init__(
        self, name: str, home: Path, port: int, grpc: str, listed: list[str]
    ) -> None:
        self.name, self.port = name, port
        self.home, self.folder = home, home / name
        self.flags = [
            f"--node={name}",
            f"--http={HOST}:{port}",
            f"--grpc={grpc}",
            f"--cluster={','.join(listed)}",
            f"--cluster-key={home / 'key'}",
            f"--tokens={home / 'tokens.json'}",
            f"--compact-after={COMPACT_AFTER}",
        ]
        self.stack = ExitStack()
        self.process: Process

    def launch(self, program: str) -> None:
        self.stop()
        command = [program, "serve", f"--data-dir={self.folder}", *self.flags]
        self.process = self.stack.enter_context(running(command))

    def restart(self, program: str) -> None:
        self.launch(program)
        self.until_logged("listening on")

    def stop(self) -> None:
        self.stack.close()

    def lose_folder(self) -> None:
        self.stop()
        self.folder = Path(tempfile.mkdtemp(dir=self.home))

    def until_logged(self, text: str) -> None:
        try:
            wait_for(text, lambda: text in self.process.output(), True)
        except Failure:
            raise self.process.failure(f"did not log {text!r}") from None

    def ask(self, method: str, path: str, body: Json = None) -> tuple[int, bytes]:
        with closing(HTTPConnection(HOST, self.port, timeout=PATIENCE_S)) as connection:
            data = None if body is None else json.dumps(body)
            connection.request(method, f"/v1/{path}", data, {"X-Consul-Token": SECRET})
            response = connection.getresponse()
            return response.status, response.read()

    def download(self, path: str) -> bytes:
        status, body = self.ask("GET", path)
        if status != 200:
            raise HTTPException(
                f"{self.name}: GET {path} gave {status}: {body[:200]!r}"
            )
        return body

    def get(self, path: str) -> Json:
        return json.loads(self.download(path))

    def edition(self) -> int:
        return int(self.get("operator/raft/configuration").get("Edition", 1))


def writes(name: str, number: int) -> list[tuple[str, Json]]:
    """Writes that the editions apply differently, and some that they do not."""
    node = {"Node": f"{name}-scratch", "Address": "10.0.0.2"}
    space = f"space-{number % 5}"
    service = {"Service": "web", "Namespace": space, "Tags": [f"v{number}"]}
    check = {
        "CheckID": "up",
        "ServiceID": "web",
        "Namespace": space,
        "Status": "passing",
    }
    key = "Protocol" if number % 3 else "protocol"
    return [
        ("catalog/register", {**node, "Service": service, "Check": check}),
        (
            "catalog/deregister",
            {"Node": node["Node"], "ServiceID": "web", "Namespace": space},
        ),
        ("txn", [{"Node": {"Verb": "delete", "Node": node}}]),
        (
            "config",
            {"Kind": "proxy-defaults", "Name": "global", "Config": {key: "http"}},
        ),
        (
            "config",
            {"Kind": "service-splitter", "Name": name, "Splits": [{"Weight": 100}]},
        ),
        (f"config/service-splitter/{name}", None),
        (
            f"connect/intentions/exact?source={name}&destination={space}",
            {"Action": "deny"},
        ),
    ]


class Load:
    """A writer for each member. The first release fails some writes as it stops, so any may."""

    def __init__(self, members: list[Member]) -> None:
        self.acknowledged: dict[str, list[str]] = {
            member.name: [] for member in members
        }
        self.statuses: Counter[int] = Counter()
        self.turns = [threading.Lock() for _ in members]
        self.may_write = threading.Event()
        self.may_write.set()
        for member, turn in zip(members, self.turns):
            threading.Thread(
                target=self.keep_writing, args=(member, turn), daemon=True
            ).start()

    def keep_writing(self, member: Member, turn: threading.Lock) -> None:
        for number in count():
            self.may_write.wait()
            try:
                with turn:
                    self.write(member, number)
            except (OSError, HTTPException):
                time.sleep(0.05)

    def write(self, member: Member, number: int) -> None:
        node = f"kept-{member.name}-{number}"
        if (
            member.ask(
                "PUT", "catalog/register", {"Node": node, "Address": "10.0.0.1"}
            )[0]
            == 200
        ):
            self.acknowledged[member.name].append(node)
        for path, body in writes(member.name, number):
            self.statuses[member.ask("PUT" if body else "DELETE", path, body)[0]] += 1

    def until_more(self, members: list[Member], rounds: int) -> None:
        goals = {it.name: len(self.acknowledged[it.name]) + rounds for it in members}

        def behind() -> list[str]:
            return [
                name
                for name, goal in goals.items()
                if len(self.acknowledged[name]) < goal
            ]

        wait_for("members that take no writes", behind, list[str](), 4 * PATIENCE_S)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.may_write.clear()
        with ExitStack() as stack:
            for turn in self.turns:
                stack.enter_context(turn)
            yield
        self.may_write.set()


class Trial:
    def __init__(self, members: list[Member]) -> None:
        self.members, self.load = members, Load(members)

    def until_healthy(self) -> None:
        def seats() -> list[bool]:
            servers = self.members[0].get("operator/raft/configuration")["Servers"]
            return [it["Voter"] and it["Healthy"] for it in servers]

        wait_for("healthy voters", seats, [True] * len(self.members))

    def check(self, step: str, edition: int) -> None:
        self.until_healthy()
        self.load.until_more(self.members, 4)
        wait_for("editions", lambda: max(it.edition() for it in self.members), edition)
        with self.load.paused():
            wait_for(
                f"distinct catalogs after {step!r}",
                lambda: len({it.download("snapshot") for it in self.members}),
                1,
            )
            kept = {node for nodes in self.load.acknowledged.values() for node in nodes}
            if lost := kept - {
                it["Node"] for it in self.members[0].get("catalog/nodes")
            }:
                raise Failure(f"after {step!r}, these are lost: {sorted(lost)}")
        print(f"ok: {step} (edition {edition}, {len(kept)} nodes kept)", flush=True)

    def replace_folder(self, member: Member, program: str) -> None:
        """Once the others have compacted their logs, so that it needs a snapshot."""
        member.lose_folder()
        self.load.until_more(
            [it for it in self.members if it is not member], COMPACT_AFTER // 8
        )
        member.restart(program)

    def expect(
        self, member: Member, request: tuple[str, str, Json], status: int
    ) -> None:
        wait_for(f"{request[0]} {request[1]}", lambda: member.ask(*request)[0], status)


def upgrade(members: list[Member], old: str, new: str) -> None:
    first, second, third = members
    for member in members:
        member.restart(old)
    trial = Trial(members)
    trial.check("three members of the first release", 1)

    first.restart(new)
    trial.check("one upgraded", 1)
    first.restart(old)
    trial.check("that one rolled back", 1)
    trial.replace_folder(first, new)
    first.until_logged(CAUGHT_UP)
    trial.check("a new member caught up from an old one's snapshot", 1)

    second.restart(new)
    trial.check("two upgraded", 1)
    trial.expect(second, ("POST", "tokens", NEW_TOKEN), 503)
    trial.replace_folder(third, old)
    third.until_logged(CAUGHT_UP)
    trial.check("an old member caught up from a new one's snapshot", 1)

    third.restart(new)
    trial.check("all upgraded", 2)
    trial.expect(second, ("POST", "tokens", NEW_TOKEN), 200)

    third.launch(old)
    third.until_logged("its format is version 2")
    trial.replace_folder(third, old)
    third.until_logged("upgrade it")
    third.restart(new)
    trial.check("the first release can neither start again nor join", 2)
    print(f"statuses of the other writes: {dict(trial.load.statuses)}")


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    about = (
        f"the first release's program (default: build it from commit {FIRST_RELEASE})"
    )
    parser.add_argument("--old", type=Path, metavar="PATH", help=about)
    options = parser.parse_args()
    old = find_server(options.old) if options.old else build_first_release()
    new = find_server(options.server)

    with ExitStack() as stack:
        home = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="watchpost-"))
        )
        (home / "key").write_text(SECRET, encoding="utf-8")
        (home / "tokens.json").write_text(json.dumps([TOKEN]), encoding="utf-8")
        ports = free_ports(6)
        listed = [f"{HOST}:{port}" for port in ports[3:]]
        members = [
            Member(f"server-{n}", home, ports[n], listed[n], listed) for n in range(3)
        ]
        for member in members:
            stack.callback(member.stop)
        upgrade(members, old, new)
    return 0


if __name__ == "__main__":
    run_main(main)
