//! The reads under `/v1/catalog` and `/v1/health`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use serde::Serialize;
use watchpost::acl::{Authorizer, Permissions};
use watchpost::filter::Filter;
use watchpost::{
    CatalogView, CheckStatus, Indexed, Node, NodeServices, Selection, Service, ServiceNode,
};

use super::params::Params;
use super::query::Answer;
use crate::http::ApiError;

/// Declares the routes that take a name and give a query's rows.
macro_rules! rows_by_name {
    ($($route:ident => $query:ident,)*) => {$(
        pub async fn $route(Path(name): Path<String>, params: Params) -> Answer {
            params.rows(move |view| view.$query(&name)).await
        }
    )*};
}

rows_by_name! {
    service_nodes => service_nodes,
    connect_nodes => connect_service_nodes,
    health => health,
    connect_health => connect_health,
    node_checks => node_checks,
    service_checks => service_checks,
}

pub async fn nodes(params: Params) -> Answer {
    params.rows(|view| view.nodes()).await
}

pub async fn checks_in_state(Path(state): Path<String>, params: Params) -> Answer {
    if state.eq_ignore_ascii_case("any") {
        return params.rows(|view| view.checks()).await;
    }
    let status: CheckStatus = state.parse().map_err(|_| {
        ApiError::bad_request(format_args!(
            "Invalid state {state:?}: expected any, passing, warning or critical"
        ))
    })?;
    params.rows(move |view| view.checks_in_state(status)).await
}

pub async fn services(params: Params) -> Answer {
    if params.reading.filter.is_empty() && params.reading.selection == Selection::new() {
        let query = |view: CatalogView<'_, '_>, caller: &Permissions| {
            view.services().map(|services| BTreeMap::from_iter(caller.readable(services)))
        };
        return params.answer(query).await;
    }
    // As in Consul, the filter sees each instance as a row of `/v1/catalog/service`. Choosing by
    // node says something about it, so only readable rows count.
    let filter = Filter::<ServiceNode>::parse(&params.reading.filter)?;
    let query = move |view: CatalogView<'_, '_>, caller: &Permissions| {
        view.services_where(|row| filter.matches(row) && !caller.readable([row.clone()]).is_empty())
    };
    params.answer(query).await
}

pub async fn node(Path(name): Path<String>, params: Params) -> Answer {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct ById {
        node: Arc<Node>,
        services: BTreeMap<String, Arc<Service>>,
    }

    let query = on_node(name, &params)?;
    let keyed = |found: NodeServices| ById { node: found.node, services: by_id(found.services) };
    params.answer(move |view, caller| query(view, caller).map(|found| found.map(keyed))).await
}

pub async fn node_services(Path(name): Path<String>, params: Params) -> Answer {
    let query = on_node(name, &params)?;
    params.answer(query).await
}

/// The filter applies to the instances.
fn on_node(
    name: String,
    params: &Params,
) -> Result<
    impl Fn(CatalogView<'_, '_>, &Permissions) -> Indexed<Option<NodeServices>> + use<>,
    ApiError,
> {
    let filter = Filter::<Service>::parse(&params.reading.filter)?;
    Ok(move |view: CatalogView<'_, '_>, caller: &Permissions| {
        view.node_services(&name).map(|found| {
            let mut found = caller.readable(found).pop()?;
            found.services.retain(|service| filter.matches(service));
            Some(found)
        })
    })
}

pub fn by_id(services: Vec<Arc<Service>>) -> BTreeMap<String, Arc<Service>> {
    services.into_iter().map(|service| (service.id.clone(), service)).collect()
}
