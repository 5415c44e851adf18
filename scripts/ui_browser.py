"""Headless Chromium on the web page, with a record of everything that goes wrong in it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harness import PATIENCE_S, ROOT, Failure, Server
from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Locator,
    Request,
    Route,
    ViewportSize,
    expect,
    sync_playwright,
)

WIDE: ViewportSize = {"width": 1180, "height": 720}
NARROW: ViewportSize = {"width": 360, "height": 720}
QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error(`violation of ${event.violatedDirective}`))"""


@contextmanager
def chromium() -> Iterator[Browser]:
    names = [os.environ.get("CHROMIUM") or "chromium", "chromium-browser"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        raise Failure("chromium is not on PATH; install it, or set CHROMIUM")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=QUIET_FLAGS)
        with closing(browser):
            yield browser


class Tab:
    def __init__(self, browser: Browser, pictures: Path | None, from_disk: bool):
        self.page = browser.new_context(viewport=WIDE).new_page()
        self.pictures = pictures
        self.faults: list[str] = []
        self.requests: list[str] = []
        # Chromium logs each request that fails, however well the page takes it.
        self.expected_failures: list[str] = []
        self.origin = ""
        self.page.add_init_script(REPORT_VIOLATIONS)
        self.page.on("console", self.note_message)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", self.note_request)
        if from_disk:
            self.page.route("**/ui/assets/**", serve_from_disk)

    def note_message(self, message: ConsoleMessage) -> None:
        is_expected = message.text.startswith("Failed to load resource") and any(
            cause in message.text for cause in self.expected_failures
        )
        if message.type in ("error", "warning") and not is_expected:
            self.faults.append(f"{message.text} at {message.location['url']}")

    def note_request(self, request: Request) -> None:
        self.requests.append(request.url)
        if request.method != "GET" or not request.url.startswith(f"{self.origin}/"):
            self.faults.append(f"the page sent {request.method} {request.url}")

    def open(self, server: Server, view: str) -> None:
        if self.origin != (origin := f"http://{server.address}"):
            self.page.goto("about:blank")
            self.origin = origin
        self.page.goto(f"{origin}/ui{view and '/'}{view}")

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True)

    def row(self, text: str) -> Locator:
        """The first row or box that has `text` as a whole name."""
        name = self.page.get_by_text(text, exact=True)
        return self.page.locator("main tr, main li").filter(has=name).first

    def shows(self, *texts: str) -> None:
        for text in texts:
            expect(self.page.locator("body")).to_contain_text(text)

    def lists(self, *names: str) -> None:
        expect(self.page.locator("main a.name")).to_have_text(list(names))

    def lacks(self, *texts: str) -> None:
        document = self.page.content()
        if found := [text for text in texts if text in document]:
            raise Failure(f"{self.page.url} has {found}")

    def use_token(self, secret: str) -> None:
        field = self.page.locator("main input[type=password]")
        field.fill(secret)
        field.press("Enter")

    def look(self, name: str) -> None:
        """Checks that the view fits a narrow window and a wide one, and takes its pictures."""
        expect(self.page.locator(".loading")).to_have_count(0)
        for width, size in (("narrow", NARROW), ("wide", WIDE)):
            self.page.set_viewport_size(size)
            if self.pictures:
                path = self.pictures / f"{name}-{width}.png"
                self.page.screenshot(path=path, full_page=True, caret="initial")
            root = self.page.locator("html")
            if root.evaluate("it => it.scrollWidth > it.clientWidth"):
                raise Failure(f"{name} scrolls sideways in a {width} window")


def serve_from_disk(route: Route) -> None:
    name = urlsplit(route.request.url).path.removeprefix("/ui/")
    route.fulfill(path=ROOT / "server" / "src" / "ui" / name)
