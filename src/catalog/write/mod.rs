//! Applies a command: checks it, then writes records and raises their counters.

mod check;
mod config;
mod graph;
mod import;
mod instance;
mod intention;
mod legacy;
mod metadata;
mod node;
mod peering;
mod peering_rules;
mod places;
mod settle;
mod token;
mod trust;
mod txn;
mod virtual_ip;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use watchpost_store::{Snapshot, Txn, View, WriteError};

pub(crate) use self::legacy::{prepare_edit, prepare_row};
pub(crate) use self::peering_rules::{check_address_count, check_peering, continued};
use self::settle::Touched;
use super::counters::{Counted, last_index};
use super::place::{Place, Placed};
use super::tables::{KnownPlace, TOKENS};
use super::{Applied, ApplyError, Catalog, CatalogView, Command, Edition, admit, own_tables};
use crate::model::entry::ConfigKind;
use crate::model::{Deregistration, Registration, Service, Tags, clip};

/// One command's transaction.
struct Writer<'a> {
    txn: Txn<'a>,
    /// The catalog as the command found it.
    before: Snapshot,
    index: u64,
    edition: Edition,
    changed: bool,
    touched: Vec<Touched>,
    /// The places that it removed records from.
    vacated: BTreeSet<KnownPlace>,
    /// The tags that the last check took, and the instance that it took them from.
    last_tags: Option<(Arc<Service>, Tags)>,
    /// The config entries that it stored or removed.
    edited_entries: BTreeSet<(ConfigKind, String)>,
}

/// How a command is applied.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// `None` for the next one.
    pub(super) index: Option<u64>,
    /// A command from a log meets no limit, and its index depends on nothing but the catalog's contents.
    pub(super) is_new: bool,
    pub(super) edition: Edition,
}

impl Terms {
    pub(super) const NEW: Self = Self { index: None, edition: Edition::LATEST, is_new: true };

    pub(super) fn logged(edition: Edition) -> Self {
        Self { index: None, edition, is_new: false }
    }
}

/// `allow` sees the catalog exactly as the command will find it, and may keep the command out.
pub(super) fn apply_if<E>(
    catalog: &Catalog,
    terms: Terms,
    mut command: Command,
    allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
) -> Result<Result<Applied, ApplyError>, E> {
    // First, since filling in defaults copies the node's names into every check.
    if terms.is_new
        && let Err(refusal) = command.check_size()
    {
        return Ok(Err(refusal));
    }
    let mut verdict = prepare(&mut command, terms.edition);
    let txn = catalog.store.write();
    allow(CatalogView::new(txn.view()), &command)?;
    if terms.is_new {
        verdict = verdict.and_then(|()| admit::check_against(txn.view(), &command));
    }
    Ok(verdict.and_then(|()| {
        let (txn, outcome) = apply_prepared(catalog, txn, catalog.store.read(), terms, command);
        if outcome.as_ref().is_ok_and(|applied| applied.changed) {
            own_tables::commit(catalog, txn, true);
        }
        outcome
    }))
}

pub(super) fn apply(
    catalog: &Catalog,
    terms: Terms,
    command: Command,
) -> Result<Applied, ApplyError> {
    let Ok(outcome) = apply_if(catalog, terms, command, |_, _| Ok::<(), Infallible>(()));
    outcome
}

/// Gives the transaction back, which after an error may hold part of the command's writes.
pub(super) fn apply_prepared<'a>(
    catalog: &Catalog,
    txn: Txn<'a>,
    before: Snapshot,
    terms: Terms,
    command: Command,
) -> (Txn<'a>, Result<Applied, ApplyError>) {
    let last = last_index(txn.view());
    let next = if terms.is_new { catalog.unused_index(txn.view()) } else { last.saturating_add(1) };
    let mut writer = Writer {
        txn,
        before,
        index: terms.index.unwrap_or(next),
        edition: terms.edition,
        changed: false,
        touched: Vec::new(),
        vacated: BTreeSet::new(),
        last_tags: None,
        edited_entries: BTreeSet::new(),
    };
    let outcome = run(&mut writer, last, command);
    (writer.txn, outcome)
}

fn run(writer: &mut Writer<'_>, last: u64, command: Command) -> Result<Applied, ApplyError> {
    let index = writer.index;
    if index <= last {
        return Err(ApplyError::IndexNotAhead { index, last });
    }
    let mut results = Vec::new();
    match command {
        Command::Register(request) | Command::Import(request) => writer.register(*request)?,
        Command::Deregister(request) => writer.deregister(&request),
        Command::Txn(operations) => results = writer.transact(operations)?,
        Command::SetSystemMetadata { key, value } => writer.put_metadata(key, value)?,
        Command::DeleteSystemMetadata { key } => writer.delete_metadata(&key),
        Command::CreateToken(token) if writer.view().get(&TOKENS, &token.name).is_some() => {
            return Err(ApplyError::TokenExists(clip(&token.name)));
        }
        Command::SetToken(token) | Command::CreateToken(token) => writer.put_token(*token)?,
        Command::DeleteToken { name } => writer.delete_token(&name),
        Command::ReplaceTokens(tokens) => writer.replace_tokens(tokens)?,
        Command::SetConfig { entry, cas } => writer.set_config(entry, cas)?,
        Command::DeleteConfig { kind, name, cas } => writer.delete_config(kind, &name, cas)?,
        Command::Intention(operation) => writer.edit_intention(*operation)?,
        Command::Peering(change) => writer.change_peering(change.0)?,
        Command::LegacyIntentions { delete, put } => writer.edit_legacy(&delete, put)?,
        Command::Federation(change) => writer.federate(change.0)?,
        Command::SetAuthority(authority) => writer.put_authority(*authority)?,
        Command::SetTrustBundle(bundle) => writer.put_trust_bundle(*bundle),
        Command::DeleteTrustBundle { peer } => writer.delete_trust_bundle(&peer),
    }
    if !writer.changed {
        return Ok(Applied { index: last, changed: false, results });
    }
    writer.check_edited_entries()?;
    writer.settle();
    writer.free_empty_places();
    writer.raise(Place::default(), [Counted::Everything]);
    Ok(Applied { index, changed: true, results })
}

/// Fills in defaults and checks the rules that need no data, before the writer's lock is taken.
pub(super) fn prepare(command: &mut Command, _edition: Edition) -> Result<(), ApplyError> {
    match command {
        Command::Register(request) => {
            request.normalize();
            request.validate_request()?;
            request.validate_stored()?;
        }
        Command::Import(request) if request.node.peer.is_empty() => {
            return Err(ApplyError::MissingPeer);
        }
        Command::Import(request) => {
            request.normalize();
            request.validate_stored()?;
        }
        Command::Deregister(request) => {
            request.normalize();
            request.validate()?;
        }
        Command::Txn(operations) => txn::prepare(operations)?,
        Command::SetSystemMetadata { key, .. } | Command::DeleteSystemMetadata { key } => {
            if key.is_empty() {
                return Err(ApplyError::MissingMetadataKey);
            }
        }
        Command::SetTrustBundle(bundle) if bundle.peer.is_empty() => {
            return Err(ApplyError::MissingPeer);
        }
        Command::SetConfig { entry, .. } => config::prepare(entry)?,
        Command::Intention(operation) => intention::prepare(operation)?,
        Command::Peering(change) => peering_rules::prepare(&mut change.0)?,
        Command::LegacyIntentions { put, .. } => put.iter_mut().try_for_each(prepare_row)?,
        Command::Federation(change) => legacy::prepare(&mut change.0)?,
        Command::SetToken(_)
        | Command::CreateToken(_)
        | Command::DeleteConfig { .. }
        | Command::DeleteToken { .. }
        | Command::ReplaceTokens(_)
        | Command::SetAuthority(_)
        | Command::SetTrustBundle(_)
        | Command::DeleteTrustBundle { .. } => {}
    }
    Ok(())
}

impl Writer<'_> {
    fn register(&mut self, request: Registration) -> Result<(), ApplyError> {
        let Registration { node, skip_node_update, service, checks, .. } = request;
        let name = node.name.clone();
        if !skip_node_update || self.node(node.place(), &name).is_none() {
            self.put_node(node)?;
        }
        if let Some(service) = service {
            self.put_instance(name, service)?;
        }
        checks.into_iter().try_for_each(|check| self.put_check(check).map(drop))
    }

    fn deregister(&mut self, request: &Deregistration) {
        match (&*request.service_id, &*request.check_id) {
            ("", "") => self.delete_node(request.place(), &request.node),
            ("", check) => self.delete_check(request.place(), &request.node, check),
            (service, _) => self.delete_instance(request.place(), &request.node, service),
        }
    }

    fn view(&self) -> View<'_, 'static> {
        self.txn.view()
    }

    /// Every change to a record raises some counter, so this also notes that there was one.
    fn raise<'p>(&mut self, place: Place<'p>, counters: impl IntoIterator<Item = Counted<'p>>) {
        self.changed = true;
        for counter in counters {
            written(counter.raise(&mut self.txn, place, self.index));
        }
    }

    /// Gives `new` the indexes that it should be stored with, and returns whether it differs from `old`.
    fn stamp<R: Stamped>(&self, new: &mut R, old: Option<&R>) -> bool {
        new.set_indexes(old.map_or((self.index, self.index), R::indexes));
        let differs = old != Some(new);
        if differs {
            new.set_indexes((new.indexes().0, self.index));
        }
        differs
    }
}

/// The store refuses only unknown tables and clashes of unique keys, which writers rule out first.
#[track_caller]
fn written<T>(outcome: Result<T, WriteError>) -> T {
    outcome.expect("the catalog's own writes are valid")
}

/// A record with a create index and a modify index.
trait Stamped: PartialEq {
    fn indexes(&self) -> (u64, u64);
    fn set_indexes(&mut self, indexes: (u64, u64));
}

macro_rules! stamped {
    ($($record:ty),*) => {$(
        impl Stamped for $record {
            fn indexes(&self) -> (u64, u64) {
                (self.create_index, self.modify_index)
            }

            fn set_indexes(&mut self, indexes: (u64, u64)) {
                (self.create_index, self.modify_index) = indexes;
            }
        }
    )*};
}

stamped!(
    crate::model::Node,
    crate::model::Service,
    crate::model::Check,
    crate::model::Token,
    crate::model::entry::Intention,
    crate::model::Peering,
    crate::model::Authority,
    crate::model::TrustBundle,
    super::SystemMetadata
);
