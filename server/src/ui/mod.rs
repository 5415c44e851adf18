//! The read-only page at `/ui`: plain files, built into the binary. They hold no data, so anyone may
//! fetch them. The data comes from `/v1/internal/ui`, with the reader's token.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};

/// Trusted types make it an error to turn any text into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Those of `assets/app.js`. Each is the same document.
const VIEWS: [&str; 10] =
    ["", "services", "service", "calls", "chain", "nodes", "node", "checks", "cluster", "store"];

macro_rules! assets {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("assets/", $name))),)*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "app.js",
    "dom.js",
    "follow.js",
    "format.js",
    "icon.svg",
    "place.js",
    "token.js",
    "parts/chart.js",
    "parts/checks.js",
    "parts/frame.js",
    "parts/graph.js",
    "parts/health.js",
    "parts/instances.js",
    "parts/lists.js",
    "parts/notices.js",
    "parts/service.js",
    "parts/tiles.js",
    "styles/base.css",
    "styles/drawings.css",
    "styles/frame.css",
    "styles/parts.css",
    "views/calls.js",
    "views/chain.js",
    "views/checks.js",
    "views/cluster.js",
    "views/node.js",
    "views/nodes.js",
    "views/service.js",
    "views/services.js",
    "views/store.js",
];

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    // Relative, as all the page's links are, so that a proxy may serve it under a prefix.
    let start = || get(async || Redirect::temporary("ui/"));
    let mut router = Router::new().route("/", start()).route("/ui", start());
    for view in VIEWS {
        router =
            router.route(&format!("/ui/{view}"), file("index.html", include_str!("index.html")));
    }
    for (name, text) in ASSETS {
        router = router.route(&format!("/ui/assets/{name}"), file(name, text));
    }
    router
}

fn file<S: Clone + Send + Sync + 'static>(name: &str, text: &'static str) -> MethodRouter<S> {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let tag = format!("\"{:08x}\"", crc32fast::hash(text.as_bytes()));
    get(move |request: HeaderMap| async move { respond(&request, kind, &tag, text) })
}

fn respond(request: &HeaderMap, kind: &str, tag: &str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // The browser asks each time, so that it never mixes the files of two releases.
        (CACHE_CONTROL, "no-cache"),
        (ETAG, tag),
    ];
    if request.get(IF_NONE_MATCH).is_some_and(|held| held == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, text).into_response()
}
