//! Regular expressions: Go's syntax rewritten for the `regex` crate, within a budget.

use regex::{Regex, RegexBuilder};

use super::syntax::Word;
use super::{FilterError, FilterErrorKind, literal};
use crate::model::clip;

const MAX_REGEXES: usize = 16;
const MAX_LENGTH: usize = 1024;
const MAX_COMPILED: usize = 256 * 1024;
/// Folding the case of a class visits each of its characters, before any size limit applies.
const MAX_FOLDED_CLASSES: usize = 8;

/// What the regexes of one filter have used so far.
#[derive(Default)]
pub(super) struct Budget {
    regexes: usize,
    folded_classes: usize,
}

impl Budget {
    pub(super) fn compile(&mut self, pattern: &Word) -> Result<Regex, FilterError> {
        let error = |kind, cause: &str| {
            FilterError::new(kind, pattern.at, format!("regex {:?}: {cause}", clip(&pattern.text)))
        };
        let invalid = |cause: &str| error(FilterErrorKind::InvalidRegex, cause);
        let over = |limit: usize, what: &str| {
            error(FilterErrorKind::Limit, &format!("the limit is {limit} {what}"))
        };
        self.regexes += 1;
        if self.regexes > MAX_REGEXES {
            return Err(over(MAX_REGEXES, "regexes in a filter"));
        }
        if pattern.text.len() > MAX_LENGTH {
            return Err(over(MAX_LENGTH, "bytes of text"));
        }
        let mut rewriter = Rewriter { rest: &pattern.text, ..Rewriter::default() };
        let rewritten = rewriter.all().map_err(invalid)?;
        if rewriter.ignores_case {
            self.folded_classes += rewriter.wide_classes;
        }
        if self.folded_classes > MAX_FOLDED_CLASSES {
            return Err(over(MAX_FOLDED_CLASSES, "Unicode-wide classes under (?i) in a filter"));
        }
        let mut builder = RegexBuilder::new(&rewritten);
        builder.size_limit(MAX_COMPILED).dfa_size_limit(MAX_COMPILED).nest_limit(64);
        builder.build().map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => over(MAX_COMPILED, "bytes once compiled"),
            // The earlier lines quote the rewritten pattern, which the user never saw.
            error => invalid(error.to_string().rsplit("error: ").next().unwrap_or_default()),
        })
    }
}

pub(super) fn rewritten(pattern: &str) -> Option<String> {
    Rewriter { rest: pattern, ..Rewriter::default() }.all().ok()
}

type Rewritten<T> = Result<T, &'static str>;

enum Atom {
    Char(char),
    Class(String),
}

impl Atom {
    /// Characters go by number, because the crate gives meaning to `&&`, `--`, `\<` and more.
    fn spelled(self) -> String {
        match self {
            Self::Char(c) => format!(r"\x{{{:x}}}", u32::from(c)),
            Self::Class(class) => class,
        }
    }
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a str,
    ignores_case: bool,
    wide_classes: usize,
}

impl<'a> Rewriter<'a> {
    fn all(&mut self) -> Rewritten<String> {
        let mut out = String::new();
        while let Some(c) = self.next() {
            match c {
                '\\' if self.eat("b") => out += r"(?-u:\b)",
                '\\' if self.eat("B") => out += r"(?-u:\B)",
                '\\' if self.eat("A") => out += r"\A",
                '\\' if self.eat("z") => out += r"\z",
                '\\' if self.eat("Q") => {
                    let quoted =
                        self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                    out += &regex::escape(quoted);
                }
                '\\' => out += &self.escape()?.spelled(),
                '[' => out += &self.class()?,
                '{' if !self.at_repetition() => out += r"\{",
                '(' => {
                    self.check_flags()?;
                    out.push(c);
                }
                _ => out.push(c),
            }
        }
        Ok(out)
    }

    fn at_repetition(&self) -> bool {
        self.rest.split_once('}').is_some_and(|(counts, _)| {
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            !least.is_empty() && least.bytes().chain(most.bytes()).all(|b| b.is_ascii_digit())
        })
    }

    fn check_flags(&mut self) -> Rewritten<()> {
        let Some(rest) = self.rest.strip_prefix('?') else { return Ok(()) };
        let after = rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        self.ignores_case |= rest[..rest.len() - after.len()].contains('i');
        if after.starts_with(['x', 'u', 'R']) { Err("the flags are i, m, s and U") } else { Ok(()) }
    }

    /// What follows a `[`.
    fn class(&mut self) -> Rewritten<String> {
        let open = if self.eat("^") { "[^" } else { "[" };
        let mut items = String::new();
        while items.is_empty() || !self.eat("]") {
            let first = self.class_atom()?;
            // A dash is an ordinary character after a class, and just before the `]`.
            let may_start_range = matches!(first, Atom::Char(_)) && !self.rest.starts_with("-]");
            items += &first.spelled();
            if may_start_range && self.eat("-") {
                let Atom::Char(last) = self.class_atom()? else {
                    return Err("a range cannot end in a class");
                };
                self.wide_classes += usize::from(last > '\u{7ff}');
                items += "-";
                items += &Atom::Char(last).spelled();
            }
        }
        Ok(format!("{open}{items}]"))
    }

    fn class_atom(&mut self) -> Rewritten<Atom> {
        const NAMES: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print",
            "punct", "space", "upper", "word", "xdigit",
        ];
        let named = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        if let Some((name, rest)) = named {
            if !NAMES.contains(&name.strip_prefix('^').unwrap_or(name)) {
                return Err("unknown class name");
            }
            self.rest = rest;
            self.wide_classes += usize::from(name.starts_with('^'));
            return Ok(Atom::Class(format!("[:{name}:]")));
        }
        match self.next().ok_or("unclosed character class")? {
            '\\' => {
                self.wide_classes += usize::from(self.rest.starts_with(['D', 'S', 'W']));
                self.escape()
            }
            c => Ok(Atom::Char(c)),
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Rewritten<Atom> {
        let from_letter = self.rest;
        let letter = self.next().ok_or("it ends in a backslash")?;
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let ascii = |members| Ok(Atom::Class(format!("[{negation}{members}]")));
        let code = |digits, radix| char::from_u32(literal::number(digits, radix)?.try_into().ok()?);
        let character = match letter {
            'd' | 'D' => return ascii("0-9"),
            's' | 'S' => return ascii(r"\t\n\f\r "),
            'w' | 'W' => return ascii("0-9A-Za-z_"),
            'p' | 'P' => return self.unicode_class(letter == 'P'),
            'x' => self.argument(2).and_then(|digits| code(digits, 16)),
            '0'..='7' => {
                let octal = from_letter.bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7'));
                let (digits, rest) = from_letter.split_at(octal.count());
                if digits.len() == 1 && letter != '0' {
                    return Err("backreferences are not supported");
                }
                self.rest = rest;
                code(digits, 8)
            }
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Some(letter),
            _ => literal::control(letter),
        };
        character.map(Atom::Char).ok_or("invalid escape")
    }

    fn unicode_class(&mut self, negated: bool) -> Rewritten<Atom> {
        let name = self.argument(1).ok_or("incomplete Unicode class")?;
        let (name, negated) = name.strip_prefix('^').map_or((name, negated), |n| (n, !negated));
        // Forms such as `Age=16.0` are not Go's, and are slow to build.
        if !name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_') {
            return Err("unknown Unicode class");
        }
        self.wide_classes += 1;
        Ok(Atom::Class(format!(r"\{}{{{name}}}", if negated { 'P' } else { 'p' })))
    }

    /// The text in braces, or else the next `length` bytes.
    fn argument(&mut self, length: usize) -> Option<&'a str> {
        if self.eat("{") {
            return self.until("}");
        }
        let (argument, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(argument)
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }
}
