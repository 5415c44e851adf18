//! Reads a file of tokens. It walks the JSON by hand, because serde's errors quote values, and
//! any value may be a secret in the wrong place.

use std::io::{self, Read};

use serde_json::{Map, Value};

use super::repeats::NoRepeatedKey;
use crate::model::{Access, ConfigValue, Rules, Token, same_name};

/// The longest file that [`read_tokens`] takes.
pub const MOST_TOKEN_FILE_BYTES: u64 = 16 << 20;

/// Why a file of tokens is refused. It never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenFileError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is larger than 16 MiB.
    #[error("the file is larger than {} MiB", MOST_TOKEN_FILE_BYTES >> 20)]
    TooLarge,
    /// The file is not JSON in UTF-8. The text says what is wrong, and where.
    #[error("not valid JSON in UTF-8: {0}")]
    Syntax(String),
    /// The file holds no token, which would allow everything.
    #[error("the file holds no token")]
    Empty,
    /// A token is wrong.
    #[error("token {number}: {cause}")]
    #[non_exhaustive]
    Token {
        /// Which one, counted from 1.
        number: usize,
        /// What is wrong with it.
        cause: String,
    },
}

/// Reads tokens from a JSON array or JSON Lines. Keys match in any case, and unknown ones are refused.
///
/// ```
/// let file = r#"[
///     {"Name": "web", "Secret": "8f2c41d7a09b4e6c", "Rules": {
///         "Service": {"web": "write"}, "NodePrefix": {"": "read"}, "Mesh": "read"}},
///     {"Name": "anonymous", "Rules": {"ServicePrefix": {"public-": "read"}}}
/// ]"#;
/// let tokens = watchpost::acl::read_tokens(file.as_bytes())?;
///
/// let catalog = watchpost::Catalog::new();
/// catalog.apply(watchpost::Command::ReplaceTokens(tokens))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If the file cannot be read, or anything in it is wrong.
pub fn read_tokens(file: impl Read) -> Result<Vec<Token>, TokenFileError> {
    let mut bytes = Vec::new();
    if file.take(MOST_TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_TOKEN_FILE_BYTES
    {
        return Err(TokenFileError::TooLarge);
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let syntax = |error: serde_json::Error| TokenFileError::Syntax(error.to_string());
    let mut checked = serde_json::Deserializer::from_slice(json).into_iter::<NoRepeatedKey>();
    checked.try_for_each(|value| value.map(drop).map_err(syntax))?;
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_slice(json).into_iter::<ConfigValue>() {
        // `Value`'s own reader gives one key a meaning of its own.
        match value.and_then(serde_json::to_value).map_err(syntax)? {
            Value::Array(more) => values.extend(more),
            one => values.push(one),
        }
    }
    if values.is_empty() {
        return Err(TokenFileError::Empty);
    }
    let read =
        |(value, number)| token(value).map_err(|cause| TokenFileError::Token { number, cause });
    values.iter().zip(1..).map(read).collect()
}

fn token(value: &Value) -> Result<Token, String> {
    let [name, secret, given] = fields(value, "a token", ["Name", "Secret", "Rules"])?;
    let name = name.and_then(Value::as_str).filter(|name| !name.is_empty());
    let name = name.ok_or("Name must be a string that is not empty")?;
    let rules = rules(given.ok_or("Rules is missing")?)?;
    // Such a secret survives a header, a shell and a URL's decoding unchanged.
    let is_usable =
        |secret: &&str| !secret.is_empty() && secret.bytes().all(|b| b.is_ascii_graphic());
    match (same_name(name, Token::ANONYMOUS), secret) {
        (true, None) => Ok(Token::anonymous(rules)),
        (true, Some(_)) => Err("the token named anonymous takes no Secret".to_owned()),
        (false, secret) => match secret.and_then(Value::as_str).filter(is_usable) {
            Some(secret) => Ok(Token::new(name, secret, rules)),
            None => Err("Secret must be a string of printable ASCII, without spaces".to_owned()),
        },
    }
}

fn rules(value: &Value) -> Result<Rules, String> {
    const KEYS: [&str; 6] = ["Node", "NodePrefix", "Service", "ServicePrefix", "Mesh", "Operator"];
    let [by_name @ .., mesh, operator] = fields(value, "Rules", KEYS)?;
    let adders = [
        Rules::with_node,
        Rules::with_node_prefix,
        Rules::with_service,
        Rules::with_service_prefix,
    ];
    let mut rules = Rules::new()
        .with_mesh(mesh.map_or(Ok(Access::Deny), |value| access(value, "Mesh"))?)
        .with_operator(operator.map_or(Ok(Access::Deny), |value| access(value, "Operator"))?);
    for ((names, add), key) in by_name.into_iter().zip(adders).zip(KEYS) {
        let Some(names) = names else { continue };
        for (name, value) in object(names, key)? {
            rules = add(rules, name, access(value, key)?);
        }
    }
    Ok(rules)
}

fn access(value: &Value, key: &str) -> Result<Access, String> {
    let access = value.as_str().and_then(|text| text.parse().ok());
    access.ok_or_else(|| format!(r#"access in {key} must be "read", "write" or "deny""#))
}

fn object<'v>(value: &'v Value, what: &str) -> Result<&'v Map<String, Value>, String> {
    value.as_object().ok_or_else(|| format!("{what} must be an object"))
}

/// The values of `keys`, with null as absent.
fn fields<'v, const N: usize>(
    value: &'v Value,
    what: &str,
    keys: [&str; N],
) -> Result<[Option<&'v Value>; N], String> {
    let mut found = [None; N];
    for (key, value) in object(value, what)? {
        let at = keys.iter().position(|known| key.replace('_', "").eq_ignore_ascii_case(known));
        let at = at.ok_or_else(|| format!("{what} has a key other than {}", keys.join(", ")))?;
        if !value.is_null() && found[at].replace(value).is_some() {
            return Err(format!("{what} has {} twice", keys[at]));
        }
    }
    Ok(found)
}
