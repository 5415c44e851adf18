//! `/v1/tokens`: the catalog's tokens, without their secrets.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;
use watchpost::Command;
use watchpost::acl::{Access, Authorizer, Resource, SecretHash, Token};

use super::params::Params;
use super::query::Answer;
use crate::http::ApiError;
use crate::http::body::read_within;
use crate::token_changes::{MOST_FILE_BYTES, TokenChanges, folded, read_token_set};

pub async fn list(params: Params) -> Answer {
    params.require_operator(Access::Read)?;
    let tokens = stored(&params);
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
    let tokens = read(&params, body).await?;
    if !tokens.iter().any(is_operator) {
        return Err(lockout());
    }
    let (changes, caller) =
        (TokenChanges::between(&stored(&params), &tokens), params.reading.secret);
    write(params, caller, Command::ReplaceTokens(tokens), changes).await
}

pub async fn create(params: Params, body: Body) -> Answer {
    let [token] = <[Token; 1]>::try_from(read(&params, body).await?)
        .map_err(|_| ApiError::bad_request("POST takes one token; PUT replaces them all"))?;
    if !is_operator(&token) && stored(&params).is_empty() {
        return Err(lockout());
    }
    let changes = TokenChanges { created: vec![token.name.clone()], ..TokenChanges::default() };
    let caller = params.reading.secret;
    write(params, caller, Command::CreateToken(Box::new(token)), changes).await
}

pub async fn revoke(Path(name): Path<String>, params: Params) -> Answer {
    params.require_operator(Access::Write)?;
    let (name, mut others) = (folded(&name), stored(&params));
    let at = others.iter().position(|it| folded(&it.name) == name);
    let token = others.remove(at.ok_or_else(|| ApiError::not_found("there is no such token"))?);
    // A command is judged where it is applied. So made in the name of an operator who stays, it
    // cannot take the last one, even if two revoke at once.
    let mut operator = params.reading.secret;
    if token.secret_hash == operator {
        operator = others.iter().find(|it| is_operator(it)).ok_or_else(lockout)?.secret_hash;
    }
    let changes = TokenChanges { revoked: vec![token.name.clone()], ..TokenChanges::default() };
    write(params, operator, Command::delete_token(&token.name), changes).await
}

fn stored(params: &Params) -> Vec<Arc<Token>> {
    params.agent.catalog.read().view().tokens().value
}

fn is_operator(token: &Token) -> bool {
    token.rules.access(Resource::Operator) == Access::Write
}

fn lockout() -> ApiError {
    ApiError::bad_request(
        r#"no token would have "Operator": "write", so nobody could change the tokens again"#,
    )
}

async fn read(params: &Params, body: Body) -> Result<Vec<Token>, ApiError> {
    params.require_operator(Access::Write)?;
    if let Some(cause) = &params.agent.exposure {
        let cause = format!("this server cannot have tokens: {cause}");
        return Err(ApiError::new(StatusCode::CONFLICT, cause));
    }
    let file = read_within(body, MOST_FILE_BYTES).await?;
    tokio::task::spawn_blocking(move || read_token_set(&*file))
        .await?
        .map_err(ApiError::bad_request)
}

async fn write(
    params: Params,
    operator: Option<SecretHash>,
    command: Command,
    changes: TokenChanges,
) -> Answer {
    let caller = params.agent.catalog.read().view().token(params.reading.secret).value;
    let author =
        caller.map_or("a caller without a token".to_owned(), |it| format!("{:?}", it.name));
    // In a task of its own, so that the change is logged even if its caller hangs up.
    let writing = tokio::spawn(async move {
        Arc::clone(&params.agent).apply(operator, command).await??;
        changes.log(&author);
        params.json(&changes)
    });
    writing.await?
}
