//! `/v1/tokens`: the catalog's tokens, without their secrets.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;
use watchpost::acl::{Access, MOST_TOKEN_FILE_BYTES, Token, TokenEdit};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::read_within;
use crate::http::params::Params;
use crate::node::read_token_set;

pub async fn list(params: Params) -> Answer {
    params.require_operator(Access::Read)?;
    let tokens = params.server.catalog.read().view().tokens().value;
    let listed = Vec::from_iter(tokens.iter().map(|it| {
        json!({
            "Name": it.name,
            "Rules": it.rules,
            "CreateIndex": it.create_index,
            "ModifyIndex": it.modify_index,
        })
    }));
    params.send(listed).await
}

pub async fn replace(params: Params, body: Body) -> Answer {
    let (tokens, caller) = (read(&params, body).await?, params.reading.secret);
    let edit = TokenEdit::replace(params.server.catalog.read().view(), caller, tokens)?;
    write(&params, edit).await
}

pub async fn create(params: Params, body: Body) -> Answer {
    let (tokens, caller) = (read(&params, body).await?, params.reading.secret);
    let [token] = <[Token; 1]>::try_from(tokens)
        .map_err(|_| ApiError::bad_request("POST takes one token; PUT replaces them all"))?;
    let edit = TokenEdit::create(params.server.catalog.read().view(), caller, token)?;
    write(&params, edit).await
}

pub async fn revoke(Path(name): Path<String>, params: Params) -> Answer {
    params.require_operator(Access::Write)?;
    let caller = params.reading.secret;
    let edit = TokenEdit::revoke(params.server.catalog.read().view(), caller, &name)?;
    write(&params, edit).await
}

async fn read(params: &Params, body: Body) -> Result<Vec<Token>, ApiError> {
    params.require_operator(Access::Write)?;
    if let Some(cause) = &params.server.exposure {
        let cause = format!("this server cannot have tokens: {cause}");
        return Err(ApiError::new(StatusCode::CONFLICT, cause));
    }
    let file = read_within(body, MOST_TOKEN_FILE_BYTES).await?;
    tokio::task::spawn_blocking(move || read_token_set(&*file))
        .await?
        .map_err(ApiError::bad_request)
}

async fn write(params: &Params, edit: TokenEdit) -> Answer {
    params.json(&Arc::clone(&params.server).edit_tokens(params.reading.secret, edit).await?)
}
