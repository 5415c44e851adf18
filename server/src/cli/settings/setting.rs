//! The flags that can be set, and what is given for one.

use std::error::Error;
use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, Command};

pub const FILE_FLAG: &str = "config";

/// What is given for one flag.
pub enum Setting {
    Switch(bool),
    Values(Vec<OsString>),
}

/// With their long names, and without `--help`.
pub fn flags(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let settable = command.get_arguments().filter(|it| is_switch(it) || takes_values(it));
    settable.filter_map(|flag| Some((flag.get_long()?, flag)))
}

pub fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue | ArgAction::SetFalse)
}

fn takes_values(flag: &Arg) -> bool {
    flag.get_action().takes_values()
}

pub fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

impl Setting {
    pub fn arguments(&self, name: &str) -> Vec<OsString> {
        match self {
            Self::Switch(is_on) => Vec::from_iter(is_on.then(|| format!("--{name}").into())),
            Self::Values(values) => {
                let joined = |value: &OsString| [format!("--{name}=").into(), value.clone()];
                values.iter().map(|value| joined(value).into_iter().collect()).collect()
            }
        }
    }

    /// Tries the values on the flag's own parser, while it is still known where they came from.
    pub fn checked(self, flag: &Arg) -> Result<Self> {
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
