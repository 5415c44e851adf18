"""Calls through the proxies. An outcome is the name of the application that answered,
an HTTP status other than 200, `REFUSED` or `CLOSED`."""

from __future__ import annotations

import json
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from harness import HOST, Failure, Json, wait_for

REFUSED = "refused"
CLOSED = "closed"
DENIED = "403"
CALL_S = 10.0

Headers = dict[str, str]


def expect(what: str, seen: object, want: object) -> None:
    if seen != want:
        raise Failure(f"{what}: want {want!r}, but it is {seen!r}")


def connect(port: int, tls: ssl.SSLContext | None = None) -> socket.socket:
    connection = socket.create_connection((HOST, port), CALL_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(connection) if tls else connection


def ask(connection: socket.socket) -> str:
    """One exchange with a `TcpApp`."""
    try:
        connection.sendall(b"who\n")
        return connection.recv(1024).decode().strip() or CLOSED
    except (ConnectionError, ssl.SSLError):
        return CLOSED


def tcp(port: int, tls: ssl.SSLContext | None = None) -> str:
    try:
        with connect(port, tls) as connection:
            return ask(connection)
    except ConnectionRefusedError:
        return REFUSED
    except (ConnectionError, ssl.SSLError):
        return CLOSED


@dataclass
class Reply:
    outcome: str
    headers: Headers
    # What the `HttpApp` saw, if one answered.
    seen: Json = None


def send(
    connection: socket.socket,
    path: str = "/",
    headers: Headers | None = None,
    method: str = "GET",
) -> Reply:
    """One exchange with an `HttpApp`."""
    client = HTTPConnection(HOST)
    client.sock = connection
    try:
        client.request(method, path, headers=headers or {})
        response = client.getresponse()
        body = response.read()
    except (ConnectionError, ssl.SSLError, HTTPException):
        return Reply(CLOSED, {})
    answered = {key.lower(): value for key, value in response.getheaders()}
    if response.status != 200:
        return Reply(str(response.status), answered)
    seen = json.loads(body)
    return Reply(seen["name"], answered, seen)


def request(
    port: int,
    path: str = "/",
    headers: Headers | None = None,
    tls: ssl.SSLContext | None = None,
) -> Reply:
    try:
        with closing(connect(port, tls)) as connection:
            return send(connection, path, headers)
    except ConnectionRefusedError:
        return Reply(REFUSED, {})
    except (ConnectionError, ssl.SSLError):
        return Reply(CLOSED, {})


def http(
    port: int,
    path: str = "/",
    headers: Headers | None = None,
    tls: ssl.SSLContext | None = None,
) -> str:
    return request(port, path, headers, tls).outcome


def tally(call: Callable[[], str], times: int) -> Counter[str]:
    return Counter(call() for _ in range(times))


@contextmanager
def steady(calls: list[Callable[[], str]], allowed: set[str]) -> Iterator[None]:
    """Repeats each call for the whole block, and fails unless every outcome is allowed."""
    done = threading.Event()
    outcomes: list[str] = []

    def repeat(call: Callable[[], str]) -> None:
        while not done.wait(0.001):
            try:
                outcomes.append(call())
            except OSError as error:
                outcomes.append(repr(error))

    def wait_for_more() -> None:
        enough = len(outcomes) + 20
        wait_for("steady calls are made", lambda: len(outcomes) >= enough, True)

    threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    try:
        wait_for_more()
        yield
        wait_for_more()
    finally:
        done.set()
        for thread in threads:
            thread.join()
    if set(outcomes) - allowed:
        raise Failure(f"some steady calls failed: {dict(Counter(outcomes))}")
