//! Intentions as they are stored: one entry for each destination, listing its sources.

use std::collections::BTreeMap;

use super::HeaderMatch;
use super::checked::{SOURCE_TYPE, default_scope, source_type, unsupported};
use super::kind::entry;
use crate::model::json::{keywords, record};
use crate::model::{InvalidRecord, Timestamp};

entry! {
    /// Who may call a service.
    pub struct ServiceIntentions {
        /// The destination service, or `*` for all.
        "Name" (always) name: String,
        /// One or more callers. A write sorts them by falling precedence.
        "Sources" sources: Vec<IntentionSource> => with_source,
    }
    new(name: impl Into<String>);
    reads {
        "JWT": unsupported,
    }
}

record! {
    /// One caller of a service, with either an action or permissions.
    ///
    /// The `legacy_*` fields belong to intentions that were written by ID. Writing the whole entry
    /// erases the ID and the times, and is refused if `legacy_meta` would be lost.
    pub struct IntentionSource (strict) {
        /// The calling service, or `*` for all.
        "Name" name: String,
        /// The peer that it calls from; empty for a local caller.
        "Peer" peer: String => with_peer,
        /// What happens to its connections.
        "Action" action: IntentionAction,
        /// What happens to each request: the first that matches decides. Not for destination `*`.
        "Permissions" permissions: Vec<IntentionPermission> => with_permission,
        /// Its rank among the intentions that match a call; the highest wins. A write sets this.
        "Precedence" precedence: u8,
        /// Free text of at most 512 bytes.
        "Description" description: String => with_description,
        /// The intention's ID.
        "LegacyID" legacy_id: String,
        /// The intention's labels.
        "LegacyMeta" legacy_meta: BTreeMap<String, String>,
        /// When the intention was created.
        "LegacyCreateTime" legacy_create_time: Option<Timestamp>,
        /// When the intention was last written.
        "LegacyUpdateTime" legacy_update_time: Option<Timestamp>,
    }
    new(name: impl Into<String>, action: IntentionAction);
    reads {
        "Type": source_type,
        "Namespace": default_scope,
        "Partition": default_scope,
        "SamenessGroup": unsupported,
    }
    writes {
        "Type": |_| Some(SOURCE_TYPE),
    }
}

keywords! {
    /// What happens to a connection or a request.
    #[derive(Default)]
    pub enum IntentionAction as "intention action" {
        /// Left to the permissions, and spelled as the empty string.
        #[default]
        Unset = "",
        /// It goes through.
        Allow = "allow",
        /// It is refused.
        Deny = "deny",
    }
}

record! {
    /// What happens to some of a caller's requests.
    pub struct IntentionPermission (strict) {
        /// Whether they are allowed or denied.
        "Action" action: IntentionAction,
        /// Which requests. This is required.
        "HTTP" http: Option<HttpPermission>,
    }
    new(action: IntentionAction, http: HttpPermission);
    reads {
        "JWT": unsupported,
    }
}

record! {
    /// One or more tests that a request must all pass. At most one is of the path.
    pub struct HttpPermission (strict) {
        /// The whole path, starting with `/`.
        "PathExact" path_exact: String => with_path_exact,
        /// The start of the path, starting with `/`.
        "PathPrefix" path_prefix: String => with_path_prefix,
        /// A regular expression for the whole path.
        "PathRegex" path_regex: String => with_path_regex,
        /// Tests of headers.
        "Header" header: Vec<HeaderMatch> => with_header,
        /// The methods that pass; empty for all. They are upper-cased on write.
        "Methods" methods: Vec<String> => with_methods,
    }
    new();
}
