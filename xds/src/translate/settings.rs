//! The free-form `Config` of a proxy or an upstream.

use std::collections::BTreeMap;
use std::time::Duration;

use watchpost::Service;
use watchpost::mesh::ConfigValue;
use watchpost::unstable::parse_duration;

use super::part::Part;

/// Keys match in any case, with or without underscores. A value that makes no sense is a fault,
/// and counts as unset.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a>(pub(super) Option<&'a BTreeMap<String, ConfigValue>>);

impl<'a> Settings<'a> {
    pub(super) fn of(service: &'a Service) -> Self {
        Self(service.proxy.as_ref().map(|proxy| &proxy.config))
    }

    fn get(self, key: &str) -> Option<&'a ConfigValue> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            key.bytes().filter(|it| *it != b'_').map(|it| it.to_ascii_lowercase())
        }
        let alike = || self.0?.iter().find(|(it, _)| letters(it).eq(letters(key))).map(|it| it.1);
        self.0?.get(key).or_else(alike).filter(|it| **it != ConfigValue::Null)
    }

    pub(super) fn text(self, key: &str) -> &'a str {
        self.get(key).and_then(ConfigValue::as_str).unwrap_or_default()
    }

    pub(super) fn protocol(self) -> String {
        self.text("protocol").to_ascii_lowercase()
    }

    pub(super) fn block(self, key: &str) -> Self {
        // HCL writes a block as a list of one.
        let value = match self.get(key) {
            Some(ConfigValue::List(items)) => items.first(),
            other => other,
        };
        Self(if let Some(ConfigValue::Map(block)) = value { Some(block) } else { None })
    }

    pub(super) fn number<T: TryFrom<u64>>(self, key: &str, out: &mut Part) -> Option<T> {
        self.read(key, "a whole number in range", out, |it| whole(it)?.try_into().ok())
    }

    pub(super) fn percent(self, key: &str, out: &mut Part) -> Option<u32> {
        self.read(key, "0 to 100", out, |it| whole(it).filter(|it| *it <= 100)?.try_into().ok())
    }

    pub(super) fn millis(self, key: &str, out: &mut Part) -> Option<Duration> {
        self.number(key, out).map(Duration::from_millis)
    }

    /// Text such as `10s`, or nanoseconds.
    pub(super) fn duration(self, key: &str, out: &mut Part) -> Option<Duration> {
        self.read(key, "a duration", out, |it| {
            whole(it).map(Duration::from_nanos).or_else(|| parse_duration(it.as_str()?))
        })
    }

    fn read<T>(
        self,
        key: &str,
        expected: &str,
        out: &mut Part,
        convert: impl Fn(&ConfigValue) -> Option<T>,
    ) -> Option<T> {
        let value = convert(self.get(key)?);
        if value.is_none() {
            out.invalid(format!("the setting {key} is ignored, since it is not {expected}"));
        }
        value
    }
}

fn whole(value: &ConfigValue) -> Option<u64> {
    match value {
        ConfigValue::Number(number) => {
            let float = Some(number.as_f64()).filter(|it| *it >= 0.0 && it.fract() == 0.0);
            number.as_u64().or(float.map(|it| it as u64))
        }
        other => other.as_str()?.trim().parse().ok(),
    }
}
