//! Flags from the environment and from a file, for every subcommand that has `--config`.
//!
//! They are found through clap's definitions and join the command line, so a new flag needs nothing
//! here, and is judged by the same rules wherever it comes from.

mod environment;
mod file;

use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};

pub const FILE_FLAG: &str = "config";

/// What is given for one flag.
enum Setting {
    Switch(bool),
    Values(Vec<OsString>),
}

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

/// With their long names, and without `--help`.
fn flags(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let settable = command.get_arguments().filter(|it| is_switch(it) || takes_values(it));
    settable.filter_map(|flag| Some((flag.get_long()?, flag)))
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue | ArgAction::SetFalse)
}

fn takes_values(flag: &Arg) -> bool {
    flag.get_action().takes_values()
}

fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

impl Setting {
    fn arguments(&self, name: &str) -> Vec<OsString> {
        match self {
            Self::Switch(is_on) => Vec::from_iter(is_on.then(|| format!("--{name}").into())),
            Self::Values(values) => {
                let joined = |value: &OsString| [format!("--{name}=").into(), value.clone()];
                values.iter().map(|value| joined(value).into_iter().collect()).collect()
            }
        }
    }

    /// Tries the values on the flag's own parser, while it is still known where they came from.
    fn checked(self, flag: &Arg) -> Result<Self> {
        let Self::Values(_) = self else { return Ok(self) };
        let name = flag.get_long().unwrap_or_default();
        let alone = Arg::new(name.to_owned())
            .long(name.to_owned())
            .action(ArgAction::Append)
            .value_parser(flag.get_value_parser().clone())
            .value_delimiter(flag.get_value_delimiter())
            .ignore_case(flag.is_ignore_case_set());
        let trial = Command::new("").no_binary_name(true).arg(alone);
        let Err(error) = trial.try_get_matches_from(self.arguments(name)) else { return Ok(self) };
        // Clap's own message quotes the value, which may be a secret.
        let choices = flag.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|it| it.get_name()));
        Err(match error.source() {
            Some(cause) => anyhow!("{cause}"),
            None if choices.is_empty() => anyhow!("it is empty, or is not UTF-8"),
            None => anyhow!("expected one of {}", choices.join(", ")),
        })
    }
}
