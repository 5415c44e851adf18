//! The grammar: from text to a tree, with no knowledge of records.

use super::{FilterError, FilterErrorKind, literal};
use crate::model::clip;

const MAX_LENGTH: usize = 16 * 1024;
const MAX_DEPTH: usize = 32;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Chains are flat, so only parentheses deepen the tree and whatever recurses over it.
pub(super) enum Expression {
    Or(Vec<Expression>),
    And(Vec<Expression>),
    Not(Box<Expression>),
    Test(Test),
}

pub(super) struct Test {
    /// Never empty.
    pub selector: Vec<Word>,
    pub operator: Operator,
    pub operator_at: usize,
    pub negated: bool,
    /// Empty for `is empty`.
    pub value: Word,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Equals,
    Contains,
    Matches,
    IsEmpty,
}

/// A name or a value, unquoted, and where it starts.
#[derive(Default)]
pub(super) struct Word {
    pub text: String,
    pub at: usize,
}

type Parsed<T> = Result<T, FilterError>;

pub(super) fn parse(text: &str) -> Parsed<Expression> {
    if text.len() > MAX_LENGTH {
        let at = (0..=MAX_LENGTH).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let cause = format!("the filter is {} bytes, and the limit is {MAX_LENGTH}", text.len());
        return Err(FilterError::new(FilterErrorKind::Limit, at, cause));
    }
    let mut parser = Parser { text, at: 0, depth: 0 };
    let tree = parser.or()?;
    parser.space();
    if parser.rest().is_empty() { Ok(tree) } else { Err(parser.unfinished("the end")) }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn or(&mut self) -> Parsed<Expression> {
        self.chain("or", Self::and, Expression::Or)
    }

    fn and(&mut self) -> Parsed<Expression> {
        self.chain("and", Self::not, Expression::And)
    }

    fn chain(
        &mut self,
        keyword: &str,
        term: fn(&mut Self) -> Parsed<Expression>,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Parsed<Expression> {
        let mut terms = vec![term(self)?];
        while self.keywords(&[keyword]) {
            self.required_space()?;
            terms.push(term(self)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { join(terms) })
    }

    fn not(&mut self) -> Parsed<Expression> {
        self.space();
        let (mut negated, mut last_not) = (false, None);
        while self.rest().strip_prefix("not").is_some_and(|rest| rest.starts_with(SPACE)) {
            negated = !negated;
            last_not = Some(self.at);
            self.at += "not".len();
            self.space();
        }
        let term = if self.rest().starts_with('(') {
            self.group()?
        } else {
            let test = match (self.test(), last_not) {
                // No word is reserved: `not in Tags` looks for the tag "not". So try again, with
                // the last `not` as the test's first word.
                (Err(error), Some(at)) => {
                    self.at = at;
                    negated = !negated;
                    self.test().map_err(|_| error)?
                }
                (outcome, _) => outcome?,
            };
            Expression::Test(test)
        };
        Ok(if negated { Expression::Not(Box::new(term)) } else { term })
    }

    fn group(&mut self) -> Parsed<Expression> {
        if self.depth == MAX_DEPTH {
            let cause = format!("parentheses nest too deeply: the limit is {MAX_DEPTH} levels");
            return Err(FilterError::new(FilterErrorKind::Limit, self.at, cause));
        }
        self.at += 1;
        self.depth += 1;
        let inner = self.or()?;
        self.depth -= 1;
        self.space();
        if self.eat(")") { Ok(inner) } else { Err(self.unfinished("`)`")) }
    }

    fn test(&mut self) -> Parsed<Test> {
        let start = self.at;
        if self.rest().starts_with("not(") {
            self.at += "not".len();
            return Err(self.expected("a space after `not`"));
        }
        let value = self.value("a selector, a value or `(`")?;
        let operator_at = self.next_word();
        for (words, negated) in [(&["in"][..], false), (&["not", "in"], true)] {
            if self.keywords(words) {
                self.required_space()?;
                let selector = self.selector()?;
                let operator = Operator::Contains;
                return Ok(Test { selector, operator, operator_at, negated, value });
            }
        }
        if !self.text[start..].starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.space();
            return Err(self.expected("`in` or `not in` after a value"));
        }
        self.at = start;
        let selector = self.selector()?;
        let (operator, negated) = self.operator()?;
        let value =
            if operator == Operator::IsEmpty { Word::default() } else { self.value("a value")? };
        Ok(Test { selector, operator, operator_at, negated, value })
    }

    /// An operator that follows its selector, and whether it is negated.
    fn operator(&mut self) -> Parsed<(Operator, bool)> {
        const WORDED: [(&[&str], Operator); 6] = [
            (&["is", "empty"], Operator::IsEmpty),
            (&["is", "not", "empty"], Operator::IsEmpty),
            (&["contains"], Operator::Contains),
            (&["not", "contains"], Operator::Contains),
            (&["matches"], Operator::Matches),
            (&["not", "matches"], Operator::Matches),
        ];
        if let Some((words, operator)) = WORDED.into_iter().find(|(words, _)| self.keywords(words))
        {
            if operator != Operator::IsEmpty {
                self.required_space()?;
            }
            return Ok((operator, words.contains(&"not")));
        }
        self.space();
        let negated = self.eat("!=");
        if !negated && !self.eat("==") {
            return Err(self.expected(
                "`==`, `!=`, `is [not] empty`, `[not] in`, `[not] contains` or `[not] matches`",
            ));
        }
        self.space();
        Ok((Operator::Equals, negated))
    }

    fn selector(&mut self) -> Parsed<Vec<Word>> {
        let mut path = vec![self.identifier("a selector")?];
        loop {
            if self.eat(".") {
                path.push(self.identifier("a name that starts with a letter")?);
            } else if self.eat("[") {
                self.space();
                path.push(self.string("a quoted key")?);
                self.space();
                if !self.eat("]") {
                    return Err(self.expected("`]`"));
                }
            } else if self.rest().starts_with('-') {
                let cause = r#"a word with a dash needs quotes, as in "a-b" or Meta["a-b"]"#;
                return Err(FilterError::new(FilterErrorKind::Syntax, self.at, cause));
            } else {
                return Ok(path);
            }
        }
    }

    fn identifier(&mut self, wanted: &str) -> Parsed<Word> {
        if !self.rest().starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(self.expected(wanted));
        }
        let at = self.at;
        Ok(Word { text: self.take(in_word).to_owned(), at })
    }

    fn value(&mut self, wanted: &str) -> Parsed<Word> {
        let at = self.at;
        match self.rest().chars().next() {
            Some('a'..='z' | 'A'..='Z') => Ok(Word { text: dotted(&self.selector()?), at }),
            Some('-' | '0'..='9') => self.number(),
            _ => self.string(wanted),
        }
    }

    fn number(&mut self) -> Parsed<Word> {
        let at = self.at;
        let text = self.take(|c| c != ')' && !SPACE.contains(&c));
        if literal::is_number(text) {
            return Ok(Word { text: text.to_owned(), at });
        }
        let cause = format!("{:?} is not a plain number, so it needs quotes", clip(text));
        Err(FilterError::new(FilterErrorKind::Syntax, at, cause))
    }

    fn string(&mut self, wanted: &str) -> Parsed<Word> {
        let at = self.at;
        let Some(quote @ ('"' | '`')) = self.rest().chars().next() else {
            return Err(self.expected(wanted));
        };
        let Some((body, _)) = self.rest()[1..].split_once(quote) else {
            return Err(FilterError::new(FilterErrorKind::Syntax, at, "the string is not closed"));
        };
        self.at += body.len() + 2;
        // Go drops carriage returns from raw strings.
        let text =
            if quote == '`' { body.replace('\r', "") } else { literal::unescape(body, at + 1)? };
        Ok(Word { text, at })
    }

    /// Takes all of `words`, each after whitespace, or nothing.
    fn keywords(&mut self, words: &[&str]) -> bool {
        let start = self.at;
        let found = words.iter().all(|word| self.space() && self.take(in_word) == *word);
        if !found {
            self.at = start;
        }
        found
    }

    fn required_space(&mut self) -> Parsed<()> {
        // At the end, the missing operand makes the better message.
        if self.space() || self.rest().is_empty() { Ok(()) } else { Err(self.expected("a space")) }
    }

    fn space(&mut self) -> bool {
        !self.take(|c| SPACE.contains(&c)).is_empty()
    }

    fn next_word(&self) -> usize {
        self.text.len() - self.rest().trim_start_matches(SPACE).len()
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.at += token.len();
        }
        found
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn unfinished(&self, closer: &str) -> FilterError {
        self.expected(&format!("`and` or `or` between spaces, or {closer}"))
    }

    fn expected(&self, wanted: &str) -> FilterError {
        let cause = match self.rest() {
            "" => format!("expected {wanted}, but the filter ends"),
            rest => format!("expected {wanted}, found {:?}", clip(rest)),
        };
        FilterError::new(FilterErrorKind::Syntax, self.at, cause)
    }
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn dotted(path: &[Word]) -> String {
    path.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(".")
}
