//! What tells one read from another, and what a read comes to.

use watchpost::acl::SecretHash;
use watchpost::chain::ChainRequest;
use watchpost::{Indexed, Scope, Selection};

use super::size::Size;
use crate::http::ApiError;
use crate::http::json::Json;

/// With the path, all that decides the body of a read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub secret: Option<SecretHash>,
    pub scope: Scope,
    pub selection: Selection,
    pub filter: String,
    pub pretty: bool,
    /// The parameters that only some routes read, in order.
    pub arguments: Vec<(&'static str, String)>,
    /// What a request for a discovery chain asks, its body included.
    pub chain: Option<Box<ChainRequest>>,
}

/// The outer error is answered at once. The inner one, a 404, has an index and can be waited out.
pub type Found<T> = Result<Indexed<Result<T, ApiError>>, ApiError>;

pub type Encoded = Result<Indexed<Encoding>, Halt>;

#[derive(Clone, PartialEq)]
pub struct Encoding {
    pub body: Result<Json, ApiError>,
    /// Whether the caller is told that their token left rows out.
    pub is_filtered: bool,
}

#[derive(Clone)]
pub enum Halt {
    Refused(ApiError),
    /// The query does not fit the size that it was tried at.
    TooLarge,
}

impl<E: Into<ApiError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

/// A path and its parameters. The token is among them, so different permissions never share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub path: String,
    pub reading: Reading,
    pub size: Size,
}

impl Key {
    /// The path without the name in it, which whoever lists the waiters may have no right to read.
    pub fn route(&self) -> &str {
        let parts = match self.path.split('/').nth(2) {
            Some("internal") => 4,
            Some("agent" | "catalog" | "connect" | "health" | "replication") => 3,
            _ => 2,
        };
        self.path.match_indices('/').nth(parts).map_or(&self.path, |(end, _)| &self.path[..end])
    }
}
