//! `WATCHPOST_DATA_DIR` stands for `--data-dir`.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Command};

use super::setting::{Setting, flags, is_list, is_switch};

const PREFIX: &str = "WATCHPOST_";

/// A flag may declare a variable of its own, which comes first.
fn variables(flag: &Arg) -> impl Iterator<Item = String> {
    let own = flag.get_env().map(|it| it.to_string_lossy().into_owned());
    let usual = flag.get_long().map(|it| PREFIX.to_owned() + &it.to_uppercase().replace('-', "_"));
    own.into_iter().chain(usual)
}

/// The variable that is set for a flag, and its value. A blank secret has always meant none.
pub(super) fn find(flag: &Arg) -> Option<(String, OsString)> {
    variables(flag)
        .filter_map(|name| std::env::var_os(&name).map(|value| (name, value)))
        .find(|(_, value)| !(value.is_empty() && flag.is_hide_env_values_set()))
}

pub(super) fn read(flag: &Arg) -> Result<Option<Setting>> {
    let Some((name, value)) = find(flag) else { return Ok(None) };
    setting(flag, value).map(Some).with_context(|| format!("the variable {name}"))
}

fn setting(flag: &Arg, value: OsString) -> Result<Setting> {
    // Taken as unset, a script's `WATCHPOST_TOKENS=$MISSPELT` would start an open server.
    ensure!(!value.is_empty(), "it is empty: give it a value, or unset it");
    if is_switch(flag) {
        return match &*value.to_string_lossy().to_ascii_lowercase() {
            "true" | "1" => Ok(Setting::Switch(true)),
            "false" | "0" => Ok(Setting::Switch(false)),
            _ => bail!("expected true or false"),
        };
    }
    let values = match value.to_str().filter(|_| is_list(flag)) {
        Some(list) => list.split(',').map(|it| it.trim().into()).collect(),
        None => vec![value],
    };
    Setting::Values(values).checked(flag)
}

/// Ignored, a misspelt `WATCHPOST_DATA_DIR` would start a server that keeps nothing. The variables
/// of other subcommands pass, since one shell may run them all.
pub(super) fn refuse_unknown(program: &Command, running: &Command) -> Result<()> {
    let (mut known, mut commands) = (BTreeSet::new(), vec![program]);
    while let Some(command) = commands.pop() {
        known.extend(flags(command).flat_map(|(_, flag)| variables(flag)));
        commands.extend(command.get_subcommands());
    }
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        ensure!(
            !name.starts_with(PREFIX) || known.contains(&*name) || is_link(&name, &value),
            "the variable {name:?} stands for no flag: unset it, or see `watchpost {} --help`",
            running.get_name()
        );
    }
    Ok(())
}

/// Whether Kubernetes sets it, for a Service whose name starts with `watchpost`. Somebody's
/// `WATCHPOST_HTTP_PORT=8500` is not one of those, which hold a URL.
fn is_link(name: &str, value: &str) -> bool {
    let is_numbered = |rest: &str| rest.starts_with(|it: char| it.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.ends_with("_PORT") && value.contains("://")
        || name.split("_PORT_").skip(1).any(is_numbered)
}
