//! One intention, by the ID that it got when it was created.

use std::time::SystemTime;

use axum::body::Body;
use axum::extract::Path;
use serde_json::json;
use uuid::Uuid;
use watchpost::ApplyError;
use watchpost::acl::Authorizer;
use watchpost::config::{Intention, IntentionOp};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::read_json;
use crate::http::params::{MeshParams, Params};

pub async fn create(MeshParams(params): MeshParams, body: Body) -> Answer {
    let intention: Intention = read_json(body).await?;
    if !intention.id.is_empty() {
        return Err(ApiError::bad_request("ID must be empty when creating an intention"));
    }
    write(&params, IntentionOp::Create, intention.with_id(Uuid::new_v4().to_string())).await
}

pub async fn read(Path(id): Path<String>, MeshParams(params): MeshParams) -> Answer {
    params
        .find(move |view, caller| {
            let found = view.intention(&id);
            if found.value.is_some() && caller.readable(found.value.clone()).is_empty() {
                return Err(ApiError::may_not_read("the intention's source or destination"));
            }
            Ok(found.map(|it| it.ok_or_else(|| ApplyError::MissingIntention(id.clone()).into())))
        })
        .await
}

pub async fn update(Path(id): Path<String>, MeshParams(params): MeshParams, body: Body) -> Answer {
    let intention: Intention = read_json(body).await?;
    write(&params, IntentionOp::Update, intention.with_id(id)).await
}

pub async fn delete(Path(id): Path<String>, MeshParams(params): MeshParams) -> Answer {
    params.apply(IntentionOp::delete(id)).await??;
    params.json(&true)
}

/// Applying a command reads no clock, so the time goes in here. An update keeps its `CreatedAt`.
async fn write(
    params: &Params,
    operation: fn(Intention) -> IntentionOp,
    mut intention: Intention,
) -> Answer {
    let now = Some(SystemTime::now().into());
    (intention.created_at, intention.updated_at) = (now, now);
    let answer = json!({"ID": intention.id});
    params.apply(operation(intention)).await??;
    params.json(&answer)
}
