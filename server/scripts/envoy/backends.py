"""The applications behind the proxies, and a relay that can break an xDS stream."""

from __future__ import annotations

import json
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from harness import HOST, PATIENCE_S, Failure, free_ports

given_ports: set[int] = set()


def new_port() -> int:
    """Never the same twice: two Envoys would share a port without complaint."""
    while (port := free_ports(1)[0]) in given_ports:
        pass
    given_ports.add(port)
    return port


def hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Listener:
    """Serves each connection on a thread of its own."""

    def __init__(self) -> None:
        self.port = new_port()
        self.socket = socket.create_server((HOST, self.port))

    def serve(self, connection: socket.socket) -> None:
        raise NotImplementedError

    @contextmanager
    def serving(self) -> Iterator[None]:
        def serve(connection: socket.socket) -> None:
            with suppress(OSError), connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.serve(connection)

        def accept() -> None:
            with suppress(OSError):
                while True:
                    connection, _ = self.socket.accept()
                    threading.Thread(
                        target=serve, args=[connection], daemon=True
                    ).start()

        threading.Thread(target=accept, daemon=True).start()
        with self.socket:
            try:
                yield
            finally:
                hang_up(self.socket)


class TcpApp(Listener):
    """Answers each line with its own name. With `tls`, it needs no sidecar."""

    def __init__(self, name: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__()
        self.name, self.tls = name, tls

    def serve(self, connection: socket.socket) -> None:
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        with connection, connection.makefile("rb") as lines:
            for _ in lines:
                connection.sendall(f"{self.name}\n".encode())


class HttpApp(Listener):
    """Answers with its name, and the path and headers that it was sent.

    With `?fail=N`, the first N requests for that URL get 503. `?hold` waits for `release`.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.requests: Counter[str] = Counter()
        self.release = threading.Event()

    def serve(self, connection: socket.socket) -> None:
        app = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                app.answer(self)

            do_POST = do_DELETE = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        Handler(connection, (HOST, 0), None)  # type: ignore[arg-type]

    def answer(self, request: BaseHTTPRequestHandler) -> None:
        # Not `request.path`, whose leading slashes have been merged.
        path = request.requestline.split()[1]
        query = parse_qs(urlsplit(path).query, keep_blank_values=True)
        self.requests[path] += 1
        if "hold" in query:
            self.release.wait(PATIENCE_S)
        fails = self.requests[path] <= int(query.get("fail", ["0"])[0])
        sent = request.headers
        headers = {key.lower(): ",".join(sent.get_all(key, [])) for key in sent}
        body = json.dumps({"name": self.name, "path": path, "headers": headers})
        request.send_response(503 if fails else 200)
        request.send_header("Content-Length", str(len(body)))
        request.send_header("X-Internal", self.name)
        request.end_headers()
        request.wfile.write(body.encode())


@contextmanager
def grpc_app(name: str) -> Iterator[tuple[int, Callable[[int], str]]]:
    """A gRPC server that answers with its name. Gives its port, and a way to call any port."""
    try:
        import grpc  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise Failure("grpcio is not installed; run `pip install grpcio`") from None

    def call(port: int) -> str:
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"{HOST}:{port}", options) as channel:
            try:
                return str(channel.unary_unary("/test.App/Name")(b"", 5).decode())
            except grpc.RpcError as error:
                return str(error.code().name)

    methods = {"Name": grpc.unary_unary_rpc_method_handler(lambda *_: name.encode())}
    handlers = [grpc.method_handlers_generic_handler("test.App", methods)]
    server = grpc.server(ThreadPoolExecutor(2), handlers)
    port = server.add_insecure_port(f"{HOST}:{new_port()}")
    server.start()
    try:
        yield port, call
    finally:
        server.stop(None).wait()


class Relay(Listener):
    """Stands between Envoy and a server's gRPC port."""

    def __init__(self, target: int) -> None:
        super().__init__()
        self.target = target
        self.is_open = True
        self.connections: list[socket.socket] = []
        # Once the server sends these bytes, Envoy hears nothing more from it.
        self.stall_at: bytes | None = None

    def cut(self) -> None:
        """Ends every connection, and turns new ones away until `is_open` is set."""
        self.is_open, self.stall_at = False, None
        while self.connections:
            hang_up(self.connections.pop())

    def serve(self, connection: socket.socket) -> None:
        self.connections.append(connection)
        if not self.is_open:
            return
        with socket.create_connection((HOST, self.target)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def pass_requests() -> None:
                with suppress(OSError):
                    while data := connection.recv(65536):
                        server.sendall(data)
                hang_up(server)

            threading.Thread(target=pass_requests, daemon=True).start()
            try:
                self.pass_responses(server, connection)
            finally:
                hang_up(connection)

    def pass_responses(self, server: socket.socket, envoy: socket.socket) -> None:
        """Goes by HTTP/2 frames, since Envoy reads nothing of a frame that is incomplete."""
        with server.makefile("rb") as frames:
            while header := frames.read(9):
                payload = frames.read(int.from_bytes(header[:3], "big"))
                marker = self.stall_at
                if marker and marker in payload:
                    payload = payload[: payload.index(marker)]
                    envoy.sendall(
                        len(payload).to_bytes(3, "big") + header[3:] + payload
                    )
                    frames.read()
                    return
                envoy.sendall(header + payload)
