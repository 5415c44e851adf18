//! `exact`: one intention, by its source and its destination.

use axum::body::Body;
use watchpost::acl::Authorizer;
use watchpost::config::{Intention, IntentionOp};

use super::name::Names;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::read_json;
use crate::http::params::MeshParams;

pub async fn read(MeshParams(params): MeshParams) -> Answer {
    let Names { source, source_peer, destination } = Names::of(&params)?;
    let what = format!("from {source:?} to {destination:?}");
    params
        .find(move |view, caller| {
            if !caller.may_read_intention(&source, &source_peer, &destination) {
                return Err(ApiError::may_not_read(format_args!("the intention {what}")));
            }
            let absent = || format!("Intention not found: there is none {what}");
            let found = view.intention_between(&source, &source_peer, &destination);
            Ok(found.map(|it| it.ok_or_else(|| ApiError::not_found(absent()))))
        })
        .await
}

pub async fn write(MeshParams(params): MeshParams, body: Body) -> Answer {
    let names = Names::of(&params)?;
    let mut intention: Intention = read_json(body).await?;
    for (key, in_body, in_query) in [
        ("SourceName", &mut intention.source_name, names.source),
        ("SourcePeer", &mut intention.source_peer, names.source_peer),
        ("DestinationName", &mut intention.destination_name, names.destination),
    ] {
        if !in_body.is_empty() && in_body.to_lowercase() != in_query.to_lowercase() {
            let cause = format!("the body's {key} differs from the query's, which is {in_query:?}");
            return Err(ApiError::bad_request(cause));
        }
        *in_body = in_query;
    }
    params.apply(IntentionOp::Set(intention)).await??;
    params.json(&true)
}

pub async fn delete(MeshParams(params): MeshParams) -> Answer {
    let Names { source, source_peer, destination } = Names::of(&params)?;
    params.apply(IntentionOp::remove(source, source_peer, destination)).await??;
    params.json(&true)
}
