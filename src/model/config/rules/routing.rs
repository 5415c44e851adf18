//! The rules of `service-router` and `service-splitter`, and of the tests of HTTP requests.

use super::{
    ITSELF, Rules, Seen, Verdict, duration, each, ensure, expect, inside, not_empty, required,
};
use crate::model::config::EntryFault::{Needs, WeightTotal};
use crate::model::config::{
    HeaderMatch, HttpMatch, Route, RouteDestination, ServiceRouter, ServiceSplitter, Weight,
};

const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"];

const RETRY_CONDITIONS: [&str; 12] = [
    "5xx",
    "gateway-error",
    "reset",
    "connect-failure",
    "envoy-ratelimited",
    "retriable-4xx",
    "refused-stream",
    "cancelled",
    "deadline-exceeded",
    "internal",
    "resource-exhausted",
    "unavailable",
];

impl Rules for ServiceRouter {
    fn name(&self) -> &str {
        &self.name
    }

    fn normalize(&mut self) {
        let tests = self.routes.iter_mut().filter_map(|it| it.matcher.as_mut()?.http.as_mut());
        tests.for_each(|http| normalize_methods(&mut http.methods));
    }

    fn check(&self) -> Verdict {
        required("Name", &self.name)?;
        each("Routes", &self.routes, route)
    }
}

fn route(route: &Route) -> Verdict {
    inside("Match", &route.matcher, |matcher| inside("HTTP", &matcher.http, http_match))?;
    let http = route.matcher.as_ref().and_then(|matcher| matcher.http.as_ref());
    let has_path = http.is_some_and(|it| !it.path_exact.is_empty() || !it.path_prefix.is_empty());
    inside("Destination", &route.destination, |to| destination(to, has_path))
}

fn destination(to: &RouteDestination, has_literal_path: bool) -> Verdict {
    let can_rewrite = to.prefix_rewrite.is_empty() || has_literal_path;
    ensure(can_rewrite, "PrefixRewrite", Needs("a match on PathExact or PathPrefix"))?;
    duration("RequestTimeout", to.request_timeout)?;
    duration("IdleTimeout", to.idle_timeout)?;
    each("RetryOn", &to.retry_on, |condition| {
        let is_known = RETRY_CONDITIONS.contains(&condition.as_str());
        expect(is_known, ITSELF, "a retry condition, such as \"5xx\" or \"reset\"", condition)
    })
}

fn http_match(http: &HttpMatch) -> Verdict {
    path(&http.path_exact, &http.path_prefix, &http.path_regex)?;
    headers(&http.header)?;
    each("QueryParam", &http.query_param, |test| {
        required("Name", &test.name)?;
        let tests = usize::from(test.present) + count_set(&[&test.exact, &test.regex]);
        ensure(tests == 1, ITSELF, Needs("exactly one of Present, Exact and Regex"))
    })?;
    methods(&http.methods)
}

pub(super) fn path(exact: &str, prefix: &str, regex: &str) -> Verdict {
    let tests = count_set(&[exact, prefix, regex]);
    ensure(tests <= 1, ITSELF, Needs("at most one of PathExact, PathPrefix and PathRegex"))?;
    [("PathExact", exact), ("PathPrefix", prefix)].into_iter().try_for_each(|(field, path)| {
        expect(path.is_empty() || path.starts_with('/'), field, "a path that starts with /", path)
    })
}

pub(super) fn headers(headers: &[HeaderMatch]) -> Verdict {
    each("Header", headers, |test| {
        required("Name", &test.name)?;
        let of_value = count_set(&[&test.exact, &test.prefix, &test.suffix, &test.regex]);
        let rule = Needs("exactly one of Present, Exact, Prefix, Suffix and Regex");
        ensure(usize::from(test.present) + of_value == 1, ITSELF, rule)
    })
}

pub(super) fn normalize_methods(methods: &mut [String]) {
    methods.iter_mut().for_each(|method| method.make_ascii_uppercase());
}

pub(super) fn methods(methods: &[String]) -> Verdict {
    let mut seen = Seen::default();
    each("Methods", methods, |method| {
        expect(METHODS.contains(&method.as_str()), ITSELF, "a standard HTTP method", method)?;
        seen.once(ITSELF, method)
    })
}

fn count_set(texts: &[&str]) -> usize {
    texts.iter().filter(|text| !text.is_empty()).count()
}

impl Rules for ServiceSplitter {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self) -> Verdict {
        required("Name", &self.name)?;
        not_empty("Splits", &self.splits)?;
        let mut seen = Seen::default();
        each("Splits", &self.splits, |split| {
            let service = if split.service.is_empty() { &self.name } else { &split.service };
            seen.once_with(ITSELF, service, &split.service_subset)
        })?;
        let weights = self.splits.iter().map(|split| split.weight.hundredths());
        let total = Weight::from_hundredths(weights.fold(0, u32::saturating_add));
        ensure(total == Weight::percent(100.0), "Splits", WeightTotal(total))
    }
}
