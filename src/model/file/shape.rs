//! Tells what a record is. Unknown fields are ignored, so Consul's other JSON would otherwise
//! pass for registrations of bare nodes.

use serde::de::IgnoredAny;

use super::error::{FileError, FileErrorKind, describe};
use crate::model::json::{FromJson, Input, Read, read_object, record};
use crate::model::{Registration, ServiceHealth};

/// Parses well-formed JSON that starts on `line`.
pub(super) fn parse(line: u64, json: &[u8]) -> Result<Registration, FileError> {
    let json = str::from_utf8(json).map_err(|_| FileErrorKind::NotUtf8.at(line))?;
    let other = |why| FileErrorKind::NotARegistration(why).at(line);
    let invalid = |error| FileErrorKind::InvalidField(describe(&error, line)).at(line);
    if !json.starts_with('{') {
        return Err(other("it is not a JSON object"));
    }
    let shape: Shape =
        read_object(&mut serde_json::Deserializer::from_str(json)).map_err(invalid)?;
    if let Some(why) = shape.objection() {
        return Err(other(why));
    }
    match shape.node {
        Some(NodeField::Record) => serde_json::from_str::<ServiceHealth>(json).map(Into::into),
        _ => serde_json::from_str(json),
    }
    .map_err(invalid)
}

#[derive(Default)]
struct Shape {
    node: Option<NodeField>,
    service: Option<IgnoredAny>,
    services: Option<IgnoredAny>,
    service_name: Option<IgnoredAny>,
    service_id: Option<IgnoredAny>,
    check_id: Option<IgnoredAny>,
    status: Option<IgnoredAny>,
    name: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    port: Option<IgnoredAny>,
    meta: Option<IgnoredAny>,
}

record! {
    impl ReadFields for Shape {
        "Node" node,
        "Service" service,
        "Services" services,
        "ServiceName" service_name,
        "ServiceID" service_id,
        "CheckID" check_id,
        "Status" status,
        "Name" name,
        "Kind" kind,
        "Port" port,
        "Meta" meta,
    }
}

impl Shape {
    /// Why the record is neither a register body nor a health row, if it is not.
    fn objection(&self) -> Option<&'static str> {
        let has = Option::is_some;
        Some(match self.node {
            None if has(&self.kind) && has(&self.name) && !has(&self.port) => {
                "it has no Node, and looks like a config entry"
            }
            None if has(&self.service) || has(&self.services) || has(&self.name) => {
                "it has no Node, and looks like an agent's service definition"
            }
            None => "it has no Node",
            Some(_) if has(&self.services) => {
                "it lists Services, as /v1/catalog/node does; give each in a record of its own"
            }
            Some(_) if has(&self.service) => return None,
            Some(NodeField::Record) => {
                "its Node is an object and not a name, but it has no Service"
            }
            _ if has(&self.check_id) && has(&self.status) => {
                "it looks like a bare check, as /v1/health/checks lists them"
            }
            _ if has(&self.service_name) => {
                "it looks like a flat /v1/catalog/service row; save /v1/health/service instead"
            }
            _ if has(&self.service_id) || has(&self.check_id) => "it looks like a deregister body",
            _ if has(&self.port) => "it has a Port, but no Service object to hold it",
            _ if has(&self.meta) => "it has Meta, as /v1/catalog/nodes does; rename it to NodeMeta",
            _ => return None,
        })
    }
}

/// A register body names its node, and a health row holds the node's record.
enum NodeField {
    Name,
    Record,
}

impl FromJson for Option<NodeField> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        let is_record = from.skip_text_or_object("a node's name or record")?;
        Ok(Some(if is_record { NodeField::Record } else { NodeField::Name }))
    }
}
