//! The checks that an agent runs, and maintenance.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use watchpost::filter::Filter;
use watchpost::{Check, CheckStatus};

use super::caller::Caller;
use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::body::{Fields, read_json};

pub async fn list(caller: Caller) -> Answer {
    let filter = Filter::<Check>::parse(&caller.reading.filter)?;
    let checks = caller.agent().checks().into_iter().filter(|check| filter.matches(check));
    caller.send(BTreeMap::from_iter(checks.map(|check| (check.id.clone(), check)))).await
}

pub async fn register(caller: Caller, body: Body) -> Answer {
    let check = read_json(body).await?;
    caller.agent().register_check_and_settle(check).await?;
    Ok(().into_response())
}

pub async fn deregister(Path(id): Path<String>, caller: Caller) -> Answer {
    caller.acknowledge(caller.agent().deregister_check(&id)).await
}

pub async fn report(status: CheckStatus, Path(id): Path<String>, caller: Caller) -> Answer {
    let note = caller.argument("note")?.unwrap_or_default();
    caller.acknowledge(caller.agent().report(&id, status, note)).await
}

pub async fn update(Path(id): Path<String>, caller: Caller, body: Body) -> Answer {
    let mut fields = Fields::read(body).await?;
    let (status, output): (String, String) =
        (fields.take("Status", "text")?, fields.take("Output", "text")?);
    fields.finish()?;
    let parsed = status.parse().ok().filter(|_| !status.is_empty()).ok_or_else(|| {
        ApiError::bad_request(format_args!(
            "Invalid check status {status:?}: expected passing, warning or critical"
        ))
    })?;
    caller.acknowledge(caller.agent().report(&id, parsed, output)).await
}

pub async fn service_maintenance(Path(id): Path<String>, caller: Caller) -> Answer {
    caller.required("enable").map_err(|_| {
        ApiError::bad_request("Missing value for enable: give ?enable=true or false")
    })?;
    let reason = caller.flag("enable")?.then_some(caller.argument("reason")?.unwrap_or_default());
    caller.acknowledge(caller.agent().set_maintenance(&id, reason)).await
}

pub async fn node_maintenance(caller: Caller) -> Answer {
    service_maintenance(Path(String::new()), caller).await
}
