//! Keeps a message short when it quotes a user's text.

/// Cuts a user's text to a length that suits a message.
pub(crate) fn clip(text: &str) -> String {
    match text.char_indices().nth(64) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Cuts the middle out of a long message, leaving under 1,000 bytes. The cause is at the ends.
pub fn abridge(message: String) -> String {
    abridge_to(message, 480)
}

pub(super) fn abridge_to(mut message: String, bytes_at_each_end: usize) -> String {
    const GAP: &str = "...";

    if message.len() > 2 * bytes_at_each_end + GAP.len() {
        let is_boundary = |at: &usize| message.is_char_boundary(*at);
        let start = (0..=bytes_at_each_end).rfind(is_boundary).unwrap_or(0);
        let end = (message.len() - bytes_at_each_end..).find(is_boundary).unwrap_or(message.len());
        message = [&message[..start], GAP, &message[end..]].concat();
    }
    message
}

/// For serde's errors, which quote a value of the wrong type whole. A short one keeps its category.
pub(super) fn abridge_error<E: serde::de::Error>(error: E) -> E {
    let whole = error.to_string();
    match (whole.len(), abridge(whole)) {
        (length, short) if short.len() < length => E::custom(short),
        _ => error,
    }
}
