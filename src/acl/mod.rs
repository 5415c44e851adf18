//! Who may read and write what.
//!
//! A [`Token`] gives [`Rules`] to whoever presents its secret. While a catalog has no tokens,
//! everything is allowed. The catalog itself checks nothing, so code that serves others writes
//! through [`Catalog::apply_as`](crate::Catalog::apply_as), and passes results through the caller's [`Permissions`] or
//! another [`Authorizer`].

mod authorizer;
mod caller;
mod changes;
mod command;
mod config;
mod file;
mod permissions;
mod readable;
mod repeats;

pub use self::authorizer::Authorizer;
pub use self::caller::AclError;
pub use self::changes::{TokenChanges, TokenEdit, TokenEditError, keep_tokens};
pub use self::file::{MOST_TOKEN_FILE_BYTES, TokenFileError, read_tokens};
pub use self::permissions::Permissions;
pub use self::readable::Readable;
pub(crate) use self::readable::may_read;
pub use crate::model::{Access, Resource, Rules, SecretHash, Token};
