//! A long JSON array, kept in pages so that its next version encodes only the pages that differ.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use serde::Serialize;
use watchpost::{ServiceHealth, ServiceNode};

use super::ApiError;
use super::budget::Budget;
use super::json::{Json, encode};

const PAGE_BYTES: usize = 64 << 10;
/// A shorter page takes in the next one, or edits would leave ever more of them.
const SHORT_PAGE_BYTES: usize = PAGE_BYTES / 4;

/// A row or an answer that is made of the catalog's own records. Those never change, so while one is
/// held, its address stands for its contents.
pub trait Shared: Clone + Serialize + Send + Sync + 'static {
    /// Tells a row from the others in its list, and most answers from each other.
    fn address(&self) -> usize;
    fn has_same_records(&self, other: &Self) -> bool;
}

impl<T: Serialize + Send + Sync + 'static> Shared for Arc<T> {
    fn address(&self) -> usize {
        Self::as_ptr(self).addr()
    }

    fn has_same_records(&self, other: &Self) -> bool {
        Self::ptr_eq(self, other)
    }
}

impl Shared for ServiceNode {
    fn address(&self) -> usize {
        self.service.address()
    }

    fn has_same_records(&self, other: &Self) -> bool {
        self.service.has_same_records(&other.service) && self.node.has_same_records(&other.node)
    }
}

impl Shared for ServiceHealth {
    fn address(&self) -> usize {
        self.service.address()
    }

    fn has_same_records(&self, other: &Self) -> bool {
        self.service.has_same_records(&other.service)
            && self.node.has_same_records(&other.node)
            && are_same(&self.checks, &other.checks)
    }
}

impl<T: Shared> Shared for Vec<T> {
    fn address(&self) -> usize {
        self.first().map_or(0, T::address) + self.len()
    }

    fn has_same_records(&self, other: &Self) -> bool {
        are_same(self, other)
    }
}

fn are_same<T: Shared>(ours: &[T], theirs: &[T]) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.has_same_records(b))
}

pub struct Pages<T>(Vec<Page<T>>);

struct Page<T> {
    rows: Vec<T>,
    /// Each row has a comma before it.
    text: Bytes,
}

pub struct Terms {
    pub pretty: bool,
    /// The most that one update may encode.
    pub most_bytes: usize,
    pub budget: &'static Budget,
}

impl<T: Shared> Pages<T> {
    /// The array of `rows`. `None` if too much would be encoded, or there is no memory for it.
    pub fn update(&mut self, rows: &[T], terms: &Terms) -> Result<Option<Json>, ApiError> {
        let old = std::mem::take(&mut self.0).into_iter();
        let mut old: HashMap<_, _> = old.map(|page| (page.rows[0].address(), page)).collect();
        let (mut pages, mut rest, mut encoded) = (Vec::with_capacity(old.len() + 1), rows, 0);
        while let Some(first) = rest.first() {
            let unchanged = old.remove(&first.address()).filter(|page| page.begins(rest));
            let page = match unchanged {
                Some(page) => page,
                None => {
                    let (count, text) = encode_page(rest, &old, terms.pretty)?;
                    encoded += text.len();
                    let text = Some(text).filter(|_| encoded <= terms.most_bytes);
                    let Some(text) = text.and_then(|text| terms.budget.hold_part(text)) else {
                        return Ok(None);
                    };
                    Page { rows: rest[..count].to_vec(), text }
                }
            };
            rest = &rest[page.rows.len()..];
            pages.push(page);
        }
        self.0 = pages;
        Ok(Some(self.body(terms.pretty)))
    }

    fn body(&self, pretty: bool) -> Json {
        let Some((first, others)) = self.0.split_first() else { return Json::Kept("[]".into()) };
        let start = ["[".into(), first.text.slice(1..)].into_iter();
        let end = if pretty { "\n]" } else { "]" };
        Json::Parts(
            start.chain(others.iter().map(|it| it.text.clone())).chain([end.into()]).collect(),
        )
    }
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Shared> Page<T> {
    fn begins(&self, rows: &[T]) -> bool {
        rows.get(..self.rows.len()).is_some_and(|start| are_same(start, &self.rows))
    }
}

/// Encodes rows until the page is full, or one of the `old` pages may follow. Also gives how many.
fn encode_page<T: Shared>(
    rows: &[T],
    old: &HashMap<usize, Page<T>>,
    pretty: bool,
) -> Result<(usize, Vec<u8>), ApiError> {
    let mut text = Vec::with_capacity(PAGE_BYTES + SHORT_PAGE_BYTES);
    let begins_a_page = |row: &T| old.contains_key(&row.address());
    for (count, row) in rows.iter().enumerate() {
        let start = text.len();
        // A cut just before an old page would leave a short one, which would take that page in and
        // overflow in its turn, and so on to the end.
        let is_full = start >= 2 * PAGE_BYTES
            || start >= PAGE_BYTES && !rows[count..].iter().take(count / 2).any(begins_a_page);
        if is_full || start >= SHORT_PAGE_BYTES && begins_a_page(row) {
            return Ok((count, text));
        }
        // As an array of one, so that it is indented as it will be in the whole.
        encode(&[row], pretty, &mut text).map_err(ApiError::internal)?;
        text[start] = b',';
        text.truncate(text.len() - if pretty { "\n]" } else { "]" }.len());
    }
    Ok((rows.len(), text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(body: Json) -> Vec<Bytes> {
        match body {
            Json::Parts(parts) => parts.to_vec(),
            Json::Kept(text) => vec![text],
            Json::Streamed(..) => panic!("pages are kept"),
        }
    }

    #[test]
    fn each_version_is_the_plain_encoding_and_an_edit_encodes_little() {
        static BUDGET: Budget = Budget::new(64 << 20);
        let mut random = fastrand::Rng::with_seed(1);
        for pretty in [false, true] {
            let terms = |most_bytes| Terms { pretty, most_bytes, budget: &BUDGET };
            let row = |number: usize| Arc::new((number, "x".repeat(2000)));
            let (mut rows, mut pages) = (Vec::from_iter((0..200).map(row)), Pages::default());
            assert!(pages.update(&rows, &terms(2 * PAGE_BYTES)).unwrap().is_none());
            pages.update(&rows, &terms(usize::MAX)).unwrap().unwrap();

            for step in 0.. {
                let at = random.usize(..rows.len());
                match if step < 60 { random.u8(..3) } else { 2 } {
                    0 => rows.insert(at, row(step)),
                    1 => rows[at] = row(step),
                    _ => drop(rows.remove(at)),
                }
                let parts = parts(pages.update(&rows, &terms(3 * PAGE_BYTES)).unwrap().unwrap());
                let mut plain = Vec::new();
                encode(&rows, pretty, &mut plain).unwrap();
                assert!(parts.concat() == plain, "step {step}");
                assert!(pages.0.len() <= 1 + plain.len() / SHORT_PAGE_BYTES);
                if rows.is_empty() {
                    break;
                }
            }
        }
        assert_eq!(BUDGET.held(), 0);
    }

    #[test]
    fn pages_count_against_the_budget() {
        static BUDGET: Budget = Budget::new(200_000);
        let terms = Terms { pretty: false, most_bytes: usize::MAX, budget: &BUDGET };
        let rows = Vec::from_iter((0..200).map(|_| Arc::new("x".repeat(997))));
        let mut pages = Pages::default();
        pages.update(&rows[..50], &terms).unwrap().unwrap();
        assert_eq!(BUDGET.held(), 50_000);
        assert!(pages.update(&rows, &terms).unwrap().is_none());
        assert_eq!(BUDGET.held(), 0);
    }
}
