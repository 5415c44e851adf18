//! Looks records up as a caller without a token: here, or through the HTTP API where the catalog
//! is in another process.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Map;
use tokio::task::block_in_place;
use watchpost::acl::{Access, Authorizer, Permissions, Readable, Resource};
use watchpost::mesh::VirtualIp;
use watchpost::{CatalogView, Indexed, Node, ServiceHealth};

use super::addresses::{Addresses, Holder};
use super::names::Place;
use crate::host::Local;

/// The catalog cannot be read now.
pub struct Unavailable;

pub type Found<T> = Result<Vec<T>, Unavailable>;

pub struct Directory {
    pub local: Local,
    addresses: Mutex<Option<Addresses>>,
}

impl Directory {
    pub fn new(local: Local) -> Self {
        Self { local, addresses: Mutex::default() }
    }

    pub async fn health(&self, service: &str, place: &Place) -> Found<ServiceHealth> {
        let route = || Route::Rows(path("health/service", service));
        self.rows(place, |view| view.health(service), route).await
    }

    pub async fn connect_health(&self, service: &str, place: &Place) -> Found<ServiceHealth> {
        let route = || Route::Rows(path("health/connect", service));
        self.rows(place, |view| view.connect_health(service), route).await
    }

    pub async fn virtual_ip(
        &self,
        service: &str,
        place: &Place,
    ) -> Result<Option<IpAddr>, Unavailable> {
        let rows = self.connect_health(service, place).await?;
        Ok(rows
            .iter()
            .find_map(|it| it.service.tagged_addresses.get(VirtualIp::TAG)?.address.parse().ok()))
    }

    pub async fn node(&self, name: &str, place: &Place) -> Found<Arc<Node>> {
        let route = || Route::Node(path("catalog/node", name));
        self.rows(place, |view| view.node(name).map(Vec::from_iter), route).await
    }

    /// Who has the address: a node if any, and else an instance.
    pub async fn holder(&self, address: IpAddr) -> Result<Option<Holder>, Unavailable> {
        let Local::Server(server) = &self.local else { return self.fetch_holder(address).await };
        let caller = self.anonymous()?;
        let may_read = |resource: Resource<'_>| {
            caller.as_ref().is_some_and(|it| it.access(resource) >= Access::Read)
        };
        let is_readable = |holder: &&Holder| match holder {
            Holder::Node(name) => may_read(Resource::Node(name)),
            Holder::Instance { service, node, .. } => {
                may_read(Resource::Node(node)) && may_read(Resource::Service(service))
            }
        };
        // The first lookup goes through the whole catalog.
        Ok(block_in_place(|| {
            let mut addresses = self.addresses.lock();
            let addresses = addresses.get_or_insert_with(|| Addresses::new(&server.catalog));
            addresses.catch_up();
            addresses.holders(address).find(is_readable).cloned()
        }))
    }

    async fn fetch_holder(&self, address: IpAddr) -> Result<Option<Holder>, Unavailable> {
        let (datacenter, filter) = (self.local.datacenter(), format!("Address == \"{address}\""));
        let query = [("filter", &*filter)];
        let nodes = self.local.fetch::<Vec<Node>>(datacenter, "/v1/catalog/nodes", &query).await;
        if let Some(node) = nodes.map_err(|_| Unavailable)?.into_iter().flatten().next() {
            return Ok(Some(Holder::Node(node.name)));
        }
        let query = [("filter", &*format!("Service{filter}"))];
        let names = self.local.fetch::<Map<_, _>>(datacenter, "/v1/catalog/services", &query).await;
        let first = names.map_err(|_| Unavailable)?.into_iter().flatten().next();
        let (node, id) = Default::default();
        Ok(first.map(|(service, _)| Holder::Instance { service, node, id }))
    }

    /// Lets go of the version of the catalog that the last reverse lookup saw.
    pub fn tidy(&self) {
        if self.addresses.lock().is_some() {
            block_in_place(|| self.addresses.lock().iter_mut().for_each(Addresses::catch_up));
        }
    }

    /// `None` on a host, whose servers judge.
    fn anonymous(&self) -> Result<Option<Permissions>, Unavailable> {
        match &self.local {
            Local::Server(server) if server.is_servable() => {
                server.permissions(None).map(Some).map_err(|_| Unavailable)
            }
            Local::Server(_) => Err(Unavailable),
            Local::Host(_) => Ok(None),
        }
    }

    async fn rows<T: Readable + DeserializeOwned>(
        &self,
        place: &Place,
        query: impl FnOnce(CatalogView<'_, '_>) -> Indexed<Vec<T>>,
        route: impl FnOnce() -> Route,
    ) -> Found<T> {
        let (own, caller) = (self.local.datacenter(), self.anonymous()?);
        let datacenter = if place.datacenter.is_empty() { own } else { &place.datacenter };
        let rows = match &self.local {
            _ if caller.as_ref().is_some_and(Permissions::lacks_token) => Vec::new(),
            Local::Server(server) if datacenter.eq_ignore_ascii_case(own) => {
                query(server.catalog.read().view().in_scope(&place.scope)).value
            }
            // Boxed, or every lookup would carry room for a request.
            _ => Box::pin(self.fetch(datacenter, place, route())).await?,
        };
        Ok(match caller {
            Some(caller) => caller.readable(rows),
            None => rows,
        })
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        datacenter: &str,
        place: &Place,
        route: Route,
    ) -> Found<T> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct OnNode<T> {
            node: T,
        }

        let scope = &place.scope;
        let query = [
            ("peer", scope.peer_name()),
            ("partition", scope.partition()),
            ("ns", scope.namespace()),
        ];
        let rows = match route {
            Route::Rows(path) => self.local.fetch(datacenter, &path, &query).await,
            Route::Node(path) => {
                let found = self.local.fetch::<Option<OnNode<T>>>(datacenter, &path, &query).await;
                found.map(|it| it.flatten().map(|it| vec![it.node]))
            }
        };
        rows.map(Option::unwrap_or_default).map_err(|_| Unavailable)
    }
}

/// A path of the HTTP API, by the form of its answer.
enum Route {
    Rows(String),
    Node(String),
}

fn path(route: &str, name: &str) -> String {
    format!("/v1/{route}/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}
