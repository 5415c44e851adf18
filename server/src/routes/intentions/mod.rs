//! `/v1/connect/intentions`: listing, matching and deciding.

pub mod by_id;
pub mod by_names;
mod name;

use std::collections::BTreeMap;

use serde_json::json;
use watchpost::acl::{Authorizer, Permissions};
use watchpost::config::{Intention, IntentionAction, IntentionCheck};

use self::name::{Names, local_name};
use super::query::Answer;
use crate::http::ApiError;
use crate::routes::params::{MeshParams, Params};

/// Each name repeats every intention with a `*` in the answer.
const MOST_NAMES: usize = 128;

pub async fn list(params: Params) -> Answer {
    params.require_mesh_scope()?;
    params.rows(|view| view.intentions()).await
}

pub async fn check(MeshParams(params): MeshParams) -> Answer {
    if let Some(other) = params.argument("source-type")?.filter(|it| !["", "consul"].contains(it)) {
        let cause = format!("Invalid source-type {other:?}: expected consul");
        return Err(ApiError::bad_request(cause));
    }
    let Names { source, source_peer, destination } = Names::of(&params)?;
    let check = IntentionCheck::new(source, &destination).with_source_peer(source_peer);
    params
        .find(move |view, caller| {
            require_intentions_of(caller, &destination)?;
            Ok(view.decide(&check).map(|decision| Ok(json!({"Allowed": decision.allowed}))))
        })
        .await
}

pub async fn matching(MeshParams(params): MeshParams) -> Answer {
    let by_source = match params.required("by")? {
        "source" => true,
        "destination" => false,
        other => {
            let cause = format!("Invalid by {other:?}: expected source or destination");
            return Err(ApiError::bad_request(cause));
        }
    };
    // The answer has each name as it was given.
    let names = params.arguments("name").map(|it| Ok((it.to_owned(), local_name("name", it)?)));
    let names = names.collect::<Result<BTreeMap<_, _>, ApiError>>()?;
    if names.len() > MOST_NAMES {
        let cause = format!("?name may be given at most {MOST_NAMES} times");
        return Err(ApiError::bad_request(cause));
    }
    params
        .find(move |view, caller| {
            names.values().try_for_each(|name| require_intentions_of(caller, name))?;
            let each = names.iter().map(|(given, name)| {
                let found =
                    if by_source { view.intentions_from(name) } else { view.intentions_to(name) };
                found.map(|found| BTreeMap::from([(given.clone(), caller.readable(found))]))
            });
            let all = each.reduce(|mut all, mut one| {
                all.value.append(&mut one.value);
                all.zip(one).map(|(all, _)| all)
            });
            Ok(all.ok_or_else(|| ApiError::bad_request("Missing parameter ?name"))?.map(Ok))
        })
        .await
}

/// Checks that the caller could read an intention that names only this service.
fn require_intentions_of(caller: &Permissions, service: &str) -> Result<(), ApiError> {
    let to_itself = Intention::new(service, service, IntentionAction::Allow);
    if caller.readable([to_itself]).is_empty() {
        return Err(ApiError::may_not_read(format_args!("the intentions of service {service:?}")));
    }
    Ok(())
}
