//! The two keys of an upstream's free-form config that bear on its chain. Both are loosely typed.

use std::time::Duration;

use crate::model::{ConfigValue, Upstream, setting};
use crate::proxy::Fault;

pub(super) fn protocol(upstream: &Upstream) -> Result<String, Fault> {
    read(upstream, "protocol", "text", |value| match value {
        ConfigValue::String(text) => Some(text.to_lowercase()),
        ConfigValue::Number(number) => Some(number.as_f64().to_string()),
        ConfigValue::Bool(flag) => Some(u8::from(*flag).to_string()),
        _ => None,
    })
}

/// Zero or less is no override.
pub(super) fn timeout(upstream: &Upstream) -> Result<Duration, Fault> {
    read(upstream, "connect_timeout_ms", "a number", |value| {
        let milliseconds = match value {
            ConfigValue::Number(number) => number.as_f64(),
            ConfigValue::String(text) if text.trim().is_empty() => 0.0,
            ConfigValue::String(text) => {
                text.trim().parse().ok().filter(|it: &f64| it.is_finite())?
            }
            ConfigValue::Bool(flag) => f64::from(*flag),
            _ => return None,
        };
        Some(Duration::from_millis(milliseconds as u64))
    })
}

fn read<T: Default>(
    upstream: &Upstream,
    key: &str,
    expected: &str,
    convert: impl Fn(&ConfigValue) -> Option<T>,
) -> Result<T, Fault> {
    match setting(&upstream.config, key) {
        None | Some(ConfigValue::Null) => Ok(T::default()),
        Some(value) => convert(value).ok_or_else(|| {
            Fault::Invalid(format!("the upstream's {key} is ignored, since it is not {expected}"))
        }),
    }
}
