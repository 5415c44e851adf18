//! What callers may do here, and changes to the tokens that say so.

use std::io::Read;
use std::sync::Arc;

use watchpost::acl::{
    AclError, Permissions, SecretHash, Token, TokenChanges, TokenEdit, read_tokens,
};
use watchpost::{Catalog, Command};

use super::error::ServerError;
use super::server::Server;

/// Also tries them out, so that a clash is reported along with the file.
pub fn read_token_set(file: impl Read) -> anyhow::Result<Vec<Token>> {
    let tokens = read_tokens(file)?;
    Catalog::new().apply(Command::ReplaceTokens(tokens.clone()))?;
    Ok(tokens)
}

pub(super) fn log_changes(author: &str, changes: &TokenChanges) {
    changes.lines().for_each(|line| tracing::info!("{author} {line}"));
}

impl Server {
    pub fn permissions(&self, secret: Option<SecretHash>) -> Result<Permissions, AclError> {
        Ok(Permissions::resolve(self.catalog.read().view(), secret)?.value)
    }

    /// Why a request that a web page may have made, by its `header`, must be refused. Once there
    /// are tokens it need not be, since the page has no secret.
    pub fn refusal_of_page(&self, header: &str) -> Option<String> {
        (!self.catalog.read().view().has_tokens().value).then(|| {
            format!(
                "the {header} header is not this server's, which is refused while it has no tokens"
            )
        })
    }

    /// Applies the edit, and logs it under the name of the token that `caller` presented.
    pub async fn edit_tokens(
        self: Arc<Self>,
        caller: Option<SecretHash>,
        edit: TokenEdit,
    ) -> Result<TokenChanges, ServerError> {
        let author = match self.catalog.read().view().token(caller).value {
            Some(token) => format!("{:?}", token.name),
            None => "a caller without a token".to_owned(),
        };
        // In a task of its own, so that the change is logged even if its caller hangs up.
        let writing = tokio::spawn(async move {
            self.apply(edit.apply_as, edit.command).await??;
            log_changes(&author, &edit.changes);
            Ok(edit.changes)
        });
        writing.await?
    }
}
