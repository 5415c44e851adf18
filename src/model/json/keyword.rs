//! Enums that Consul spells as strings.

/// An enum that [`keywords!`] declared.
pub(crate) trait Keyword: 'static {
    fn spelling(&self) -> &'static str;
}

/// Declares an enum with `as_str`, `Display`, `FromStr` and serde's traits.
/// Spellings after a `|` are read but never written. `unsupported` lists Consul's other values.
/// `FromStr` fails with `InvalidRecord`, which the caller imports.
macro_rules! keywords {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident as $what:literal {
            $($(#[$variant_attribute:meta])* $variant:ident = $text:literal $(| $alias:literal)*,)*
        }
        $(unsupported [$($lacking:literal),* $(,)?])?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)*
        }

        impl $name {
            /// Consul's spelling. Parsing takes it in any case.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = InvalidRecord;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.eq_ignore_ascii_case($text) $(|| text.eq_ignore_ascii_case($alias))* {
                    return Ok(Self::$variant);
                })*
                $($(if text.eq_ignore_ascii_case($lacking) {
                    return Err(Self::Err::UnsupportedValue { what: $what, value: $lacking });
                })*)?
                Err(Self::Err::UnknownValue {
                    what: $what,
                    value: $crate::model::clip(text),
                    choices: &[$($text),*],
                })
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text: Option<String> = serde::Deserialize::deserialize(from)?;
                text.unwrap_or_default().parse().map_err(serde::de::Error::custom)
            }
        }

        impl $crate::model::json::Keyword for $name {
            fn spelling(&self) -> &'static str {
                self.as_str()
            }
        }

        impl $crate::model::json::Plain for $name {}

        impl $crate::model::json::FromJson for $name {
            fn read(from: &mut dyn $crate::model::json::Input) -> $crate::model::json::Read<Self> {
                from.text()?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use keywords;
