//! Requests to register and to deregister.

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Check, Node, Scope, Service, ServiceHealth};
use crate::model::json::{FieldValue, FromJson, Input, Read, ReadFields, read_object, record};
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

    setters! {
        with_service => some service: Service;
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

record! {
    impl Registration {
        "ID" node.id,
        "Node" (always) node.name,
        "Address" (always) node.address,
        "Datacenter" node.datacenter,
        "Partition" node.partition,
        "PeerName" node.peer,
        "TaggedAddresses" node.tagged_addresses,
        "NodeMeta" node.meta,
        "Locality" node.locality,
        "CreateIndex" node.create_index,
        "ModifyIndex" node.modify_index,
        "SkipNodeUpdate" skip_node_update,
        "Service" service,
        "Checks" checks,
    }
}

/// A register body, with the two shorthands that a [`Registration`] has no field for.
#[derive(Default)]
struct Body {
    registration: Registration,
    service: Option<SentService>,
    check: Option<Check>,
    namespace: String,
}

impl ReadFields for Body {
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>> {
        if key.eq_ignore_ascii_case("Check") {
            Some(value.store("Check", &mut self.check))
        } else if key.eq_ignore_ascii_case("Service") {
            Some(value.store("Service", &mut self.service))
        } else if key.eq_ignore_ascii_case("Namespace") {
            Some(value.store("Namespace", &mut self.namespace))
        } else {
            self.registration.read_field(key, value)
        }
    }
}

/// An agent's service definition holds its checks. Skipped here like other unknown fields, they
/// would leave an instance that always counts as healthy.
#[derive(Default)]
pub(super) struct SentService(pub(super) Service);

impl ReadFields for SentService {
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>> {
        if !key.eq_ignore_ascii_case("Check") && !key.eq_ignore_ascii_case("Checks") {
            return self.0.read_field(key, value);
        }
        Some(refuse_checks(value))
    }
}

fn refuse_checks(value: &mut dyn FieldValue) -> Read<()> {
    if is_blank(&value.any()?) {
        return Ok(());
    }
    Err(Error::custom(
        "checks cannot be inside Service: give them beside it, each with a ServiceID",
    ))
}

impl FromJson for Option<SentService> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        SentService::read(from).map(Some)
    }
}

impl<'de> Deserialize<'de> for Registration {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let body: Body = read_object(from)?;
        let mut registration = body.registration;
        registration.service = body.service.map(|sent| sent.0);
        registration.checks.extend(body.check);
        let service = registration.service.iter_mut().map(|s| &mut s.namespace);
        let checks = registration.checks.iter_mut().map(|c| &mut c.namespace);
        for namespace in service.chain(checks).filter(|name| name.is_empty()) {
            namespace.clone_from(&body.namespace);
        }
        Ok(registration)
    }
}

record! {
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
    pub struct Deregistration {
        /// The node's name. If both IDs are empty, the node goes, with all that is on it.
        "Node" (always) node: String,
        /// The instance to remove with its checks. If it is set, `check_id` is ignored.
        "ServiceID" service_id: String,
        /// The check to remove.
        "CheckID" check_id: String,
        /// The peer; empty for the local catalog. `PeerName` in JSON.
        "PeerName" peer: String,
        /// The partition; empty for the default one.
        "Partition" partition: String,
        /// The namespace; empty for the default one.
        "Namespace" namespace: String,
    }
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
