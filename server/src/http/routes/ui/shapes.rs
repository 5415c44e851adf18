//! Records as the page gets them. A check's definition and a proxy's config stay out, since
//! their headers and values often hold credentials.

use std::cmp::Reverse;
use std::iter::once;

use serde::Serialize;
use serde_json::{Value, json};
use watchpost::unstable::HealthRow;
use watchpost::{Check, CheckStatus};

use super::listing::Listing;

const MOST_TEXT_BYTES: usize = 4096;
/// Each instance repeats its node's.
const MOST_CHECKS: usize = 32;

/// How many have each status.
#[derive(Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub struct Counts {
    passing: usize,
    warning: usize,
    critical: usize,
    maintenance: usize,
}

impl FromIterator<CheckStatus> for Counts {
    fn from_iter<I: IntoIterator<Item = CheckStatus>>(statuses: I) -> Self {
        let mut counts = Self::default();
        for status in statuses {
            *match status {
                CheckStatus::Passing => &mut counts.passing,
                CheckStatus::Warning => &mut counts.warning,
                CheckStatus::Maintenance => &mut counts.maintenance,
                _ => &mut counts.critical,
            } += 1;
        }
        counts
    }
}

pub fn check(check: &Check) -> Value {
    let output = clipped(&check.output);
    json!({
        "ID": check.id,
        "Name": check.name,
        "Node": check.node,
        "ServiceID": check.service_id,
        "ServiceName": check.service_name,
        "Type": check.check_type,
        "Status": check.status.as_str(),
        "Notes": clipped(&check.notes),
        "Output": output,
        "MoreOutput": check.output.len() - output.len(),
    })
}

/// The worst come first, so that they are never the ones left out.
pub fn checks<'s>(all: impl Iterator<Item = &'s Check>) -> Value {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| Reverse(it.status));
    let rows = Vec::from_iter(all.iter().copied().take(MOST_CHECKS).map(check));
    json!({"More": all.len() - rows.len(), "Rows": rows})
}

/// A page of the instances that the listing keeps, with the counts of them all.
pub fn instances<'s>(all: impl Iterator<Item = HealthRow<'s>>, listing: &Listing) -> Value {
    let mut rows = Vec::from_iter(all);
    let counts = Counts::from_iter(rows.iter().map(|row| row.status()));
    rows.retain(|row| {
        let (node, service) = (row.node(), row.service());
        let names = [&service.id, &service.name, &node.name].into_iter();
        let texts = names.chain(&service.tags[..]).map(String::as_str);
        listing.wants(row.status()) && listing.finds(texts.chain(once(address(*row))))
    });
    let key = |row: HealthRow<'s>| [&*row.node().name, &*row.service().id];
    let mut page = listing.page_among(&rows, key, instance);
    page["Counts"] = json!(counts);
    page
}

fn instance(row: HealthRow<'_>) -> Value {
    let service = row.service();
    json!({
        "ID": service.id,
        "Service": service.name,
        "Kind": service.kind.as_str(),
        "ProxyFor": service.proxy.as_ref().map(|it| &it.destination_service_name),
        "Node": row.node().name,
        "Address": address(row),
        "Port": service.port,
        "SocketPath": service.socket_path,
        "Tags": &service.tags[..],
        "Meta": service.meta,
        "Status": row.status().as_str(),
        "Checks": checks(row.checks()),
    })
}

fn address(row: HealthRow<'_>) -> &str {
    let own = &row.service().address;
    if own.is_empty() { &row.node().address } else { own }
}

fn clipped(text: &str) -> &str {
    (0..=MOST_TEXT_BYTES).rev().find_map(|end| text.get(..end.min(text.len()))).unwrap_or_default()
}
