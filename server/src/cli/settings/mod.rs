//! Flags from the environment and from a file, for every subcommand that has `--config`.
//!
//! They are found through clap's definitions and join the command line, so a new flag needs nothing
//! here, and is judged by the same rules wherever it comes from.

mod environment;
mod file;
mod setting;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap::parser::ValueSource;

pub use self::setting::FILE_FLAG;
use self::setting::flags;

/// The process's arguments, with the flags that only the environment or the file gives.
pub fn arguments(mut program: Command) -> Result<Vec<OsString>> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    // A required flag may be yet to come. The real parse reports all that is wrong.
    let Ok(typed) = program.clone().ignore_errors(true).try_get_matches_from(&arguments) else {
        return Ok(arguments);
    };
    program.build();
    let (mut command, mut typed) = (&program, &typed);
    while let Some((name, inner)) = typed.subcommand() {
        (command, typed) = (command.find_subcommand(name).context("no such command")?, inner);
    }
    let Some((_, file_flag)) = flags(command).find(|(name, _)| *name == FILE_FLAG) else {
        return Ok(arguments);
    };
    environment::refuse_unknown(&program, command)?;
    let path = typed.get_one::<PathBuf>(FILE_FLAG).cloned();
    let path = path.or_else(|| Some(environment::find(file_flag)?.1.into()));
    let path = path.filter(|it| !it.as_os_str().is_empty());
    let mut in_file = path.map(|it| file::read(&it, command)).transpose()?.unwrap_or_default();

    let mut added = Vec::new();
    for (name, flag) in flags(command) {
        if typed.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine) {
            let setting = environment::read(flag)?.or_else(|| in_file.remove(name));
            added.extend(setting.iter().flat_map(|it| it.arguments(name)));
        }
    }
    let end = arguments.iter().position(|it| it == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, added);
    Ok(arguments)
}
