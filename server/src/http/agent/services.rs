//! The instances on an agent's node, and their health.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{ACCEPT, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use watchpost::acl::{Access, Authorizer, Resource};
use watchpost::agent::{AgentError, ServiceDefinition};
use watchpost::filter::Filter;
use watchpost::{CheckStatus, Service, ServiceKind};

use super::caller::Caller;
use crate::host::Local;
use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers, when_hash_differs};
use crate::http::body::{parse_request, read_body};
use crate::net::header;

pub async fn list(caller: Caller) -> Answer {
    let filter = Filter::<Service>::parse(&caller.reading.filter)?;
    let (scope, mut index) = (&caller.reading.scope, None);
    if let Local::Server(server) = &caller.local {
        let (wait, name) = (caller.wait_until(&server.shutdown), &server.own.node.name);
        let found = server
            .catalog
            .blocking_query_async(&wait, |view| view.in_scope(scope).node_services(name));
        index = Some(found.await.index);
    }
    let theirs = caller.rules().readable(caller.local.leftovers(scope));
    let all = theirs.into_iter().chain(caller.agent().services());
    let services = BTreeMap::from_iter(all.map(|it| (it.id.clone(), it)));
    let matching = services.into_iter().filter(|(_, service)| filter.matches(service));
    let shown = BTreeMap::from_iter(matching.map(|(id, service)| (id, shown(&caller, &service))));
    Ok((index.map(index_headers), caller.send(shown).await?).into_response())
}

/// As Consul's agents give it. Clients compare this with what they registered.
fn shown(caller: &Caller, service: &Service) -> Value {
    let mut shown = json!(service);
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|key, value| match &**key {
            "CreateIndex" | "ModifyIndex" => false,
            "Proxy" => service.kind != ServiceKind::Typical,
            "Connect" => *value != json!({}),
            _ => true,
        });
        fields.insert("Datacenter".to_owned(), caller.local.datacenter().into());
    }
    shown
}

pub async fn read(Path(id): Path<String>, caller: Caller) -> Answer {
    let mut live = caller.agent().follow_service(&id);
    let (mut news, rules) = (live.clone(), caller.rules());
    let waiting = when_hash_differs(&caller, caller.local.shutdown(), |watch| {
        let found = live.get().ok().and_then(|it| Option::clone(&it));
        watch.add_signal(&live.outdated());
        let service =
            found.ok_or_else(|| ApiError::not_found(format_args!("unknown service ID: {id:?}")))?;
        rules
            .require(Resource::Service(&service.name), Access::Read)
            .map_err(|_| ApiError::may_not_read("that service"))?;
        let (shown, mut hasher) = (shown(&caller, &service), DefaultHasher::new());
        shown.to_string().hash(&mut hasher);
        Ok((hasher.finish(), shown))
    });
    // A live query runs only while somebody receives from it.
    let running = async { while news.recv_async().await.is_ok() {} };
    let (hash, mut shown) = tokio::select! {
        found = waiting => found?,
        () = running => return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the agent has stopped")),
    };
    shown["ContentHash"] = hash.as_str().into();
    Ok(([(header::CONTENT_HASH, hash)], caller.json(&shown)?).into_response())
}

pub async fn register(caller: Caller, body: Body) -> Answer {
    let body = read_body(body).await?;
    let definition: ServiceDefinition = parse_request(&body)?;
    let definition = definition.with_replaces_checks(caller.flag("replace-existing-checks")?);
    caller.agent().register_and_settle(definition).await?;
    Ok(().into_response())
}

pub async fn deregister(Path(id): Path<String>, caller: Caller) -> Answer {
    let outcome = caller.agent().deregister(&id);
    if !matches!(outcome, Err(AgentError::UnknownService(_))) {
        caller.acknowledge(outcome.clone()).await?;
    }
    let instance = (&caller.reading.scope, &*id);
    if !caller.local.remove_leftover(instance, &caller.credential, outcome.is_ok()).await? {
        outcome?;
    }
    Ok(().into_response())
}

pub async fn health_by_id(Path(id): Path<String>, headers: HeaderMap, caller: Caller) -> Answer {
    let found = Vec::from_iter(caller.agent().service(&id));
    let absent = json!({"AggregatedStatus": "critical", "Service": null, "Checks": null});
    health(&caller, &headers, found, "ServiceId", |mut rows| rows.pop().unwrap_or(absent))
}

pub async fn health_by_name(
    Path(name): Path<String>,
    headers: HeaderMap,
    caller: Caller,
) -> Answer {
    let mut found = caller.agent().services();
    found.retain(|service| service.name.eq_ignore_ascii_case(&name));
    health(&caller, &headers, found, "ServiceName", Value::Array)
}

/// The status code tells the worst, for load balancers that read nothing else.
fn health(
    caller: &Caller,
    headers: &HeaderMap,
    services: Vec<Arc<Service>>,
    asked_by: &str,
    body: impl FnOnce(Vec<Value>) -> Value,
) -> Answer {
    let (agent, mut worst, mut rows) = (caller.agent(), None, Vec::new());
    for service in services {
        let mut checks = agent.checks_of(&service);
        let statuses = checks.iter().map(|it| match &*it.check_type {
            "maintenance" => CheckStatus::Maintenance,
            _ => it.status,
        });
        let status = statuses.max().unwrap_or(CheckStatus::Passing);
        checks.retain(|it| {
            !it.service_id.is_empty()
                || caller.rules().access(Resource::Node(&it.node)) >= Access::Read
        });
        worst = worst.max(Some(status));
        rows.push(json!({"AggregatedStatus": status, "Service": shown(caller, &service), "Checks": checks}));
    }
    let code = match worst {
        None => StatusCode::NOT_FOUND,
        Some(CheckStatus::Passing) => StatusCode::OK,
        Some(CheckStatus::Warning) => StatusCode::TOO_MANY_REQUESTS,
        Some(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let reason = worst.map_or(format!("{asked_by} not found"), |status| status.to_string());
    let head =
        (code, [(header::REASON, reason.clone()), (X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned())]);
    let accepts_text =
        headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/plain"));
    if caller.argument("format")?.map_or(accepts_text, |format| format == "text") {
        return Ok((head.0, head.1, reason).into_response());
    }
    Ok((head.0, head.1, caller.json(&body(rows))?).into_response())
}
