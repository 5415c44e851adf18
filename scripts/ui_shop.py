"""A small shop with a service mesh, for the web page to show."""

from __future__ import annotations

from collections.abc import Iterator

from harness import Json

# By name: its instances, its tags and its upstreams.
SERVICES: dict[str, tuple[int, list[str], list[str]]] = {
    "billing": (2, ["grpc"], []),
    "cart": (4, ["http", "v3"], []),
    "checkout": (6, ["http", "v1", "v2"], ["cart", "ledger", "payments", "postgres"]),
    "ledger": (2, ["grpc"], []),
    "payments": (3, ["grpc", "pci"], []),
    "postgres": (3, ["primary", "replica"], []),
    "search": (8, ["http"], []),
    "storefront": (12, ["http", "public"], ["cart", "checkout", "search"]),
}
FAULTS = {
    "checkout-2": ("critical", "GET /health: 503 Service Unavailable\npool exhausted"),
    "search-5": ("warning", "GET /health: 429 Too Many Requests"),
    "billing-2": ("maintenance", "Moving to the new rack"),
}


def registration(
    node: str, service: str, name: str, status: str = "passing", output: str = "200 OK"
) -> Json:
    return {
        "Node": node,
        "Address": f"10.0.1.{sum(node.encode()) % 250}",
        "NodeMeta": {"zone": "eu-1a", "os": "linux"},
        "Service": {"ID": name, "Service": service, "Port": 8080},
        "Checks": [
            {"CheckID": "serfHealth", "Name": "Agent alive", "Status": "passing"},
            {
                "CheckID": f"service:{name}",
                "Name": "Health endpoint",
                "ServiceID": name,
                "Status": status,
                "Output": output,
            },
        ],
    }


def registrations() -> Iterator[Json]:
    for service, (count, tags, upstreams) in SERVICES.items():
        for number in range(1, count + 1):
            node, name = f"host-{number:02}", f"{service}-{number}"
            body = registration(node, service, name, *FAULTS.get(name, ()))
            body["Service"]["Tags"] = tags
            body["Service"]["Meta"] = {"version": str(1 + number % 2)}
            yield body
            if upstreams:
                body = registration(node, f"{service}-sidecar-proxy", f"{name}-proxy")
                body["Service"] |= sidecar(service, upstreams)
                yield body


def sidecar(service: str, upstreams: list[str]) -> Json:
    bound = [
        {"DestinationName": name, "LocalBindPort": port}
        for port, name in enumerate(upstreams, 9001)
    ]
    proxy = {"DestinationServiceName": service, "Upstreams": bound}
    return {"Kind": "connect-proxy", "Port": 21000, "Proxy": proxy}


def config_entries(header_secret: str) -> Iterator[Json]:
    yield {"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}
    yield {
        "Kind": "service-resolver",
        "Name": "checkout",
        "Subsets": {f"v{n}": {"Filter": f"Service.Meta.version == {n}"} for n in "12"},
        "Failover": {"v1": {"Datacenters": ["dc2", "dc3"]}},
    }
    yield {
        "Kind": "service-splitter",
        "Name": "checkout",
        "Splits": [
            {"Weight": 90, "ServiceSubset": "v1"},
            {"Weight": 10, "ServiceSubset": "v2"},
        ],
    }
    canary = {"Header": [{"Name": "x-canary", "Exact": header_secret}]}
    yield {
        "Kind": "service-router",
        "Name": "checkout",
        "Routes": [
            {
                "Match": {"HTTP": {"PathPrefix": "/pay/", "Methods": ["POST"]}},
                "Destination": {"Service": "payments", "NumRetries": 2},
            },
            {"Match": {"HTTP": canary}, "Destination": {"ServiceSubset": "v2"}},
        ],
    }
    listener = {"Port": 443, "Protocol": "http", "Services": [{"Name": "checkout"}]}
    yield {"Kind": "ingress-gateway", "Name": "edge", "Listeners": [listener]}
    reads_only = [{"Action": "allow", "HTTP": {"Methods": ["GET"]}}]
    sources: dict[str, list[Json]] = {
        "checkout": [
            {"Name": "storefront", "Action": "allow"},
            {"Name": "edge", "Action": "allow"},
            {"Name": "billing", "Permissions": reads_only},
            {"Name": "*", "Action": "deny"},
        ],
        "ledger": [{"Name": "checkout", "Action": "deny"}],
    }
    for name, its in sources.items():
        yield {"Kind": "service-intentions", "Name": name, "Sources": its}
