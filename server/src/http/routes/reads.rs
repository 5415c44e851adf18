//! The reads under `/v1/catalog` and `/v1/health`.

use std::sync::Arc;

use axum::extract::Path;
use watchpost::acl::{Authorizer, Readable};
use watchpost::config::ProxyDefaults;
use watchpost::filter::{Filter, Filterable};
use watchpost::unstable::Callee;
use watchpost::unstable::CentralConfig;
use watchpost::{CatalogView, CheckStatus, Indexed, Selection, Service};

use crate::http::ApiError;
use crate::http::answer::Answer;
use crate::http::pages::Shared;
use crate::http::params::Params;

pub async fn datacenters(params: Params) -> Answer {
    let own = params.server.datacenter();
    params.json(&Vec::from_iter([own].into_iter().chain(params.server.remotes.names())))
}

pub async fn service_nodes(Path(name): Path<String>, params: Params) -> Answer {
    instances(params, move |view| view.service_nodes(&name), |row| &mut row.service).await
}

pub async fn connect_nodes(Path(name): Path<String>, params: Params) -> Answer {
    instances(params, move |view| view.connect_service_nodes(&name), |row| &mut row.service).await
}

pub async fn health(Path(name): Path<String>, params: Params) -> Answer {
    health_of(name, |name| Callee::Service(name), params).await
}

pub async fn connect_health(Path(name): Path<String>, params: Params) -> Answer {
    health_of(name, |name| Callee::InMesh(name), params).await
}

async fn health_of(name: String, callee: fn(&str) -> Callee<'_>, params: Params) -> Answer {
    if merges(&params) {
        instances(params, move |view| view.health_of(callee(&name)), |row| &mut row.service).await
    } else {
        params.health_rows(name, callee).await
    }
}

/// Answers with the instances of a service, merged with their defaults if that is asked for.
async fn instances<T: Shared + Filterable + Readable>(
    params: Params,
    query: impl Fn(CatalogView<'_, '_>) -> Indexed<Vec<T>> + Send + Sync + 'static,
    service_of: fn(&mut T) -> &mut Arc<Service>,
) -> Answer {
    if !merges(&params) {
        return params.rows(query).await;
    }
    let filter = Filter::parse(&params.reading.filter)?;
    params
        .copying()
        .find(move |view, caller| {
            let mut rows = query(view).map(|rows| caller.readable(rows));
            let defaults = merge(view, rows.value.iter_mut().map(service_of))?;
            rows.value.retain(|row| filter.matches(row));
            Ok(rows.zip(defaults).map(|(rows, ())| Ok(rows)))
        })
        .await
}

pub async fn node_checks(Path(name): Path<String>, params: Params) -> Answer {
    params.rows(move |view| view.node_checks(&name)).await
}

pub async fn service_checks(Path(name): Path<String>, params: Params) -> Answer {
    params.rows(move |view| view.service_checks(&name)).await
}

pub async fn nodes(params: Params) -> Answer {
    params.table_rows(|view| view.nodes(), |_| true).await
}

pub async fn checks_in_state(Path(state): Path<String>, params: Params) -> Answer {
    if state.eq_ignore_ascii_case("any") {
        return params.table_rows(|view| view.checks(), |_| true).await;
    }
    let status: CheckStatus = state.parse().map_err(|_| {
        ApiError::bad_request(format_args!(
            "Invalid state {state:?}: expected any, passing, warning, critical or maintenance"
        ))
    })?;
    if status == CheckStatus::Critical {
        return params
            .table_rows(|view| view.failing_checks(), move |it| it.status >= status)
            .await;
    }
    params.table_rows(move |view| view.checks_in_state(status), move |it| it.status == status).await
}

pub async fn services(params: Params) -> Answer {
    let params = params.copying();
    if params.reading.filter.is_empty() && params.reading.selection == Selection::new() {
        return params.services().await;
    }
    // As in Consul, the filter sees each instance as a row of `/v1/catalog/service`. Choosing by
    // node says something about it, so only readable rows count.
    params.services_of_instances().await
}

/// As in Consul, the value does not matter.
pub(super) fn merges(params: &Params) -> bool {
    params.arguments("merge-central-config").next().is_some()
}

/// Gives each proxy its defaults. The result has their index, even with no proxy, so that it never falls.
pub(super) fn merge<'a>(
    view: CatalogView<'_, '_>,
    services: impl Iterator<Item = &'a mut Arc<Service>>,
) -> Result<Indexed<()>, ApiError> {
    let central = CentralConfig::new(view);
    // Config entries speak only for local services in the default partition and namespace.
    for service in services.filter(|it| [&it.peer, &it.partition, &it.namespace] == [""; 3]) {
        *service = central.merge(Arc::clone(service))?;
    }
    Ok(view.config::<ProxyDefaults>(ProxyDefaults::NAME).map(drop))
}
