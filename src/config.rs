//! Config entries, which set up the service mesh, and intentions, which say who may call whom.
//!
//! Each kind of entry is a struct, and [`ConfigEntry`] holds any of them. All have Consul's JSON.
//! Text that is empty and numbers that are 0 are unset. Entries exist only in the default
//! partition and namespace. The catalog normalises an entry when it is written, and refuses one
//! that breaks a rule with an [`InvalidEntry`].
//!
//! Edit one intention with an [`IntentionOp`], and ask whether a call is allowed with an
//! [`IntentionCheck`].
//!
//! ```
//! use watchpost::config::{ConfigEntry, ServiceSplitter, Split, Weight};
//!
//! let canary = ServiceSplitter::new("web")
//!     .with_split(Split::new(Weight::percent(90.0)))
//!     .with_split(Split::new(Weight::percent(10.0)).with_service("web-next"));
//!
//! let json = r#"{
//!     "Kind": "service-splitter",
//!     "Name": "web",
//!     "Splits": [{"Weight": 90}, {"Weight": 10, "Service": "web-next"}]
//! }"#;
//! assert_eq!(serde_json::from_str::<ConfigEntry>(json)?, canary.into());
//! # Ok::<(), serde_json::Error>(())
//! ```

pub use crate::catalog::{Decision, IngressBinding, IntentionCheck, IntentionOp};
pub use crate::model::config::*;
