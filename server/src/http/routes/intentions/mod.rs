//! `/v1/connect/intentions`: listing, matching and deciding.

pub mod by_id;
pub mod by_names;
mod name;

use std::collections::BTreeMap;

use serde_json::json;
use watchpost::Indexed;
use watchpost::acl::{Authorizer, Permissions};
use watchpost::config::IntentionCheck;
use watchpost::filter::Filter;

use self::name::{Names, local_name};
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::lists::shown;
use crate::http::params::{MeshParams, Params};

/// Each name repeats every intention with a `*` in the answer.
const MOST_NAMES: usize = 128;
/// For all names but the first.
const MOST_REPEATED_MIB: usize = 16;

pub async fn list(params: Params) -> Answer {
    params.require_mesh_scope()?;
    let filter = Filter::parse(&params.reading.filter)?;
    params
        .copying()
        .answer(move |view, caller| view.intentions().map(|all| shown(all, caller, &filter)))
        .await
}

pub async fn check(MeshParams(params): MeshParams) -> Answer {
    if let Some(other) = params.argument("source-type")?.filter(|it| !["", "consul"].contains(it)) {
        let cause = format!("Invalid source-type {other:?}: expected consul");
        return Err(ApiError::bad_request(cause));
    }
    let Names { source, source_peer, destination } = Names::of(&params)?;
    let check = IntentionCheck::new(source, &destination).with_source_peer(source_peer);
    params.server.until_intentions_are_copied().await?;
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
    if names.is_empty() {
        return Err(ApiError::bad_request("Missing parameter ?name"));
    }
    if names.len() > MOST_NAMES {
        let cause = format!("?name may be given at most {MOST_NAMES} times");
        return Err(ApiError::bad_request(cause));
    }
    params.server.until_intentions_are_copied().await?;
    params
        .copying()
        .find(move |view, caller| {
            names.values().try_for_each(|name| require_intentions_of(caller, name))?;
            let (mut all, mut repeated) = (Indexed::new(0, BTreeMap::new()), 0);
            for (given, name) in &names {
                let found =
                    if by_source { view.intentions_from(name) } else { view.intentions_to(name) };
                let readable = caller.readable(found.value);
                if !all.value.is_empty() {
                    repeated += serde_json::to_vec(&readable).map_err(ApiError::internal)?.len();
                }
                if repeated > MOST_REPEATED_MIB << 20 {
                    return Err(ApiError::bad_request(format_args!(
                        "the intentions of these names pass the limit of {MOST_REPEATED_MIB} MiB: \
                         ask for fewer at once"
                    )));
                }
                all.index = all.index.max(found.index);
                all.value.insert(given.clone(), readable);
            }
            Ok(all.map(Ok))
        })
        .await
}

fn require_intentions_of(caller: &Permissions, service: &str) -> Result<(), ApiError> {
    if !caller.may_read_intentions_of(service) {
        return Err(ApiError::may_not_read(format_args!("the intentions of service {service:?}")));
    }
    Ok(())
}
