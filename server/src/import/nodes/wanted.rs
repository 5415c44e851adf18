//! A node as Consul has it, in the form that Watchpost would store.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use watchpost::unstable::is_blank;
use watchpost::{Catalog, Check, CheckStatus, Deregistration, Node, NodeId, Service, Verb};

use super::record::{NODE_KEY, Record, SERVER_ID, instance_key};
use crate::import::report::Report;

/// The only answer with all nodes, instances and checks as of one moment. Pieced together from
/// several, an instance could come without the check that it fails.
pub const DUMP: &str = "internal/ui/nodes";

/// Consul keeps these for itself, or copies them from elsewhere in the row.
const DERIVED: [&str; 5] = ["Services", "Checks", "Datacenter", "ContentHash", "RaftIndex"];

pub struct Row<'a> {
    pub name: String,
    pub json: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Head {
    node: String,
    #[serde(default)]
    peer_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Lists<'a> {
    #[serde(borrow)]
    services: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    checks: Option<Vec<&'a RawValue>>,
}

/// Without the nodes of peers, which a peering brings.
pub fn rows(dump: &[u8]) -> Result<Vec<Row<'_>>> {
    const FOREIGN: &str = "Consul's list of nodes is not in the form that is known";
    let mut rows = Vec::new();
    for json in serde_json::from_slice::<Vec<&RawValue>>(dump).ok().context(FOREIGN)? {
        let head: Head = serde_json::from_str(json.get()).ok().context(FOREIGN)?;
        rows.extend(head.peer_name.is_empty().then_some(Row { name: head.node, json }));
    }
    Ok(rows)
}

#[derive(Default)]
pub struct Wanted {
    /// By the key of the node or the instance, which comes before its checks.
    pub subjects: BTreeMap<String, Vec<Record>>,
    /// The keys of those that cannot be brought. Any earlier copy stays as it is.
    pub refused: BTreeSet<String>,
}

impl Wanted {
    /// Each record passes through `scratch`, which judges and normalises it as Watchpost will.
    pub fn of(row: &Row<'_>, datacenter: &str, scratch: &Catalog, report: &mut Report) -> Self {
        let mut reading = Reading { node: &row.name, scratch, report, wanted: Self::default() };
        if let Err(cause) = reading.read(row.json, datacenter) {
            reading.report.leave_out(
                format_args!("node {:?}, with all on it", row.name),
                format_args!("{cause:#}"),
            );
            reading.wanted.refused.insert(NODE_KEY.to_owned());
        }
        _ = scratch.apply(Deregistration::node(&row.name));
        reading.wanted
    }

    pub fn node_id(&self) -> Option<NodeId> {
        match self.subjects.get(NODE_KEY)?.first()? {
            Record::Node(node) => node.id,
            _ => None,
        }
    }
}

struct Reading<'a> {
    node: &'a str,
    scratch: &'a Catalog,
    report: &'a mut Report,
    wanted: Wanted,
}

impl Reading<'_> {
    fn read(&mut self, row: &RawValue, datacenter: &str) -> Result<()> {
        let Lists { services, checks } =
            serde_json::from_str(row.get()).ok().context("it is malformed")?;
        let mut checks_of = BTreeMap::<String, Vec<Value>>::new();
        for check in checks.into_iter().flatten() {
            let check: Value = serde_json::from_str(check.get())?;
            let subject = check["ServiceID"].as_str().filter(|it| !it.is_empty()).map(instance_key);
            checks_of
                .entry(subject.unwrap_or_else(|| NODE_KEY.to_owned()))
                .or_default()
                .push(check);
        }
        let services = services.into_iter().flatten().map(|it| serde_json::from_str(it.get()));
        let (servers, services): (Vec<Value>, _) = services
            .collect::<Result<Vec<Value>, _>>()?
            .into_iter()
            .partition(|it| it["ID"] == SERVER_ID);
        // A server's node matters only to other instances on it, whose health its checks decide.
        if !servers.is_empty() && services.is_empty() {
            return Ok(());
        }

        let node: Node = self.decode(&serde_json::from_str(row.get())?, "nodes")?;
        self.add(Record::Node(node.with_datacenter(datacenter)), checks_of.remove(NODE_KEY))?;
        for service in services {
            let id = service["ID"].as_str().unwrap_or_default();
            let (decoded, checks) = (
                self.decode::<Service>(&service, "instances"),
                checks_of.remove(&instance_key(id)),
            );
            if let Err(cause) = decoded.and_then(|it| self.add(Record::Instance(it), checks)) {
                let what = format_args!("instance {id:?} on node {:?}", self.node);
                self.report.leave_out(what, format_args!("{cause:#}"));
                self.wanted.refused.insert(instance_key(id));
            }
        }
        Ok(())
    }

    /// With all its checks or not at all, since without one it could pass for healthy.
    fn add(&mut self, subject: Record, checks: Option<Vec<Value>>) -> Result<()> {
        let checks = checks.into_iter().flatten().map(|it| self.decode_check(it));
        let mut checks = checks.collect::<Result<Vec<_>>>()?;
        // If they take several transactions, the first has the one that decides.
        checks.sort_by_key(|it| std::cmp::Reverse(it.status));
        let (key, records) =
            (subject.key(), [subject].into_iter().chain(checks.into_iter().map(Record::Check)));
        let operations = Vec::from_iter(records.map(|it| it.operation(Verb::Set, self.node, 0)));
        let stored = self.scratch.apply(operations).map_err(|error| {
            let first = error.failed_operations().first().map(|(_, cause)| cause.to_string());
            anyhow!(first.unwrap_or_else(|| error.to_string()))
        })?;
        self.wanted
            .subjects
            .insert(key, stored.results.into_iter().filter_map(Record::of).collect());
        Ok(())
    }

    fn decode_check(&mut self, mut check: Value) -> Result<Check> {
        let what = format!("check {} on node {:?}", check["CheckID"], self.node);
        if let Some(status) = check.get_mut("Status")
            && CheckStatus::deserialize(&*status).is_err()
        {
            self.report.note(&what, format_args!("its status {status} is brought as critical"));
            *status = CheckStatus::Critical.as_str().into();
        }
        // The parser's message could quote a header.
        self.decode(&check, "checks").ok().with_context(|| format!("{what} cannot be read"))
    }

    fn decode<T: DeserializeOwned>(&mut self, json: &Value, sort: &str) -> Result<T> {
        let mut skipped = Vec::new();
        let record = serde_ignored::deserialize(json, |path| skipped.push(path.to_string()))?;
        // A `?` stands for a step that the JSON does not have.
        let paths = skipped
            .iter()
            .map(|it| Vec::from_iter(it.split('.').filter(|it| *it != "?")).join("/"));
        for path in paths.filter(|it| !DERIVED.contains(&it.as_str())) {
            let value =
                json.pointer(&format!("/{path}")).and_then(|it| Deserialize::deserialize(it).ok());
            if !value.is_some_and(|it| is_blank(&it)) {
                self.report.note(
                    format_args!("some {sort}"),
                    format_args!("Watchpost has no {path:?}, so that is dropped"),
                );
            }
        }
        Ok(record)
    }
}
