//! What a probe found, and the status and output that it comes to.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::{CheckDefinition, CheckStatus};

/// The most that is kept of what an application says.
pub(super) const MOST_OUTPUT_BYTES: usize = 4096;
/// Anything shorter is no secret, and hiding it would garble the output.
const SHORTEST_SECRET: usize = 4;
const PUBLIC_HEADERS: [&str; 4] = ["accept", "content-type", "host", "user-agent"];

/// What a [`Probe`](super::Probe) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// An HTTP answer: its status code, the phrase for that, and the end of its body.
    Http(u16, String, Vec<u8>),
    /// A TCP connection was made, or a gRPC service is `SERVING`.
    Up,
    /// It failed for the given reason.
    Failed(String),
    /// Its time ran out.
    TimedOut,
}

impl Outcome {
    pub(super) fn judge(self, definition: &CheckDefinition) -> (CheckStatus, String) {
        let CheckDefinition { http, method, tcp, grpc, .. } = definition;
        let what = match (&**http, &**tcp) {
            ("", "") => format!("gRPC check {grpc}"),
            ("", _) => format!("TCP connect {tcp}"),
            _ if method.is_empty() => format!("HTTP GET {}", without_login(http)),
            _ => format!("HTTP {method} {}", without_login(http)),
        };
        let said = |mut bytes: Vec<u8>| {
            secrets(definition).iter().for_each(|secret| blot_out(&mut bytes, secret.as_bytes()));
            let end = &bytes[bytes.len().saturating_sub(output_limit(definition))..];
            String::from_utf8_lossy(end).into_owned()
        };
        match self {
            Self::Http(code, phrase, body) => {
                let status = match code {
                    200..300 => CheckStatus::Passing,
                    429 => CheckStatus::Warning,
                    _ => CheckStatus::Critical,
                };
                (status, format!("{what}: {code} {phrase} Output: {}", said(body)))
            }
            Self::Up if tcp.is_empty() => (CheckStatus::Passing, what + ": success"),
            Self::Up => (CheckStatus::Passing, what + ": Success"),
            Self::Failed(cause) => {
                (CheckStatus::Critical, format!("{what}: {}", said(cause.into())))
            }
            Self::TimedOut => (CheckStatus::Critical, what + ": timeout"),
        }
    }
}

pub(super) fn output_limit(definition: &CheckDefinition) -> usize {
    match definition.output_max_size as usize {
        0 => MOST_OUTPUT_BYTES,
        asked => asked.min(MOST_OUTPUT_BYTES),
    }
}

/// What an application reports itself is cut at its end.
pub(super) fn shortened(mut output: String, limit: usize) -> String {
    let whole = output.len();
    if whole <= limit {
        return output;
    }
    let cut = (0..=limit).rfind(|&at| output.is_char_boundary(at)).unwrap_or(0);
    output.truncate(cut);
    format!("{output} ... (captured {cut} of {whole} bytes)")
}

/// What the probe sends, and an application may repeat in its answer.
pub(super) fn secrets(definition: &CheckDefinition) -> Vec<String> {
    let is_public = |name: &str| PUBLIC_HEADERS.iter().any(|it| it.eq_ignore_ascii_case(name));
    let values = definition.header.iter().filter(|(name, _)| !is_public(name)).flat_map(|it| it.1);
    // A value such as `Bearer X` may come back as `X` alone.
    let parts = values.flat_map(|it| [it.as_str(), it.rsplit([' ', '=']).next().unwrap_or(it)]);
    let mut secrets = Vec::from_iter(parts.map(str::to_owned));
    if let Some(login) = split_url(&definition.http).1 {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        secrets.push(STANDARD.encode(percent_decoded(&format!("{user}:{password}"))));
        // A user with no password is a token.
        let secret = if password.is_empty() { user } else { password };
        secrets.extend(String::from_utf8(percent_decoded(secret)));
    }
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    secrets
}

fn percent_decoded(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..2).filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
        let byte = digits.and_then(|it| u8::from_str_radix(it, 16).ok());
        bytes.push(byte.unwrap_or(b'%'));
        bytes.extend(piece.bytes().skip(if byte.is_some() { 2 } else { 0 }));
    }
    bytes
}

/// The length stays, so that nothing moves into the part that is kept.
fn blot_out(bytes: &mut [u8], secret: &[u8]) {
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(secret) {
            bytes[start..][..secret.len()].fill(b'*');
        }
    }
}

/// A URL's scheme, its user and password, its host and port, and the rest.
pub(super) fn split_url(url: &str) -> (&str, Option<&str>, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    match authority.rsplit_once('@') {
        Some((login, host)) => (scheme, Some(login), host, rest),
        None => (scheme, None, authority, rest),
    }
}

pub(super) fn without_login(url: &str) -> String {
    let (scheme, _, host, rest) = split_url(url);
    format!("{scheme}://{host}{rest}")
}
