//! Which page of a list is asked for, and cutting it out.
//!
//! A page starts at a name, not at a number, so rows that come and go before it do not move it.

use serde_json::{Value, json};
use watchpost::CheckStatus;

use crate::http::ApiError;
use crate::http::params::Params;

const USUAL_ROWS: usize = 50;
const MOST_ROWS: usize = 200;
/// Each row is compared with it.
const MOST_SEARCH_BYTES: usize = 256;

pub struct Listing {
    /// In lower case.
    search: String,
    pub status: Option<CheckStatus>,
    /// A name, and an ID if the list is of things on nodes.
    from: [String; 2],
    limit: usize,
}

impl Listing {
    pub fn of(params: &Params) -> Result<Self, ApiError> {
        let given = |key| params.argument(key).map(|it| it.filter(|it| !it.is_empty()));
        let search = given("search")?.unwrap_or_default().trim();
        if search.len() > MOST_SEARCH_BYTES {
            let cause = format!("?search may have at most {MOST_SEARCH_BYTES} bytes");
            return Err(ApiError::bad_request(cause));
        }
        let status = given("status")?.map(str::parse).transpose().map_err(ApiError::bad_request)?;
        let limit = given("limit")?.map_or(Ok(USUAL_ROWS), |text| {
            text.parse().ok().filter(|it| (1..=MOST_ROWS).contains(it)).ok_or_else(|| {
                ApiError::bad_request(format_args!(
                    "Invalid limit {text:?}: expected 1 to {MOST_ROWS}"
                ))
            })
        })?;
        let mut parts = params.arguments("from");
        let from = [(); 2].map(|()| parts.next().unwrap_or_default().to_owned());
        if parts.next().is_some() {
            return Err(ApiError::bad_request("?from may be given at most twice"));
        }
        Ok(Self { search: folded(search), status, from, limit })
    }

    pub fn start(&self) -> &str {
        &self.from[0]
    }

    pub fn searches(&self) -> bool {
        !self.search.is_empty()
    }

    /// Whether what is searched for is in any of `texts`, in any case.
    pub fn finds<'t>(&self, texts: impl IntoIterator<Item = &'t str>) -> bool {
        let wanted = self.search.as_bytes();
        let holds = |text: &str| {
            if text.is_ascii() {
                text.as_bytes().windows(wanted.len()).any(|it| it.eq_ignore_ascii_case(wanted))
            } else {
                folded(text).contains(&self.search)
            }
        };
        !self.searches() || texts.into_iter().any(holds)
    }

    pub fn wants(&self, status: CheckStatus) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
    }

    /// `onwards` has the rows from the page's start, and `backwards` those before it.
    pub fn page<'k, T: Copy, const N: usize>(
        &self,
        mut onwards: impl Iterator<Item = T>,
        backwards: impl Iterator<Item = T>,
        key: impl Fn(T) -> [&'k str; N],
        show: impl Fn(T) -> Value,
    ) -> Value {
        let rows = Vec::from_iter(onwards.by_ref().take(self.limit).map(show));
        let next = if rows.len() == self.limit { onwards.next() } else { None };
        let [previous, next] =
            [backwards.take(self.limit).last(), next].map(|it| it.map(|it| key(it).to_vec()));
        json!({"Rows": rows, "Previous": previous, "Next": next})
    }

    /// As [`page`](Self::page), for rows that are all at hand, in the order of their keys.
    pub fn page_among<'k, T: Copy>(
        &self,
        rows: &[T],
        key: impl Fn(T) -> [&'k str; 2],
        show: impl Fn(T) -> Value,
    ) -> Value {
        let from = self.from.each_ref().map(|it| folded(it));
        let (before, rest) = rows.split_at(rows.partition_point(|it| key(*it).map(folded) < from));
        let mut page = self.page(rest.iter().copied(), before.iter().rev().copied(), key, show);
        (page["Offset"], page["Total"]) = (before.len().into(), rows.len().into());
        page
    }
}

/// As the catalog's keys are.
pub fn folded(name: &str) -> String {
    if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        name.chars().flat_map(char::to_lowercase).collect()
    }
}
