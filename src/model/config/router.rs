//! Routers, which send a request on by what it asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use super::checked::{default_scope, unsupported};
use super::kind::entry;
use crate::model::json::record;

entry! {
    /// Where a service's requests go, by what they ask for. The service must be HTTP-like.
    pub struct ServiceRouter {
        /// The service.
        "Name" (always) name: String,
        /// The first route that matches is taken. Other requests go to the service itself.
        "Routes" routes: Vec<Route> => with_route,
    }
    new(name: impl Into<String>);
}

record! {
    /// Some requests, and where they go.
    pub struct Route (strict) {
        /// Which requests; `None` for all. `Match` in JSON.
        "Match" matcher: Option<RouteMatch> => with_matcher,
        /// Where they go; `None` for the router's own service.
        "Destination" destination: Option<RouteDestination> => with_destination,
    }
    new();
}

record! {
    /// The requests that a route takes.
    pub struct RouteMatch (strict) {
        /// Tests of the HTTP request; `None` passes all.
        "HTTP" http: Option<HttpMatch> => with_http,
    }
    new();
}

record! {
    /// Tests that a request must all pass. At most one is of the path.
    pub struct HttpMatch (strict) {
        /// The whole path, starting with `/`.
        "PathExact" path_exact: String => with_path_exact,
        /// The start of the path, starting with `/`.
        "PathPrefix" path_prefix: String => with_path_prefix,
        /// A regular expression for the whole path.
        "PathRegex" path_regex: String => with_path_regex,
        /// Tests of headers.
        "Header" header: Vec<HeaderMatch> => with_header,
        /// Tests of query parameters.
        "QueryParam" query_param: Vec<QueryMatch> => with_query_param,
        /// The methods that pass; empty for all. They are upper-cased on write.
        "Methods" methods: Vec<String> => with_methods,
    }
    new();
    reads {
        "CaseInsensitive": unsupported,
    }
}

record! {
    /// A test of one header: exactly one of `present`, `exact`, `prefix`, `suffix` and `regex`.
    pub struct HeaderMatch (strict) {
        /// The header.
        "Name" name: String,
        /// Whether any value passes.
        "Present" present: bool => with_present,
        /// The whole value.
        "Exact" exact: String => with_exact,
        /// The start of the value.
        "Prefix" prefix: String => with_prefix,
        /// The end of the value.
        "Suffix" suffix: String => with_suffix,
        /// A regular expression for the whole value.
        "Regex" regex: String => with_regex,
        /// Whether the result is turned round.
        "Invert" invert: bool => with_invert,
    }
    new(name: impl Into<String>);
    reads {
        "Contains": unsupported,
        "IgnoreCase": unsupported,
    }
}

record! {
    /// A test of one query parameter: exactly one of `present`, `exact` and `regex`.
    pub struct QueryMatch (strict) {
        /// The parameter.
        "Name" name: String,
        /// Whether any value passes.
        "Present" present: bool => with_present,
        /// The whole value.
        "Exact" exact: String => with_exact,
        /// A regular expression for the whole value.
        "Regex" regex: String => with_regex,
    }
    new(name: impl Into<String>);
}

record! {
    /// Where a route's requests go, and how.
    pub struct RouteDestination (strict) {
        /// The service; empty for the router's own.
        "Service" service: String,
        /// One of that service's subsets; empty for its default.
        "ServiceSubset" service_subset: String => with_service_subset,
        /// What replaces the matched path, which must be exact or a prefix.
        "PrefixRewrite" prefix_rewrite: String => with_prefix_rewrite,
        /// The time allowed for a request, retries included.
        "RequestTimeout" request_timeout: Duration => with_request_timeout,
        /// How long a request may be silent.
        "IdleTimeout" idle_timeout: Duration => with_idle_timeout,
        /// How often a request is retried.
        "NumRetries" num_retries: u32 => with_num_retries,
        /// Whether a failure to connect is retried.
        "RetryOnConnectFailure" retry_on_connect_failure: bool => with_retry_on_connect_failure,
        /// Envoy's names of the failures that are retried, such as `5xx` and `reset`.
        "RetryOn" retry_on: Vec<String> => with_retry_on,
        /// The HTTP statuses that are retried.
        "RetryOnStatusCodes" retry_on_status_codes: Vec<u32> => with_retry_on_status_code,
        /// Changes to each request.
        "RequestHeaders" request_headers: Option<HeaderModifiers> => with_request_headers,
        /// Changes to each response.
        "ResponseHeaders" response_headers: Option<HeaderModifiers> => with_response_headers,
    }
    new(service: impl Into<String>);
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
    }
}

record! {
    /// Changes to the headers of a request or a response.
    pub struct HeaderModifiers (strict) {
        /// Values that are added to any already there.
        "Add" add: BTreeMap<String, String> => with_add,
        /// Values that replace any already there.
        "Set" set: BTreeMap<String, String> => with_set,
        /// Headers that are removed.
        "Remove" remove: Vec<String> => with_remove,
    }
    new();
}
