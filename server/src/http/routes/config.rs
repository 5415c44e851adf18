//! `/v1/config`: config entries.

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::json;
use watchpost::acl::Authorizer;
use watchpost::config::{ConfigEntry, ConfigKind};
use watchpost::{Applied, ApplyError, Command};

use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers};
use crate::http::body::{parse_request, read_body};
use crate::http::params::{MeshParams, Params};

pub async fn list(Path(kind): Path<String>, MeshParams(params): MeshParams) -> Answer {
    let kind = parse_kind(&kind)?;
    params.answer(move |view, caller| view.config_entries(kind).map(|it| caller.readable(it))).await
}

pub async fn read(
    Path((kind, name)): Path<(String, String)>,
    MeshParams(params): MeshParams,
) -> Answer {
    let kind = parse_kind(&kind)?;
    params
        .find(move |view, caller| {
            if !caller.may_read_config(kind, &name) {
                return Err(ApiError::may_not_read(format_args!("the {kind} entry {name:?}")));
            }
            let absent = || format!("Config entry not found for {:?} / {name:?}", kind.as_str());
            let found = view.config_entry(kind, &name);
            Ok(found.map(|it| it.ok_or_else(|| ApiError::not_found(absent()))))
        })
        .await
}

pub async fn write(MeshParams(params): MeshParams, body: Body) -> Answer {
    let (cas, body) = (cas(&params)?, read_body(body).await?);
    let entry: ConfigEntry = parse_request(&body)?;
    let index = won(params.apply(Command::set_config(entry, cas)).await?)?;
    Ok((index.map(index_headers), params.json(&index.is_some())?).into_response())
}

pub async fn delete(
    Path((kind, name)): Path<(String, String)>,
    MeshParams(params): MeshParams,
) -> Answer {
    let (kind, cas) = (parse_kind(&kind)?, cas(&params)?);
    let won = won(params.apply(Command::delete_config(kind, name, cas)).await?)?.is_some();
    // As in Consul, only a compare-and-swap is answered with a boolean.
    params.json(&cas.map_or(json!({}), |_| json!(won)))
}

fn parse_kind(kind: &str) -> Result<ConfigKind, ApiError> {
    kind.parse().map_err(ApiError::bad_request)
}

/// An empty `?cas` is refused, or a script's unset variable would make its write unconditional.
fn cas(params: &Params) -> Result<Option<u64>, ApiError> {
    let parse = |text: &str| {
        text.parse().map_err(|_| {
            ApiError::bad_request(format_args!("Invalid cas {text:?}: expected a whole number"))
        })
    };
    params.argument("cas")?.map(parse).transpose()
}

/// A lost compare-and-swap is an answer, not an error. A write that won gives its index.
fn won(outcome: Result<Applied, ApplyError>) -> Result<Option<u64>, ApplyError> {
    match outcome {
        Err(ApplyError::Stale { .. }) => Ok(None),
        other => other.map(|applied| Some(applied.index)),
    }
}
