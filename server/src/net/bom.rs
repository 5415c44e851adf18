//! Some editors start a file with a byte order mark.

pub fn skip(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
