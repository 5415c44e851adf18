#!/usr/bin/env python3
"""Starts a server, replays the cases recorded from Consul against it, and stops it with SIGTERM.

With --cluster it starts three, and replays the cases against a follower.
Fails if any case fails, or if the server does not exit cleanly.
"""

from __future__ import annotations

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import ROOT, Failure, find_server, option_parser, run_main, watchpost, watchpost_cluster

CONFORMANCE = ROOT / "server" / "tests" / "conformance"


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    parser.add_argument("files", nargs="*", type=Path, metavar="CASEFILE", help="default: all")
    parser.add_argument("--cluster", action="store_true", help="use a follower of three servers")
    options = parser.parse_args()
    files = options.files or sorted(CONFORMANCE.glob("cases/*.json"))
    if not files:
        raise Failure(f"there are no cases in {CONFORMANCE / 'cases'}")
    program = find_server(options.server)
    with ExitStack() as stack:
        if options.cluster:
            server = stack.enter_context(watchpost_cluster(program))[-1]
        else:
            server = stack.enter_context(watchpost(program))
        replay = [sys.executable, str(CONFORMANCE / "replay.py"), f"http://{server.address}"]
        return subprocess.run([*replay, *files]).returncode


if __name__ == "__main__":
    run_main(main)
