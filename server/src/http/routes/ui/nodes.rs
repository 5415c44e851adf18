//! The list of nodes, and what is on one.

use std::collections::HashMap;

use serde_json::{Value, json};
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::{CheckStatus, Node};

use super::listing::{Listing, folded};
use super::shapes::{Counts, checks, instances};
use super::sight::{Sight, answer};
use crate::http::answer::Answer;
use crate::http::params::Params;

pub async fn list(params: Params) -> Answer {
    let listing = Listing::of(&params)?;
    answer(params, move |sight| {
        let ailing = listing.status.map(|_| ailing(sight));
        let is_kept = |node: &&Node| {
            let meta = node.meta.iter().map(|(_, value)| &**value);
            let has_status = |ailing: &HashMap<String, CheckStatus>| {
                listing.wants(*ailing.get(&folded(&node.name)).unwrap_or(&CheckStatus::Passing))
            };
            sight.has_node(&node.name)
                && listing.finds([&*node.name, &*node.address].into_iter().chain(meta))
                && ailing.as_ref().is_none_or(has_status)
        };
        Ok(listing.page(
            sight.all.nodes_from(listing.start()).filter(is_kept),
            sight.all.nodes_before(listing.start()).filter(is_kept),
            |node| [&*node.name],
            |node| {
                let statuses = sight.instances_on(&node.name).map(|row| row.status());
                json!({
                    "Name": node.name,
                    "Address": node.address,
                    "Status": status_of(sight, node).as_str(),
                    "Counts": Counts::from_iter(statuses),
                })
            },
        ))
    })
    .await
}

/// Null if there is no such node.
pub async fn read(params: Params) -> Answer {
    let (listing, name) = (Listing::of(&params)?, params.required("name")?.to_owned());
    answer(params, move |sight| {
        sight.caller.require(Resource::Node(&name), Access::Read)?;
        let Some(node) = sight.all.node(&name) else { return Ok(Value::Null) };
        Ok(json!({
            "Name": node.name,
            "ID": node.id,
            "Address": node.address,
            "TaggedAddresses": node.tagged_addresses,
            "Meta": node.meta,
            "Status": status_of(sight, node).as_str(),
            "Checks": checks(sight.all.checks_of(&name)),
            "Instances": instances(sight.instances_on(&name), &listing),
        }))
    })
    .await
}

fn status_of(sight: Sight<'_, '_, '_>, node: &Node) -> CheckStatus {
    sight.all.checks_of(&node.name).map(|check| check.status).max().unwrap_or(CheckStatus::Passing)
}

/// The status of each node that does not pass its own checks.
fn ailing(sight: Sight<'_, '_, '_>) -> HashMap<String, CheckStatus> {
    let mut nodes = HashMap::new();
    for check in sight.failing_checks().filter(|check| check.service_id.is_empty()) {
        let worst = nodes.entry(folded(&check.node)).or_insert(check.status);
        *worst = check.status.max(*worst);
    }
    nodes
}
