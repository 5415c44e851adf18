//! Hands each command to its topic, in the five steps that a command goes through, in their order.

use watchpost_store::View;

use super::limits::{Growth, short};
use super::services::VirtualIp;
use super::{ApplyError, Command, Counted, HOME, Writer, config, intentions, peering, services};
use crate::filter::ENVOY;
use crate::model::{TxnOp, TxnResult, same_name};

impl Command {
    /// The part of [`Catalog::admit`](crate::Catalog::admit) that needs no catalog, and tells
    /// nothing of one. Call it before any other work on a stranger's command.
    ///
    /// # Errors
    ///
    /// If the command is past a limit.
    pub fn check_size(&self) -> Result<(), ApplyError> {
        match self {
            Self::Register(request) | Self::Import(request) => {
                services::admit::check_registration(request)
            }
            Self::Txn(operations) => services::admit::check_operations(operations),
            Self::Agent(changes) => changes.check_size(),
            Self::SetConfig { entry, .. } => short(&[("Name", entry.name())]),
            Self::Peering(change) => peering::admit::check_size(&change.0),
            _ => Ok(()),
        }
    }

    /// Fills in the defaults of its nodes, instances and checks, which decide what records are meant.
    pub(crate) fn normalize(&mut self) {
        match self {
            Self::Register(request) | Self::Import(request) => request.normalize(),
            Self::Deregister(request) => request.normalize(),
            Self::Txn(operations) => operations.iter_mut().for_each(TxnOp::normalize),
            Self::Agent(changes) => changes.normalize(),
            _ => {}
        }
    }
}

/// Fills in defaults and checks the rules that need no data, before the writer's lock is taken.
/// The command is [normalized](Command::normalize) even if it is refused.
pub(super) fn prepare(command: &mut Command) -> Result<(), ApplyError> {
    command.normalize();
    match command {
        Command::Register(request) => {
            request.validate_request()?;
            request.validate_stored()?;
        }
        Command::Import(request) if request.node.peer.is_empty() => {
            return Err(ApplyError::MissingPeer);
        }
        Command::Import(request) => request.validate_stored()?,
        Command::Deregister(request) => request.validate()?,
        Command::Txn(operations) => services::prepare_operations(operations)?,
        Command::Agent(changes) => changes.prepare()?,
        Command::SetSystemMetadata { key, .. } | Command::DeleteSystemMetadata { key } => {
            if key.is_empty() {
                return Err(ApplyError::MissingMetadataKey);
            }
        }
        Command::SetTrustBundle(bundle) if bundle.peer.is_empty() => {
            return Err(ApplyError::MissingPeer);
        }
        Command::SetConfig { entry, .. } => config::prepare_entry(entry)?,
        Command::Intention(operation) => intentions::prepare_operation(operation)?,
        Command::Peering(change) => peering::prepare_change(&mut change.0)?,
        Command::LegacyIntentions { put, .. } => {
            put.iter_mut().try_for_each(intentions::prepare_row)?;
        }
        Command::Federation(change) => intentions::prepare_step(&mut change.0)?,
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

/// Takes out of a prepared command what is stored already, so that the next steps cost only what it changes.
pub(super) fn narrow(view: View<'_, 'static>, command: &mut Command) {
    if let Command::Peering(change) = command {
        peering::narrow(view, &mut change.0);
    }
}

/// Checks a new command, once prepared, against the limits that depend on what is stored.
pub(super) fn growth(view: View<'_, '_>, command: &Command) -> Result<Growth, ApplyError> {
    match command {
        Command::Register(request) | Command::Import(request) => {
            return services::admit::growth_by_registration(view, request);
        }
        Command::Txn(operations) => return services::admit::growth_by_operations(view, operations),
        Command::Agent(changes) => {
            let node =
                changes.joining().map(|it| services::admit::growth_by_registration(view, &it));
            let rest = services::admit::growth_by_operations(view, &changes.operations)?;
            return Ok(node.transpose()?.map_or(rest, |node| node.max(rest)));
        }
        Command::Peering(change) => return peering::admit::growth(view, &change.0),
        Command::SetConfig { entry, .. } => {
            ENVOY.entry(entry)?;
            intentions::admit::check_entry(view, entry)?;
        }
        Command::Intention(operation) => intentions::admit::check_edit(view, operation)?,
        _ => {}
    }
    Ok(Growth::Ordinary)
}

impl Writer<'_> {
    /// Makes the command's writes, and then does what depends on their net effect.
    pub(super) fn run(&mut self, command: Command) -> Result<Vec<TxnResult>, ApplyError> {
        let mut results = Vec::new();
        match command {
            Command::Register(request) | Command::Import(request) => self.register(*request)?,
            Command::Deregister(request) => self.deregister(&request),
            Command::Txn(operations) => results = self.transact(operations)?,
            Command::Agent(changes) => self.follow_agent(*changes)?,
            Command::SetSystemMetadata { key, .. } if self.keeps_identity(&key) => {}
            Command::SetSystemMetadata { key, value } => {
                let is_virtual_ip_switch = same_name(&key, VirtualIp::SWITCH);
                if self.put_metadata(key, value) && is_virtual_ip_switch {
                    self.give_missing_virtual_ips()?;
                }
            }
            Command::DeleteSystemMetadata { key } => self.delete_metadata(&key),
            Command::CreateToken(token) => self.create_token(*token)?,
            Command::SetToken(token) => self.put_token(*token)?,
            Command::DeleteToken { name } => self.delete_token(&name),
            Command::ReplaceTokens(tokens) => self.replace_tokens(tokens)?,
            Command::SetConfig { entry, cas } => {
                self.require_writable(entry.kind())?;
                self.set_config(entry, cas)?;
            }
            Command::DeleteConfig { kind, name, cas } => {
                self.require_writable(kind)?;
                self.delete_config(kind, &name, cas)?;
            }
            Command::Intention(operation) => self.edit_intention(*operation)?,
            Command::Peering(change) => self.change_peering(change.0)?,
            Command::LegacyIntentions { delete, put } => self.edit_legacy(&delete, put)?,
            Command::Federation(change) => self.federate(change.0)?,
            Command::SetAuthority(authority) => self.put_authority(*authority)?,
            Command::SetTrustBundle(bundle) => self.put_trust_bundle(*bundle),
            Command::DeleteTrustBundle { peer } => self.delete_trust_bundle(&peer),
        }
        if self.changed {
            self.check_edited_entries()?;
            self.settle();
            self.free_empty_places();
            self.raise(HOME, &[Counted::Everything]);
        }
        Ok(results)
    }
}
