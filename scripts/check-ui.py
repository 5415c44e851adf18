#!/usr/bin/env python3
"""Drives the page at /ui in headless Chromium, against servers that it starts on loopback.

A step also fails on any console error, breach of the content security policy, or request that is
not a GET to the page's own server. It needs chromium, and `pip install playwright`.
"""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "server" / "scripts"))

from harness import (
    HOST,
    Failure,
    Server,
    fetch,
    find_server,
    free_ports,
    option_parser,
    run_main,
    running,
    watchpost,
    watchpost_cluster,
)
from playwright.sync_api import Error, expect
from ui_browser import Tab, chromium
from ui_shop import config_entries, registration, registrations

MARKUP = "<img src=x onerror=alert(1)></b>\"'&amp;/../?#%<script>alert(2)</script>"
ADMIN, CART, IN_A_HEADER = "admin-s3cret", "cart-s3cret", "header-s3cret"
EVERYTHING = {"NodePrefix": {"": "write"}, "ServicePrefix": {"": "write"}}
TOKENS = [
    {"Name": "admin", "Secret": ADMIN, "Rules": EVERYTHING | {"Operator": "write"}},
    {
        "Name": "cart",
        "Secret": CART,
        "Rules": {"Service": {"cart": "read"}, "Node": {"host-01": "read"}},
    },
]


@contextmanager
def shop(program: str, *flags: str) -> Iterator[Server]:
    with watchpost(program, *flags) as server:
        for body in registrations():
            server.register(body)
        for entry in config_entries(IN_A_HEADER):
            fetch(server.port, "/v1/config", entry)
        yield server


def every_view_has_a_url(tab: Tab, program: str) -> None:
    with shop(program) as server:
        tab.open(server, "")
        expect(tab.row("checkout")).to_contain_text("1 critical, 5 passing")
        tab.shows("Failing checks3", "Live")
        tab.look("services")
        for view, texts in {
            "service?name=checkout": ["pool exhausted", "checkout-6"],
            "nodes": ["host-12"],
            "node?name=host-02": ["zone: eu-1a", "Agent alive", "pool exhausted"],
            "checks": ["429 Too Many Requests", "Moving to the new rack"],
            "chain?name=checkout": ["/pay/*", "header x-canary", "90%", "dc3"],
            "calls?name=checkout": ["Called by"],
        }.items():
            tab.open(server, view)
            tab.shows(*texts)
            tab.lacks(IN_A_HEADER)
            tab.look(view.partition("?")[0])

        for name, verdict in {
            "storefront": "Allowed12 passing",
            "edge": "Allowed",
            "billing": "Per request",
            "Any other service": "Denied",
            "ledger": "Denied",
        }.items():
            expect(tab.row(name)).to_contain_text(verdict)
        fetch(server.port, "/v1/config/service-intentions/ledger", method="DELETE")
        expect(tab.row("ledger")).to_contain_text("Allowed")

        tab.link("Store").click()
        expect(tab.row("checks")).to_contain_text("71")
        path = "/v1/health/service/cart"
        with server_holding(server, path):
            expect(tab.row("/v1/health/service")).to_contain_text("indexes")
            tab.lacks(path)
            server.register(registration("host-01", "search", "search-9"))
            plot = tab.page.get_by_role("img", name="Commits a second")
            expect(plot).to_have_attribute("aria-label", re.compile(r"most (?!0$)"))
            tab.look("store")
        tab.page.goto("about:blank")


@contextmanager
def server_holding(server: Server, path: str) -> Iterator[None]:
    """Keeps a query blocked on `path`."""
    with closing(HTTPConnection(HOST, server.port)) as connection:
        connection.request("GET", path)
        with connection.getresponse() as answer:
            index, _ = answer.getheader("X-Consul-Index"), answer.read()
        connection.request("GET", f"{path}?index={index}")
        yield


def a_failing_check_shows_without_a_reload(tab: Tab, program: str) -> None:
    page = tab.page
    with watchpost(program) as server:
        for number in range(100, 220):
            server.register(registration(f"n{number}", "web", f"web-{number}"))
        tab.open(server, "service?name=web")
        tab.link("Next").click()
        tab.shows("51–100 of 120")
        opened = tab.row("web-180").locator("summary")
        opened.press("Enter")
        opened.evaluate("it => { window.kept = it; it.scrollIntoView() }")
        where = "it => [it === window.kept, Math.round(it.getBoundingClientRect().y)]"
        before = opened.evaluate(where)

        server.register(registration("n000", "web", "web-000"))
        server.register(registration("n160", "web", "web-160", "critical", "no route"))
        expect(tab.row("web-160")).to_contain_text("no route")
        tab.shows("52–101 of 121", "1 critical, 120 passing")
        expect(opened).to_be_focused()
        expect(tab.row("web-180").get_by_text("200 OK")).to_be_visible()
        after = opened.evaluate(where)
        if not after[0] or abs(after[1] - before[1]) > 1:
            raise Failure(f"the reader's place moved from {before} to {after}")
        if not any("index=" in url for url in tab.requests):
            raise Failure("the page made no blocking query")

        page.go_back()
        tab.shows("1–50 of 121")
        tab.link("Services").first.click()
        expect(tab.row("web")).to_contain_text("1 critical")
        server.register(registration("n160", "web", "web-160"))
        expect(tab.row("web")).to_contain_text("121 passing")
        page.goto("about:blank")


def it_is_searched_and_filtered_by_keyboard(tab: Tab, program: str) -> None:
    page, keys = tab.page, tab.page.keyboard
    with shop(program) as server:
        tab.open(server, "services")
        tab.shows("storefront")
        keys.type("/GRPC")
        tab.lists("billing", "ledger", "payments")
        for key in ("Tab", "Tab", "Tab", "Enter"):
            keys.press(key)
        tab.lists("billing")
        expect(page).to_have_url(re.compile(r"\?search=GRPC&status=maintenance$"))
        page.reload()
        tab.lists("billing")
        keys.type("/zz")
        tab.shows("No services match")
        tab.look("no-match")
        tab.link("Clear the filters").press("Enter")
        expect(page.get_by_role("searchbox")).to_have_value("")
        tab.link("Proxies").press("Enter")
        tab.lists("checkout-sidecar-proxy", "storefront-sidecar-proxy")

        server.register(registration("a", "tax", "tax") | {"Partition": "billing"})
        page.get_by_title("Change the scope").press("Enter")
        page.get_by_label("Partition").fill("billing")
        tab.look("scope")
        keys.press("Enter")
        tab.lists("tax")
        tab.link("Nodes").press("Enter")
        tab.lists("a")
        page.goto("about:blank")


def markup_stays_text(tab: Tab, program: str) -> None:
    with watchpost(program) as server:
        body = registration(MARKUP, MARKUP, MARKUP, "critical", MARKUP + "x" * 300)
        body["Service"] |= {"Tags": [MARKUP], "Meta": {"key": MARKUP}}
        body["Checks"][1] |= {"Name": MARKUP, "Notes": MARKUP}
        server.register(body)
        sources = [{"Name": MARKUP, "Action": "deny"}]
        entry = {"Kind": "service-intentions", "Name": "db", "Sources": sources}
        fetch(server.port, "/v1/config", entry)

        def is_text(*beside: str) -> None:
            tab.shows(MARKUP, *beside)
            expect(tab.page.locator("main img, main script")).to_have_count(0)

        tab.open(server, "calls?name=db")
        is_text("Denied")
        tab.page.locator("a.box").click()
        tab.link("Discovery chain").click()
        is_text("Resolvers")
        tab.link("Instances").click()
        is_text("xxx")
        expect(tab.page).to_have_title(f"{MARKUP} · Watchpost")
        tab.look("markup")
        tab.link(MARKUP).click()
        is_text("Its own checks", "xxx")
        for view in ("services", "nodes", "checks"):
            tab.open(server, f"{view}?search={quote(MARKUP[:30])}")
            is_text()
        tab.page.goto("about:blank")


def a_token_limits_what_is_seen(tab: Tab, program: str) -> None:
    page = tab.page
    with shop(program) as server:
        fetch(server.port, "/v1/tokens", TOKENS)
        tab.open(server, f"services?token={ADMIN}")
        tab.shows("No services to show without a token")
        expect(page).to_have_url(re.compile(r"/ui/services$"))
        tab.look("needs-token")
        tab.requests.clear()
        tab.expected_failures = ["403"]
        tab.use_token("wrong, and not ASCII: €")
        tab.shows("Your token is refused here", "ACL not found")
        tab.use_token(CART)
        tab.lists("cart")
        tab.shows("Services1Instances1Nodes1Failing checks0")
        tab.link("cart").click()
        tab.shows("cart-1")
        tab.lacks("cart-2", "host-02")
        tab.link("Calls").click()
        tab.shows("Called by")
        tab.lacks("checkout", "storefront")
        for view in ("service?name=checkout", "cluster", "store"):
            tab.open(server, view)
            tab.shows("Your token is refused here")
        tab.look("refused")

        tab.use_token(ADMIN)
        expect(tab.row("tokens")).to_contain_text("2")
        tab.lacks("s3cret")
        page.get_by_role("button", name="Forget token").click()
        tab.shows("This needs a token")
        tab.lacks("Rows by table")

        tab.link("Services").click()
        tab.use_token(CART)
        tab.lists("cart")
        fetch(server.port, "/v1/tokens/cart", method="DELETE", secret=ADMIN)
        tab.shows("Your token is refused here")
        tab.lacks("cart")
        if any("s3cret" in url for url in tab.requests):
            raise Failure("a secret went into a URL")
        page.goto("about:blank")


def it_says_when_it_is_empty_or_cut_off(tab: Tab, program: str) -> None:
    with watchpost(program) as server:
        for view, text in {
            "node?name=gone": "No such node",
            "service?name=gone": "No instances",
            "cluster": "Alone, in memory",
            "checks": "No failing checks",
        }.items():
            tab.open(server, view)
            tab.shows(text)
        tab.look("empty")
        server.register(registration("a", "web", "web"))
        tab.link("Services").first.click()
        tab.lists("consul", "web")
        tab.expected_failures = ["net::ERR_"]
        server.process.kill()
        tab.shows("Cut off.", "This is how things stood")
        tab.lists("consul", "web")
        tab.look("cut-off")
        with running([program, "serve", "--http", server.address]):
            tab.lists("consul")
            tab.page.goto("about:blank")


def members_peerings_and_replication_show_their_errors(tab: Tab, program: str) -> None:
    grpc = f"{HOST}:{free_ports(1)[0]}"
    with watchpost(program, "--datacenter", "east", "--grpc", grpc) as east:
        follows = ["--remote", f"east=http://{east.address}"]
        with watchpost(program, *follows, "--primary-datacenter", "east") as west:
            asked = {"PeerName": "west"}
            token = fetch(east.port, "/v1/peering/token", asked, method="POST")
            asked = {"PeerName": "partner"} | json.loads(token)
            fetch(west.port, "/v1/peering/establish", asked, method="POST")
            tab.open(west, "cluster")
            expect(tab.row("partner")).to_contain_text("Active")
            tab.shows("Secondary of east")
            east.process.kill()
            tab.shows("Disconnected,", "Replication fails")
            tab.look("cluster-faults")
            tab.page.goto("about:blank")

    with watchpost_cluster(program) as (leader, follower, last):
        tab.open(follower, "cluster")
        tab.shows("Leader", "Follower", "This cluster has no peers")
        tab.look("cluster")
        tab.expected_failures = ["503"]
        leader.process.kill()
        last.process.kill()
        tab.shows("No leader.")
        tab.link("Services").click()
        tab.lists("consul")
        tab.look("no-leader")
        tab.page.goto("about:blank")


def an_agent_serves_it_too(tab: Tab, program: str) -> None:
    with watchpost(program) as server:
        flags = ["--servers", server.address]
        with watchpost(program, *flags, node="host-1", role="agent") as agent:
            tab.open(agent, "")
            tab.lists("consul")
            fetch(agent.port, "/v1/agent/service/register", {"Name": "web"})
            tab.lists("consul", "web")
            tab.page.goto("about:blank")


STEPS = [
    every_view_has_a_url,
    a_failing_check_shows_without_a_reload,
    it_is_searched_and_filtered_by_keyboard,
    markup_stays_text,
    a_token_limits_what_is_seen,
    it_says_when_it_is_empty_or_cut_off,
    members_peerings_and_replication_show_their_errors,
    an_agent_serves_it_too,
]


def main() -> int:
    parser = option_parser(__doc__, tools=False)
    add = parser.add_argument
    add("--pictures", type=Path, metavar="DIR", help="save pictures of each view here")
    add("--from-disk", action="store_true", help="use server/src/ui/assets, unbuilt")
    add(
        "--only",
        default="",
        metavar="TEXT",
        help="run the steps with this in their name",
    )
    options = parser.parse_args()
    steps = [step for step in STEPS if options.only in step.__name__]
    if not steps:
        raise Failure(f"no step has {options.only!r} in its name")
    program, failed = find_server(options.server), 0
    with chromium() as browser:
        for step in steps:
            start = time.monotonic()
            tab = Tab(browser, options.pictures, options.from_disk)
            with closing(tab.page.context):
                try:
                    step(tab, program)
                except (AssertionError, Error, Failure) as error:
                    tab.faults.append(str(error))
            outcome, took = "FAIL" if tab.faults else "ok", time.monotonic() - start
            print(f"{outcome:4} {step.__name__.replace('_', ' ')} ({took:.1f} s)")
            for fault in tab.faults:
                print(f"     {fault}")
            failed += bool(tab.faults)
    return 1 if failed else 0


if __name__ == "__main__":
    run_main(main)
