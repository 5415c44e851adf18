//! The reads under `/v1/catalog` and `/v1/health`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use serde::Serialize;
use watchpost::acl::Authorizer;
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
        return params
            .answer(|view, caller| {
                view.services().map(|all| BTreeMap::from_iter(caller.readable(all)))
            })
            .await;
    }
    // As in Consul, the filter sees each instance as a row of `/v1/catalog/service`. Choosing by
    // node says something about it, so only readable rows count.
    let filter = Filter::<ServiceNode>::parse(&params.reading.filter)?;
    params
        .answer(move |view, caller| {
            // Access first, or the header for hidden rows would tell which of them the filter keeps.
            view.services_where(|row| {
                !caller.readable([row.clone()]).is_empty() && filter.matches(row)
            })
        })
        .await
}

pub async fn node(Path(name): Path<String>, params: Params) -> Answer {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct ById {
        node: Arc<Node>,
        services: BTreeMap<String, Arc<Service>>,
    }

    let filter = Filter::parse(&params.reading.filter)?;
    let keyed = |found: NodeServices| ById { node: found.node, services: by_id(found.services) };
    params
        .answer(move |view, caller| on_node(view, caller, &name, &filter).map(|it| it.map(keyed)))
        .await
}

pub async fn node_services(Path(name): Path<String>, params: Params) -> Answer {
    let filter = Filter::parse(&params.reading.filter)?;
    params.answer(move |view, caller| on_node(view, caller, &name, &filter)).await
}

/// The filter applies to the instances.
fn on_node(
    view: CatalogView<'_, '_>,
    caller: &impl Authorizer,
    name: &str,
    filter: &Filter<Service>,
) -> Indexed<Option<NodeServices>> {
    view.node_services(name).map(|found| {
        let mut found = found?;
        found.node = caller.readable([found.node]).pop()?;
        found.services = caller.readable(found.services);
        found.services.retain(|service| filter.matches(service));
        Some(found)
    })
}

pub fn by_id(services: Vec<Arc<Service>>) -> BTreeMap<String, Arc<Service>> {
    services.into_iter().map(|service| (service.id.clone(), service)).collect()
}
