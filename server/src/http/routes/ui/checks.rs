//! The checks that do not pass.

use watchpost::{Check, CheckStatus};

use super::listing::{Listing, folded};
use super::shapes::check;
use super::sight::answer;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::params::Params;

pub async fn list(params: Params) -> Answer {
    let listing = Listing::of(&params)?;
    if listing.status == Some(CheckStatus::Passing) {
        return Err(ApiError::bad_request("This list has only the checks that do not pass"));
    }
    answer(params, move |sight| {
        let mut rows = Vec::from_iter(sight.failing_checks().filter(|it| {
            let texts = [&it.id, &it.name, &it.node, &it.service_name, &it.output];
            listing.wants(it.status) && listing.finds(texts.map(String::as_str))
        }));
        rows.sort_by_cached_key(|it| key(it).map(folded));
        Ok(listing.page_among(&rows, key, check))
    })
    .await
}

fn key(check: &Check) -> [&str; 2] {
    [&check.node, &check.id]
}
