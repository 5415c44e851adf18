//! Decides which target each directly dialled address belongs to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::model::same_name;
use crate::proxy::UpstreamState;

/// The newest record wins an address, since an older one may be of an instance that has gone and
/// left it to be reused. Among equals, the first upstream and its first target win.
pub(super) fn assign(upstreams: &mut [Arc<UpstreamState>], own_datacenter: &str) {
    let mut owners = HashMap::<String, (u64, usize, usize)>::new();
    for (at_upstream, upstream) in upstreams.iter().enumerate() {
        let targets = upstream.targets.iter().enumerate();
        for (at_target, target) in targets.filter(|(_, target)| target.id.peer.is_empty()) {
            let settings = upstream.chain.as_ref().and_then(|chain| chain.targets.get(&target.id));
            let for_all = settings.is_some_and(|it| it.transparent_proxy.dialed_directly);
            for row in target.endpoints.as_deref().unwrap_or_default() {
                let proxy = row.service.proxy.as_deref();
                if !for_all && !proxy.is_some_and(|it| it.transparent_proxy.dialed_directly) {
                    continue;
                }
                let datacenter = match &*row.node.datacenter {
                    "" => &target.id.datacenter,
                    named => named,
                };
                let best = row.best_address(!same_name(datacenter, own_datacenter));
                let claim = (best.index, at_upstream, at_target);
                let owner = owners.entry(best.address).or_insert(claim);
                if claim.0 > owner.0 {
                    *owner = claim;
                }
            }
        }
    }
    let mut owned = HashMap::<_, BTreeMap<_, _>>::new();
    for (address, (index, at_upstream, at_target)) in owners {
        owned.entry((at_upstream, at_target)).or_default().insert(address, index);
    }
    for (at_upstream, upstream) in upstreams.iter_mut().enumerate() {
        for at_target in 0..upstream.targets.len() {
            let passthroughs = owned.remove(&(at_upstream, at_target)).unwrap_or_default();
            if upstream.targets[at_target].passthroughs != passthroughs {
                Arc::make_mut(upstream).targets[at_target].passthroughs = passthroughs;
            }
        }
    }
}
