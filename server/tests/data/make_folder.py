#!/usr/bin/env python3
"""Has a real server write a data folder, FOLDER, and saves its last catalog as FOLDER.snap.

Run it once for each new version of the format, and keep the older folders as they are.
The keys and secrets in them guard nothing.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))

from harness import (  # noqa: E402
    HOST, Json, Server, environment, fetch, find_server, free_ports, option_parser,
    run_main, wait_for, watchpost,
)  # fmt: skip

SECRET = "the-secret-of-a-fixture"
RULES = {"NodePrefix": {"": "write"}, "ServicePrefix": {"": "write"}, "Mesh": "write"}
TOKENS = [{"Name": "admin", "Secret": SECRET, "Rules": {**RULES, "Operator": "write"}}]


def instance(node: str) -> Json:
    check = {"CheckID": "web", "Name": "alive", "ServiceID": "web", "Status": "passing"}
    service = {"Service": "web", "Port": 80, "Tags": ["v1"]}
    return {"Node": node, "Address": "10.0.0.1", "Service": service, "Check": check}


WRITES: list[tuple[str, str, Json]] = [
    ("PUT", "catalog/register", instance("late")),
    ("PUT", "catalog/deregister", {"Node": "early-1"}),
    ("PUT", "txn", [{"Node": {"Verb": "set", "Node": {"Node": "txn", "Address": "10.0.0.2"}}}]),
    ("PUT", "config", {"Kind": "service-defaults", "Name": "web", "Protocol": "http"}),
    ("PUT", "config", {"Kind": "service-resolver", "Name": "db", "ConnectTimeout": "3s"}),
    ("DELETE", "config/service-resolver/db", None),
    ("POST", "connect/intentions", {"SourceName": "web", "DestinationName": "db", "Action": "deny"}),
    ("POST", "peering/token", {"PeerName": "west"}),
    ("POST", "tokens", {"Name": "web", "Secret": f"another-{SECRET}", "Rules": RULES}),
    ("PUT", "catalog/register", {**instance("odd"), "NodeMeta": {"$serde_json::private::RawValue": ""}}),
]


def write(server: Server, method: str, path: str, body: Json) -> None:
    fetch(server.port, f"/v1/{path}", body, method=method, secret=SECRET)


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    program, folder = find_server(options.server), options.folder.resolve()
    folder.mkdir()

    def snapshot(server: Server, action: str) -> None:
        command = [program, "snapshot", action, f"{folder}.snap", "--http", server.address]
        subprocess.run([*command, "--token", SECRET], env=environment(), check=True)

    with watchpost(program, f"--data-dir={folder}", "--compact-after=10") as server:
        for number in range(10):
            server.register(instance(f"early-{number}"))
        wait_for("a snapshot", lambda: any(folder.glob("snapshot-*.snap")), True)

    # A new address makes an entry of membership.
    address = f"{HOST}:{free_ports(1)[0]}"
    with tempfile.NamedTemporaryFile("w") as tokens, tempfile.NamedTemporaryFile("w") as key:
        print(SECRET, file=key, flush=True)
        print(json.dumps(TOKENS), file=tokens, flush=True)
        flags = [f"--data-dir={folder}", f"--grpc={address}", f"--cluster={address}"]
        flags.append(f"--cluster-key={key.name}")
        with watchpost(program, *flags, f"--tokens={tokens.name}", "--virtual-ips") as server:
            snapshot(server, "save")
            write(server, "PUT", "catalog/register", instance("undone"))
            snapshot(server, "restore")
            for method, path, body in WRITES:
                write(server, method, path, body)
            snapshot(server, "save")
            # A write that changes nothing takes the commit index of the others to the disk.
            write(server, "PUT", "catalog/deregister", {"Node": "absent"})
    (folder / "lock").unlink()
    return 0


if __name__ == "__main__":
    run_main(main)
