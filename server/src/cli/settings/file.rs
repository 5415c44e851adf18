//! The TOML file of `--config`. Errors give the line and the key, and never a value.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, Command};
use toml::de::{DeTable, DeValue};

use super::setting::{FILE_FLAG, Setting, flags, is_list, is_switch};

/// By the flags' long names.
pub(super) fn read(path: &Path, command: &Command) -> Result<BTreeMap<String, Setting>> {
    let read = || parse(&std::fs::read_to_string(path)?, command);
    read().with_context(|| format!("config file {}", path.display()))
}

fn parse(text: &str, command: &Command) -> Result<BTreeMap<String, Setting>> {
    // As a failed deployment leaves it. The defaults would be a server without data or tokens.
    ensure!(!text.trim().is_empty(), "it is empty");
    let line = |offset| 1 + text.bytes().take(offset).filter(|it| *it == b'\n').count();
    let table = DeTable::parse(text).map_err(|error| {
        anyhow!("line {}: {}", line(error.span().map_or(0, |it| it.start)), error.message())
    })?;
    let mut settings = BTreeMap::new();
    for (key, value) in table.get_ref() {
        let name = key.get_ref().replace('_', "-");
        let mut add = || {
            ensure!(name != FILE_FLAG, "one file cannot name another");
            let (_, flag) = flags(command).find(|it| it.0 == name).with_context(|| {
                format!("unknown key; `watchpost {} --help` lists the flags", command.get_name())
            })?;
            let earlier = settings.insert(name.clone(), setting(flag, value.get_ref())?);
            ensure!(earlier.is_none(), "it is given twice");
            Ok(())
        };
        add().with_context(|| format!("line {}: {:?}", line(key.span().start), key.get_ref()))?;
    }
    Ok(settings)
}

fn setting(flag: &Arg, value: &DeValue<'_>) -> Result<Setting> {
    let values = match value {
        DeValue::Boolean(is_on) if is_switch(flag) => return Ok(Setting::Switch(*is_on)),
        _ if is_switch(flag) => bail!("expected true or false, without quotes"),
        DeValue::Array(items) if is_list(flag) => {
            items.iter().map(|it| text(it.get_ref())).collect::<Result<_>>()?
        }
        single => vec![text(single)?],
    };
    Setting::Values(values).checked(flag)
}

fn text(value: &DeValue<'_>) -> Result<OsString> {
    match value {
        DeValue::String(text) => Ok(text.to_string().into()),
        DeValue::Integer(it) => {
            Ok(i128::from_str_radix(it.as_str(), it.radix())?.to_string().into())
        }
        other => bail!("expected a string or a whole number, not this {}", other.type_str()),
    }
}
