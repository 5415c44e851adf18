//! Requests to register and to deregister.

use std::sync::Arc;

use serde::de::{Error, MapAccess};
use serde::{Deserialize, Deserializer};

use super::{Check, Node, Scope, Service, ServiceHealth};
use crate::model::json::{FromJson, ReadFields, json_fields, json_object, read_object, read_value};
use crate::model::{is_blank, setters};

/// A node, at most one of its instances and any checks, to be written together.
///
/// Its JSON is the body of `PUT /v1/catalog/register`.
///
/// ```
/// use watchpost::{Check, CheckStatus, Node, Registration, Service};
///
/// let built = Registration::new(Node::new("host-1", "10.0.0.1"))
///     .with_service(Service::new("web").with_port(80))
///     .with_check(Check::new("alive", CheckStatus::Passing).for_service("web"));
///
/// let read: Registration = serde_json::from_str(r#"{
///     "Node": "host-1", "Address": "10.0.0.1",
///     "Service": {"Service": "web", "Port": 80},
///     "Check": {"CheckID": "alive", "Name": "alive", "Status": "passing", "ServiceID": "web"}
/// }"#)?;
/// assert_eq!(read, built);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registration {
    /// The node. The instance and the checks take its peer and partition if they name none.
    pub node: Node,
    /// Leaves the node's record alone if there is one already.
    pub skip_node_update: bool,
    /// The instance.
    pub service: Option<Service>,
    /// The checks. JSON may give them under `Checks`, `Check` or both.
    pub checks: Vec<Check>,
}

impl Registration {
    /// A registration of the node alone.
    pub fn new(node: Node) -> Self {
        Self { node, ..Self::default() }
    }

    /// Sets `service`.
    #[must_use]
    pub fn with_service(mut self, service: Service) -> Self {
        self.service = Some(service);
        self
    }

    setters! {
        with_check => push checks: Check;
        with_skip_node_update => value skip_node_update: bool;
    }
}

impl From<ServiceHealth> for Registration {
    fn from(row: ServiceHealth) -> Self {
        Self {
            node: Arc::unwrap_or_clone(row.node),
            skip_node_update: false,
            service: Some(Arc::unwrap_or_clone(row.service)),
            checks: row.checks.into_iter().map(Arc::unwrap_or_clone).collect(),
        }
    }
}

json_fields!(Registration {
    "ID": node.id omit_empty,
    "Node": node.name,
    "Address": node.address,
    "Datacenter": node.datacenter omit_empty,
    "Partition": node.partition omit_empty,
    "PeerName": node.peer omit_empty,
    "TaggedAddresses": node.tagged_addresses omit_empty,
    "NodeMeta": node.meta omit_empty,
    "Locality": node.locality omit_empty,
    "CreateIndex": node.create_index omit_empty,
    "ModifyIndex": node.modify_index omit_empty,
    "SkipNodeUpdate": skip_node_update omit_empty,
    "Service": service omit_empty,
    "Checks": checks omit_empty,
});

/// A register body, with the two shorthands that a [`Registration`] has no field for.
#[derive(Default)]
struct Body {
    registration: Registration,
    check: Option<Check>,
    namespace: String,
}

impl ReadFields for Body {
    fn read_field<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut A,
    ) -> Result<bool, A::Error> {
        if key.eq_ignore_ascii_case("Check") {
            self.check = read_value("Check", map)?;
        } else if key.eq_ignore_ascii_case("Service") {
            let service: Option<SentService> = read_value("Service", map)?;
            self.registration.service = service.map(|sent| sent.0);
        } else if key.eq_ignore_ascii_case("Namespace") {
            self.namespace = read_value("Namespace", map)?;
        } else {
            return self.registration.read_field(key, map);
        }
        Ok(true)
    }
}

/// An agent's service definition holds its checks. Skipped here like other unknown fields, they
/// would leave an instance that always counts as healthy.
#[derive(Default)]
pub(super) struct SentService(pub(super) Service);

impl ReadFields for SentService {
    fn read_field<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut A,
    ) -> Result<bool, A::Error> {
        if !key.eq_ignore_ascii_case("Check") && !key.eq_ignore_ascii_case("Checks") {
            return self.0.read_field(key, map);
        }
        if is_blank(&map.next_value()?) {
            return Ok(true);
        }
        Err(A::Error::custom(
            "checks cannot be inside Service: give them beside it, each with a ServiceID",
        ))
    }
}

impl FromJson for SentService {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read_object(from)
    }
}

impl FromJson for Option<SentService> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        SentService::read(from).map(Some)
    }
}

impl<'de> Deserialize<'de> for Registration {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let body: Body = read_object(from)?;
        let mut registration = body.registration;
        registration.checks.extend(body.check);
        let service = registration.service.iter_mut().map(|s| &mut s.namespace);
        let checks = registration.checks.iter_mut().map(|c| &mut c.namespace);
        for namespace in service.chain(checks).filter(|name| name.is_empty()) {
            namespace.clone_from(&body.namespace);
        }
        Ok(registration)
    }
}

/// A request to remove an instance, a check or a whole node.
///
/// Its JSON is the body of `PUT /v1/catalog/deregister`.
///
/// ```
/// use watchpost::{Deregistration, Scope};
///
/// let billing = Scope::local().with_namespace("billing");
/// let request = Deregistration::service("host-1", "web-1").in_scope(&billing);
/// assert_eq!(request.namespace, "billing");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deregistration {
    /// The node's name. If both IDs are empty, the node goes, with all that is on it.
    pub node: String,
    /// The instance to remove with its checks. If it is set, `check_id` is ignored.
    pub service_id: String,
    /// The check to remove.
    pub check_id: String,
    /// The peer; empty for the local catalog. `PeerName` in JSON.
    pub peer: String,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
}

impl Deregistration {
    /// Removes a node with all its instances and checks.
    pub fn node(node: impl Into<String>) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// Removes an instance with its checks. As in Consul, an empty ID removes the whole node.
    pub fn service(node: impl Into<String>, service_id: impl Into<String>) -> Self {
        Self { service_id: service_id.into(), ..Self::node(node) }
    }

    /// Removes a check. As in Consul, an empty ID removes the whole node.
    pub fn check(node: impl Into<String>, check_id: impl Into<String>) -> Self {
        Self { check_id: check_id.into(), ..Self::node(node) }
    }

    /// Sets the peer, the partition and the namespace.
    #[must_use]
    pub fn in_scope(mut self, scope: &Scope) -> Self {
        self.peer = scope.peer_name().to_owned();
        self.partition = scope.partition().to_owned();
        self.namespace = scope.namespace().to_owned();
        self
    }
}

json_object!(Deregistration {
    "Node": node,
    "ServiceID": service_id omit_empty,
    "CheckID": check_id omit_empty,
    "PeerName": peer omit_empty,
    "Partition": partition omit_empty,
    "Namespace": namespace omit_empty,
});
