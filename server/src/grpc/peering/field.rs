//! How each type of value in a record is written in protobuf, and read back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prost_types::value::Kind;
use prost_types::{ListValue, NullValue, Struct, Value};
use watchpost::mesh::{ConfigValue, LogSink, MeshGatewayMode, ProxyMode, UpstreamType};
use watchpost::unstable::parse_duration;
use watchpost::{CheckStatus, Meta, NodeId, ServiceKind, Tags};

/// A value whose form on the wire is `W`.
pub trait Field<W>: Sized {
    fn write(&self) -> W;
    fn read(sent: W) -> Result<Self, String>;
}

/// Implements [`Field`] from an expression for each direction.
macro_rules! field {
    ($($ours:ty),+ => $wire:ty, |$value:ident| $write:expr, |$sent:ident| $read:expr) => {$(
        impl Field<$wire> for $ours {
            fn write(&self) -> $wire {
                let $value = self;
                $write
            }

            fn read($sent: $wire) -> Result<Self, String> {
                $read
            }
        }
    )+};
}
pub(super) use field;

field!(String => String, |text| text.clone(), |text| Ok(text));
field!(Tags => Vec<String>, |tags| tags.to_vec(), |tags| Ok(tags.into()));
field!(Meta => BTreeMap<String, String>, |meta| meta.clone().into(), |meta| Ok(meta.into()));
field!(bool, u32, u64 => Self, |value| *value, |value| Ok(value));
field!(u16 => i32, |port| (*port).into(), |port| {
    port.try_into().map_err(|_| format!("port {port} is out of range"))
});
field!(ServiceKind, ProxyMode, UpstreamType, MeshGatewayMode, LogSink => String,
    |word| word.to_string(),
    |word| word.parse::<Self>().map_err(|error| error.to_string())
);
// A status that only a newer peer knows must not pass for healthy.
field!(CheckStatus => String, |status| status.to_string(), |status| {
    Ok(status.parse().unwrap_or(Self::Critical))
});
field!(Option<NodeId> => String, |id| id.map(|id| id.to_string()).unwrap_or_default(), |id| {
    (!id.is_empty()).then(|| id.parse::<NodeId>()).transpose().map_err(|error| error.to_string())
});
// `Debug` writes a duration as Go reads one.
field!(Duration => String,
    |time| if time.is_zero() { String::new() } else { format!("{time:?}") },
    |text| match &*text {
        "" => Ok(Self::ZERO),
        text => parse_duration(text).ok_or_else(|| format!("\"{text:.64}\" is not a duration")),
    }
);
field!(Duration => Option<prost_types::Duration>,
    |time| (*time).try_into().ok().filter(|_| !time.is_zero()),
    |sent| {
        let prost_types::Duration { seconds, nanos } = sent.unwrap_or_default();
        let total = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        // Go's durations, and so the catalog's, end there.
        let total = i64::try_from(total).ok().and_then(|total| total.try_into().ok());
        total.map(Self::from_nanos).ok_or_else(|| "a duration is out of range".to_owned())
    }
);
field!(BTreeMap<String, ConfigValue> => Option<Struct>,
    |pairs| (!pairs.is_empty()).then(|| Struct { fields: pairs.write() }),
    |sent| Field::read(sent.unwrap_or_default().fields)
);

impl Field<Value> for ConfigValue {
    fn write(&self) -> Value {
        let kind = match self {
            Self::Bool(flag) => Kind::BoolValue(*flag),
            Self::Number(number) => Kind::NumberValue(number.as_f64()),
            Self::String(text) => Kind::StringValue(text.clone()),
            Self::List(items) => Kind::ListValue(ListValue { values: items.write() }),
            Self::Map(pairs) => Kind::StructValue(Struct { fields: pairs.write() }),
            _ => Kind::NullValue(NullValue::NullValue.into()),
        };
        Value { kind: Some(kind) }
    }

    fn read(sent: Value) -> Result<Self, String> {
        Ok(match sent.kind {
            None | Some(Kind::NullValue(_)) => Self::Null,
            Some(Kind::BoolValue(flag)) => flag.into(),
            // The wire has only floats, and 3 must not come back as 3.0.
            Some(Kind::NumberValue(number)) if number as i64 as f64 == number => {
                (number as i64).into()
            }
            Some(Kind::NumberValue(number)) => number.into(),
            Some(Kind::StringValue(text)) => text.into(),
            Some(Kind::ListValue(list)) => Self::List(Field::read(list.values)?),
            Some(Kind::StructValue(object)) => Self::Map(Field::read(object.fields)?),
        })
    }
}

impl<T: Field<W>, W> Field<Vec<W>> for Vec<T> {
    fn write(&self) -> Vec<W> {
        self.iter().map(T::write).collect()
    }

    fn read(sent: Vec<W>) -> Result<Self, String> {
        let mut items = sent.into_iter().map(T::read).collect::<Result<Self, _>>()?;
        // Records are stored for long and in great numbers.
        items.shrink_to_fit();
        Ok(items)
    }
}

impl<T: Field<W>, W> Field<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn write(&self) -> BTreeMap<String, W> {
        self.iter().map(|(key, value)| (key.clone(), value.write())).collect()
    }

    fn read(sent: BTreeMap<String, W>) -> Result<Self, String> {
        sent.into_iter().map(|(key, value)| Ok((key, T::read(value)?))).collect()
    }
}

impl<T: Field<W>, W> Field<Option<Box<W>>> for Option<Box<T>> {
    fn write(&self) -> Option<Box<W>> {
        self.as_deref().map(|part| Box::new(part.write()))
    }

    fn read(sent: Option<Box<W>>) -> Result<Self, String> {
        sent.map(|part| T::read(*part).map(Box::new)).transpose()
    }
}

impl<T: Field<W>, W> Field<W> for Arc<T> {
    fn write(&self) -> W {
        T::write(self)
    }

    fn read(sent: W) -> Result<Self, String> {
        T::read(sent).map(Self::new)
    }
}
