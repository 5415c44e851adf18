//! Access tokens, which have no scope.

mod query;
mod write;

use std::sync::Arc;

use watchpost_store::{Folded, Table, UniqueIndex};

use super::{Schema, stamped};
use crate::model::Token;

stamped!(Token);

static TOKENS: Table<Arc<Token>, Folded> = Table::new("tokens", |token| &token.name);

static TOKEN_BY_SECRET: UniqueIndex<Arc<Token>, Option<[u8; 32]>> =
    UniqueIndex::new(&TOKENS, "secret", |token| token.secret_hash.map(|hash| hash.0));

pub(super) static SCHEMA: Schema = Schema { tables: &[&TOKENS], indexes: &[&TOKEN_BY_SECRET] };
