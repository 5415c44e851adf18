//! The two steps of a rotation: a root is published, and later it signs.

use std::time::{Duration, SystemTime};

use super::signer;
use crate::model::{Authority, CaRoots, NextRoot};
use crate::runtime::SourceError;

pub(super) const HOUR: Duration = Duration::from_secs(60 * 60);
const MAX_ROOTS: usize = 5;
/// How long before the active root must stop signing its successor is published.
const LEAD: Duration = HOUR.saturating_mul(24);

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Publishes a root, which signs after this long.
    Add(Duration),
    Activate,
}

impl Step {
    /// A root that is not valid yet will do, or members whose clocks differ could rotate for ever.
    pub(super) fn due(
        stored: Option<&Authority>,
        now: SystemTime,
        leaf_lifetime: Duration,
        can_announce: bool,
    ) -> Option<Self> {
        let (authority, roots) = (stored?, &stored?.roots);
        let active = roots.roots.iter().find(|root| root.id == roots.active_root_id);
        let left = active.and_then(|it| SystemTime::from(it.not_after).duration_since(now).ok());
        let is_spent = left.is_none_or(|left| left < leaf_lifetime);
        match until_next_signs(authority, now) {
            Some(notice) => (is_spent || notice.is_zero()).then_some(Self::Activate),
            None if is_spent => Some(Self::Add(Duration::ZERO)),
            None => (can_announce && left < Some(leaf_lifetime + LEAD)).then_some(Self::Add(HOUR)),
        }
    }

    /// The successor of `old`, with the modify index that makes it replace `old` alone.
    pub(super) fn after(
        self,
        old: Option<&Authority>,
        now: SystemTime,
    ) -> Result<Authority, SourceError> {
        let notice = match (self, old) {
            (Self::Activate, Some(old)) => return Ok(activated(old.clone())),
            (Self::Add(notice), Some(_)) => notice,
            (_, None) => Duration::ZERO,
        };
        let trust_domain = match old {
            Some(old) => old.roots.trust_domain.clone(),
            None => signer::new_trust_domain()?,
        };
        let (root, signing_key) = signer::new_root(&trust_domain, now)?;
        let next = NextRoot { id: root.id.clone(), signing_key, signs_from: (now + notice).into() };
        let never_signed = old.and_then(|old| old.next.as_ref()).map(|it| &it.id);
        let earlier = old.into_iter().flat_map(|old| &old.roots.roots);
        let kept = earlier.filter(|it| it.not_after > now.into() && Some(&it.id) != never_signed);
        let roots = [root].into_iter().chain(kept.cloned()).take(MAX_ROOTS).collect();
        let announced = Authority {
            roots: CaRoots {
                active_root_id: old.map(|it| it.roots.active_root_id.clone()).unwrap_or_default(),
                trust_domain,
                roots,
            },
            signing_key: old.map_or(&next.signing_key, |old| &old.signing_key).clone(),
            next: Some(next),
            create_index: 0,
            modify_index: old.map_or(0, |old| old.modify_index),
        };
        Ok(if notice.is_zero() { activated(announced) } else { announced })
    }
}

pub(super) fn until_next_signs(authority: &Authority, now: SystemTime) -> Option<Duration> {
    let signs_from = SystemTime::from(authority.next.as_ref()?.signs_from);
    Some(signs_from.duration_since(now).unwrap_or_default())
}

fn activated(mut authority: Authority) -> Authority {
    if let Some(next) = authority.next.take() {
        authority.roots.roots.iter_mut().for_each(|root| root.active = root.id == next.id);
        (authority.roots.active_root_id, authority.signing_key) = (next.id, next.signing_key);
    }
    authority
}
