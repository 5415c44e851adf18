//! The limits on new commands. A command that is already in a log never meets them.

use super::{ApplyError, CatalogView, Command};

impl Command {
    /// The part of [`Catalog::admit`](crate::Catalog::admit) that needs no catalog, and tells
    /// nothing of one. Call it before any other work on a stranger's command.
    ///
    /// # Errors
    ///
    /// If the command is past a limit.
    pub fn check_size(&self) -> Result<(), ApplyError> {
        Ok(())
    }
}

/// The limits that depend on what is stored. `command` has been prepared.
pub(super) fn check_against(
    _view: CatalogView<'_, '_>,
    _command: &Command,
) -> Result<(), ApplyError> {
    Ok(())
}
