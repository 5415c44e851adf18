//! Strings, numbers and booleans, read as Go reads them.

use super::{FilterError, FilterErrorKind};
use crate::model::clip;

/// Whether `text` may stand unquoted as a number.
pub(super) fn is_number(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let text = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}

pub(super) fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if unsigned.split('_').any(str::is_empty) {
        return None;
    }
    let magnitude = i128::from(number(&digits.replace('_', ""), radix)?);
    i64::try_from(if text.starts_with('-') { -magnitude } else { magnitude }).ok()
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Digits only: `from_str_radix` alone would take a sign.
pub(super) fn number(digits: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// The character that a backslash and `letter` stand for, in strings and in regexes.
pub(super) fn control(letter: char) -> Option<char> {
    Some(match letter {
        'a' => '\x07',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        _ => return None,
    })
}

/// Decodes the inside of a double-quoted string, which starts at byte `start` of the filter.
pub(super) fn unescape(body: &str, start: usize) -> Result<String, FilterError> {
    let error = |at, cause: &str| FilterError::new(FilterErrorKind::Syntax, start + at, cause);
    if let Some(at) = body.find('\n') {
        return Err(error(at, "a line break in double quotes must be written `\\n`"));
    }
    let (mut bytes, mut rest) = (Vec::new(), body);
    while let Some((plain, tail)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        rest = escape(tail, &mut bytes).ok_or_else(|| {
            let at = body.len() - tail.len() - 1;
            let found = clip(&body[at..]);
            error(at, &format!("invalid escape at {found:?}: text in backticks needs no escapes"))
        })?;
    }
    bytes.extend(rest.bytes());
    String::from_utf8(bytes).map_err(|_| error(0, "the string's escapes do not form UTF-8"))
}

/// Decodes what follows a backslash into `bytes`, and returns the remainder.
fn escape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let code = |from, to, radix| u32::try_from(number(text.get(from..to)?, radix)?).ok();
    let (character, length) = match text.chars().next()? {
        letter @ ('x' | '0'..='7') => {
            let byte = if letter == 'x' { code(1, 3, 16) } else { code(0, 3, 8) };
            bytes.push(u8::try_from(byte?).ok()?);
            return text.get(3..);
        }
        'u' => (char::from_u32(code(1, 5, 16)?)?, 5),
        'U' => (char::from_u32(code(1, 9, 16)?)?, 9),
        'b' => ('\x08', 1),
        '\\' => ('\\', 1),
        letter => (control(letter)?, 1),
    };
    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
    text.get(length..)
}
