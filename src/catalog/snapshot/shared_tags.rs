//! Checks that repeat a long list of tags: saved with one copy of it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use watchpost_store::View;

use crate::catalog::services::CHECKS;
use crate::model::{Check, Tags};

pub(super) const TABLE: &str = "checks-by-tags";

/// A shorter list is saved with each check, where every release can read it.
const LONG_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(super) enum Line {
    /// For the checks that follow.
    Tags(Tags),
    Check(Box<Check>),
}

/// The checks that have each long list, in the order of the lists' first checks.
#[derive(Default)]
pub(super) struct Groups<'a> {
    members: Vec<Vec<&'a Check>>,
    /// A list is known by its address after the first time, so that it is hashed once.
    by_address: HashMap<*const String, usize>,
}

impl<'a> Groups<'a> {
    pub(super) fn of(view: View<'a, 'static>) -> Self {
        let (mut groups, mut by_content) = (Self::default(), HashMap::new());
        for check in view.all(&CHECKS).filter(|check| is_long(&check.service_tags)) {
            let (tags, members) = (&check.service_tags, &mut groups.members);
            let group = groups.by_address.entry(tags.as_ptr()).or_insert_with(|| {
                *by_content.entry(tags).or_insert_with(|| {
                    members.push(Vec::new());
                    members.len() - 1
                })
            });
            members[*group].push(check);
        }
        groups
    }

    pub(super) fn holds(&self, check: &Check) -> bool {
        let group = self.by_address.get(&check.service_tags.as_ptr());
        group.is_some_and(|&group| self.members[group].len() > 1)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Line> {
        let bare = |check: &&Check| Check { service_tags: Tags::default(), ..Check::clone(check) };
        self.members.iter().filter(|checks| checks.len() > 1).flat_map(move |checks| {
            let tags = Line::Tags(checks[0].service_tags.clone());
            [tags].into_iter().chain(checks.iter().map(move |it| Line::Check(Box::new(bare(it)))))
        })
    }
}

fn is_long(tags: &[String]) -> bool {
    // Quotes and a comma.
    let bytes = |tag: &String| tag.len() + 3;
    tags.len() > LONG_BYTES / 3 || tags.iter().map(bytes).sum::<usize>() > LONG_BYTES
}
