"""Runs the commands of docs/mesh.md, on free ports.

Each `sh` block after the first heading runs in a shell of its own. If a `text` block follows, the
commands are repeated until they print that.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import partial

from backends import new_port
from harness import HOST, PATIENCE_S, ROOT, Failure, environment, wait_for
from rig import Rig

PAGE = ROOT / "docs" / "mesh.md"
BLOCKS = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
# The page has no other number of four or five digits.
PORT = re.compile(r"\b\d{4,5}\b")
# A count of calls, as `uniq -c` prints it, is a matter of chance.
COUNT = re.compile(r"^ +(\d+) ", re.MULTILINE)
COUNT_SLACK = 8


def end_group(shell: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    shell.wait()


def resembles(printed: str, shown: str) -> bool:
    counts = zip(COUNT.findall(printed), COUNT.findall(shown))
    return COUNT.sub("", printed).strip() == COUNT.sub("", shown).strip() and all(
        abs(int(ours) - int(theirs)) <= COUNT_SLACK for ours, theirs in counts
    )


def page(rig: Rig) -> None:
    """the commands of docs/mesh.md print what the page shows"""
    ports: defaultdict[str, int] = defaultdict(new_port)
    _, _, text = PAGE.read_text(encoding="utf-8").partition("\n## ")
    blocks = BLOCKS.findall(PORT.sub(lambda port: str(ports[port[0]]), text))
    if sum(bool(shown) for _, shown in blocks) < 3:
        raise Failure(f"{PAGE} should show a call, a deny and a split")
    programs = rig.folder / "bin"
    programs.mkdir()
    (programs / "watchpost").symlink_to(rig.server_program)
    (programs / "envoy").symlink_to(rig.envoy_program)
    variables = environment()
    variables["PATH"] = f"{programs}{os.pathsep}{variables['PATH']}"
    variables["CONSUL_HTTP_ADDR"] = f"{HOST}:{ports['8500']}"
    output = rig.folder / "output"

    def run(commands: str) -> tuple[int, str]:
        # A new file each time, since a program in the background keeps the last one open.
        output.unlink(missing_ok=True)
        with output.open("wb") as sink:
            shell = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", commands],
                cwd=rig.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        if "&\n" in commands:
            rig.stack.callback(end_group, shell)
        try:
            return shell.wait(PATIENCE_S), output.read_text(encoding="utf-8")
        except subprocess.TimeoutExpired:
            end_group(shell)
            raise

    def prints(commands: str, shown: str) -> str:
        _, printed = run(commands)
        return shown if resembles(printed, shown) else printed

    for commands, shown in blocks:
        if shown:
            wait_for(f"`{commands.strip()}`", partial(prints, commands, shown), shown)
            continue
        status, printed = run(commands)
        if status:
            raise Failure(f"`{commands.strip()}` exited with {status}: {printed}")
