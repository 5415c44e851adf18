//! What each type of field does with a test: which operators it takes, and how to go deeper.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pattern::Budget;
use super::syntax::{Operator, Test, Word, dotted};
use super::{FilterError, FilterErrorKind, literal};
use crate::model::{Meta, Tags, clip};

pub(super) type Predicate<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;
pub(super) type Bound<T> = Result<Predicate<T>, FilterError>;

/// A type that a selector can reach.
pub(super) trait Select: 'static {
    /// Follows the rest of the selector from this type, and compiles the test at its end.
    fn bind(binding: Binding<'_>) -> Bound<Self>;

    /// The same for a list of this type. A deeper test holds if any element passes.
    fn bind_list(binding: Binding<'_>) -> Bound<Vec<Self>>
    where
        Self: Sized,
    {
        if !binding.at_end() {
            let element = Self::bind(binding)?;
            return Ok(Box::new(move |list| list.iter().any(&element)));
        }
        match binding.test.operator {
            Operator::IsEmpty => binding.finish(Vec::is_empty),
            _ => Err(binding.wrong_operator("a list of objects, which takes `is empty`")),
        }
    }
}

/// One test, part of the way along its selector.
pub(super) struct Binding<'a> {
    test: &'a Test,
    followed: usize,
    budget: &'a mut Budget,
}

impl<'a> Binding<'a> {
    pub(super) fn new(test: &'a Test, budget: &'a mut Budget) -> Self {
        Self { test, followed: 0, budget }
    }

    /// Takes the next name of the selector, which must be one of `fields`.
    pub(super) fn field(&mut self, fields: &[&str]) -> Result<usize, FilterError> {
        let Some(name) = self.next_name() else {
            let fields = fields.join(", ");
            return Err(self.wrong_operator(&format!("an object: select one of {fields}")));
        };
        let found = fields.iter().position(|field| *field == name.text);
        found.ok_or_else(|| self.unknown(name, &format!("expected one of {}", fields.join(", "))))
    }

    /// Binds the rest to the part of a `T` that `get` returns.
    pub(super) fn through<T: 'static, F: Select + ?Sized>(self, get: fn(&T) -> &F) -> Bound<T> {
        let part = F::bind(self)?;
        Ok(Box::new(move |whole| part(get(whole))))
    }

    /// The result when the selector leads to a key or an object that is absent.
    fn when_missing(&self) -> bool {
        (self.test.operator == Operator::IsEmpty) != self.test.negated
    }

    fn at_end(&self) -> bool {
        self.followed == self.test.selector.len()
    }

    fn next_name(&mut self) -> Option<&'a Word> {
        let name = self.test.selector.get(self.followed)?;
        self.followed += 1;
        Some(name)
    }

    /// The operator, for a type with nothing inside it to select.
    fn leaf(&mut self, what: &str) -> Result<Operator, FilterError> {
        match self.next_name() {
            Some(name) => Err(self.unknown(name, &format!("{what} has no fields"))),
            None => Ok(self.test.operator),
        }
    }

    /// Negation applies here, at the field, so that `!=` under a list means "any differs".
    fn finish<T: ?Sized>(&self, holds: impl Fn(&T) -> bool + Send + Sync + 'static) -> Bound<T> {
        let negated = self.test.negated;
        Ok(Box::new(move |field| holds(field) != negated))
    }

    fn text(&self) -> String {
        self.test.value.text.clone()
    }

    /// The value of an `==`, for a type that takes no other operator.
    fn scalar<V>(&mut self, what: &str, read: fn(&str) -> Option<V>) -> Result<V, FilterError> {
        if self.leaf(what)? != Operator::Equals {
            return Err(self.wrong_operator(&format!("{what}, which takes `==` and `!=`")));
        }
        let Word { text, at } = &self.test.value;
        read(text).ok_or_else(|| {
            let cause = format!("{:?} is {what}, and {:?} is not", self.path(), clip(text));
            FilterError::new(FilterErrorKind::InvalidValue, *at, cause)
        })
    }

    fn path(&self) -> String {
        clip(&dotted(&self.test.selector[..self.followed]))
    }

    fn unknown(&self, name: &Word, advice: &str) -> FilterError {
        let cause = format!("unknown selector {:?}: {advice}", self.path());
        FilterError::new(FilterErrorKind::UnknownSelector, name.at, cause)
    }

    fn wrong_operator(&self, what: &str) -> FilterError {
        let cause = format!("wrong operator: {:?} is {what}", self.path());
        FilterError::new(FilterErrorKind::WrongOperator, self.test.operator_at, cause)
    }
}

impl Select for str {
    fn bind(mut binding: Binding<'_>) -> Bound<Self> {
        let value = binding.text();
        match binding.leaf("a string")? {
            Operator::Equals => binding.finish(move |text: &str| text == value),
            Operator::Contains => binding.finish(move |text: &str| text.contains(&value)),
            Operator::Matches => {
                let regex = binding.budget.compile(&binding.test.value)?;
                binding.finish(move |text: &str| regex.is_match(text))
            }
            Operator::IsEmpty => Err(binding
                .wrong_operator("a string, which takes `==`, `in`, `contains` and `matches`")),
        }
    }
}

impl Select for String {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        binding.through(Self::as_str)
    }

    fn bind_list(mut binding: Binding<'_>) -> Bound<Vec<Self>> {
        let value = binding.text();
        match binding.leaf("a list of strings")? {
            Operator::Contains => binding.finish(move |list: &Vec<Self>| list.contains(&value)),
            Operator::IsEmpty => binding.finish(Vec::is_empty),
            _ => Err(binding.wrong_operator("a list, which takes `in`, `contains` and `is empty`")),
        }
    }
}

impl Select for u8 {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        integer(binding)
    }
}

impl Select for u16 {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        integer(binding)
    }
}

fn integer<T: Copy + Into<i64>>(mut binding: Binding<'_>) -> Bound<T> {
    // Consul's are 64 bits wide, so a value out of range is unequal, not an error.
    let value = binding.scalar("an integer", literal::integer)?;
    binding.finish(move |number: &T| (*number).into() == value)
}

impl Select for bool {
    fn bind(mut binding: Binding<'_>) -> Bound<Self> {
        let value = binding.scalar("a boolean", literal::boolean)?;
        binding.finish(move |flag: &Self| *flag == value)
    }
}

impl<T: Select> Select for Vec<T> {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        T::bind_list(binding)
    }
}

impl<T: Select> Select for BTreeMap<String, T> {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        map(binding, |map, key| map.get(key), Self::is_empty)
    }
}

impl Select for Meta {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        map(binding, Self::get, Self::is_empty)
    }
}

fn map<M: 'static, T: Select>(
    mut binding: Binding<'_>,
    get: for<'m> fn(&'m M, &str) -> Option<&'m T>,
    is_empty: fn(&M) -> bool,
) -> Bound<M> {
    if let Some(key) = binding.next_name() {
        let (key, missing) = (key.text.clone(), binding.when_missing());
        let entry = T::bind(binding)?;
        return Ok(Box::new(move |map| get(map, &key).map_or(missing, &entry)));
    }
    let key = binding.text();
    match binding.test.operator {
        Operator::Contains => binding.finish(move |map: &M| get(map, &key).is_some()),
        Operator::IsEmpty => binding.finish(is_empty),
        _ => Err(binding.wrong_operator("a map, which takes `in`, `contains` and `is empty`")),
    }
}

impl Select for Tags {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        let list = Vec::<String>::bind(binding)?;
        Ok(Box::new(move |tags| list(tags)))
    }
}

impl<T: Select> Select for Option<Box<T>> {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        let missing = binding.when_missing();
        let part = T::bind(binding)?;
        Ok(Box::new(move |option| option.as_deref().map_or(missing, &part)))
    }
}

impl<T: Select> Select for Arc<T> {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        binding.through(<Self as AsRef<T>>::as_ref)
    }
}
