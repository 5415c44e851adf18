//! The list of services, and one service's instances.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::unstable::Traits;
use watchpost::{CheckStatus, ServiceKind};

use super::listing::{Listing, folded};
use super::shapes::{Counts, instances};
use super::sight::{Sight, answer};
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::params::Params;

const MOST_TAGS: usize = 8;

pub async fn list(params: Params) -> Answer {
    let (listing, kind) = (Listing::of(&params)?, kind_test(&params)?);
    answer(params, move |sight| {
        let is_match = |(name, its_kind, tags): &Traits<'_>| {
            kind.is_none_or(|test| test(*its_kind))
                && listing.finds(tags.iter().map(String::as_str).chain([*name]))
        };
        let matches = (kind.is_some() || listing.searches()).then(|| {
            HashSet::<String>::from_iter(sight.all.traits().filter(is_match).map(|it| folded(it.0)))
        });
        let by_status = listing.status.map(|status| (status, ailing(sight, status)));
        let is_kept = |name: &&str| {
            let has_status = |(status, ailing): &(CheckStatus, HashSet<String>)| match status {
                CheckStatus::Passing => {
                    !ailing.contains(&folded(name)) && sight.instances_of(name).next().is_some()
                }
                _ => ailing.contains(&folded(name)),
            };
            sight.has_service(name)
                && matches.as_ref().is_none_or(|it| it.contains(&folded(name)))
                && by_status.as_ref().is_none_or(has_status)
        };
        Ok(listing.page(
            sight.all.services_from(listing.start()).filter(is_kept),
            sight.all.services_before(listing.start()).filter(is_kept),
            |name| [name],
            |name| {
                let mut row = describe(sight, name);
                row["Counts"] = json!(health_of(sight, name));
                row
            },
        ))
    })
    .await
}

pub async fn read(params: Params) -> Answer {
    let (listing, name) = (Listing::of(&params)?, params.required("name")?.to_owned());
    answer(params, move |sight| {
        sight.caller.require(Resource::Service(&name), Access::Read)?;
        let mut service = describe(sight, &name);
        service["Instances"] = instances(sight.instances_of(&name), &listing);
        Ok(service)
    })
    .await
}

pub fn health_of(sight: Sight<'_, '_, '_>, name: &str) -> Counts {
    sight.instances_of(name).map(|row| row.status()).collect()
}

fn describe(sight: Sight<'_, '_, '_>, name: &str) -> Value {
    let (mut kinds, mut tags) = (BTreeSet::new(), BTreeSet::new());
    for (_, kind, its_tags) in sight.all.traits_of(name) {
        kinds.insert(kind.as_str());
        tags.extend(its_tags);
    }
    json!({
        "Name": name,
        "Kinds": kinds,
        "InMesh": sight.all.connect_instances_of(name).any(|row| sight.has_instance(row)),
        "MoreTags": tags.len().saturating_sub(MOST_TAGS),
        "Tags": Vec::from_iter(tags.into_iter().take(MOST_TAGS)),
    })
}

/// The services with an instance in `status`, or for `Passing` in any other. It starts from the
/// checks that fail, which are few, and not from the instances.
fn ailing(sight: Sight<'_, '_, '_>, status: CheckStatus) -> HashSet<String> {
    let counts = |other| status == CheckStatus::Passing || other == status;
    let checks = sight.failing_checks().filter(|check| counts(check.status));
    let rows = checks.flat_map(|check| sight.all.instances_under(check));
    let rows = rows.filter(|row| sight.has_instance(*row) && counts(row.status()));
    rows.map(|row| folded(&row.service().name)).collect()
}

type KindTest = fn(ServiceKind) -> bool;

fn kind_test(params: &Params) -> Result<Option<KindTest>, ApiError> {
    Ok(Some(match params.argument("kind")?.unwrap_or_default() {
        "" => return Ok(None),
        "service" => |kind| kind == ServiceKind::Typical,
        "proxy" => |kind| kind == ServiceKind::ConnectProxy,
        "gateway" => |kind| !matches!(kind, ServiceKind::Typical | ServiceKind::ConnectProxy),
        other => {
            let cause = format!("Invalid kind {other:?}: expected service, proxy or gateway");
            return Err(ApiError::bad_request(cause));
        }
    }))
}
