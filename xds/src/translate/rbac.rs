//! Intentions as one RBAC policy, which allows the calls that it matches.
//!
//! The first intention that covers a caller decides, and within it the first permission that
//! matches. Envoy's rules have no order, so each term leaves out what comes before it.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::config::rbac::v3::principal::{Authenticated, Identifier, Set};
use envoy_types::pb::envoy::config::rbac::v3::{
    Permission, Policy, Principal, Rbac, permission, rbac,
};
use envoy_types::pb::envoy::r#type::matcher::v3::{PathMatcher, StringMatcher, path_matcher};
use regex_syntax::escape;
use watchpost::certificates::service_spiffe_id;
use watchpost::config::{HttpPermission, Intention, IntentionAction};
use watchpost::unstable::{EnvoyPiece, envoy_objection, folded};

use super::part::{Context, Part};
use super::{matchers, paths};

pub(super) const FORWARDED_CERTIFICATE: &str = "x-forwarded-client-cert";
const WILDCARD: &str = "*";

/// `None` if every call is allowed.
pub(super) fn rules(context: Context<'_>, is_http: bool, out: &mut Part) -> Option<Rbac> {
    let Context { snapshot, .. } = context;
    let default_allow = snapshot.intention_default_allow;
    let (mut allowed, mut covered) = (Vec::new(), Vec::new());
    let mut restricts_a_peer = false;
    for (peer, intentions) in deciding(&snapshot.intentions) {
        restricts_a_peer |= !peer.is_empty() && intentions.iter().any(|it| !allows_all(it));
        let Some(origin) = Origin::new(context, &peer, is_http) else { continue };
        let (mut earlier, mut terms) = (Vec::new(), Vec::new());
        for intention in intentions {
            let source = origin.caller(&intention.source_name);
            let mut term = vec![source.clone()];
            if intention.source_name == WILDCARD && !earlier.is_empty() {
                term.push(not(any_of(earlier.clone())));
            }
            if let Some(conditions) = verdict(intention, is_http, default_allow, out) {
                terms.push(all_of(term.into_iter().chain(conditions).collect()));
            }
            // A peer signs what it likes, so `*` must cover more than the names of services.
            if intention.source_name == WILDCARD && !peer.is_empty() && !allows_all(intention) {
                covered.push(of_domains(&origin.domains));
            }
            earlier.push(source);
        }
        if !terms.is_empty() {
            allowed.push(all_of([any_of(terms)].into_iter().chain(origin.is_no_other()).collect()));
        }
        covered.extend(earlier);
    }
    if default_allow {
        covered.extend(restricts_a_peer.then(|| nameless_through_gateway(context, is_http)));
        if covered.is_empty() {
            return None;
        }
        allowed.push(not(any_of(covered)));
    }
    let permissions = vec![Permission { rule: Some(permission::Rule::Any(true)) }];
    let policy = (!allowed.is_empty()).then(|| Policy {
        permissions,
        principals: allowed,
        ..Default::default()
    });
    let policies = policy.into_iter().map(|it| ("intentions".to_owned(), it)).collect();
    Some(Rbac { action: rbac::Action::Allow.into(), policies, ..Default::default() })
}

fn allows_all(intention: &Intention) -> bool {
    intention.permissions.is_empty() && intention.action == IntentionAction::Allow
}

/// A peer's call of which this proxy cannot tell who made it. It may be one that is denied.
fn nameless_through_gateway(context: Context<'_>, is_http: bool) -> Principal {
    let origins = context.trust.peers.keys().filter_map(|it| Origin::new(context, it, is_http));
    let named = origins.map(|origin| origin.caller(WILDCARD));
    all_of(vec![own_gateway(context), not(any_of(named.collect()))])
}

fn own_gateway(context: Context<'_>) -> Principal {
    certified(&format!("spiffe://{}/gateway/mesh/dc/[^/]+", escape(&context.trust.own.name)))
}

/// By peer, the intentions that no earlier one hides.
fn deciding(by_precedence: &[Intention]) -> BTreeMap<String, Vec<&Intention>> {
    let (mut by_peer, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for intention in by_precedence {
        let peer = folded(&intention.source_peer);
        let is_ours = matches!(&*folded(&intention.source_namespace), "" | "default" | WILDCARD);
        if is_ours
            && !seen.contains(&(peer.clone(), WILDCARD.to_owned()))
            && seen.insert((peer.clone(), folded(&intention.source_name)))
        {
            by_peer.entry(peer).or_default().push(intention);
        }
    }
    by_peer
}

/// What must hold of a call for the intention to allow it; `None` if it allows none.
fn verdict(
    intention: &Intention,
    is_http: bool,
    default_allow: bool,
    out: &mut Part,
) -> Option<Vec<Principal>> {
    if intention.permissions.is_empty() {
        return (intention.action == IntentionAction::Allow).then(Vec::new);
    }
    let mut permissions = intention.permissions.iter();
    if let Some(cause) = permissions.find_map(|it| envoy_objection(EnvoyPiece::Permission(it))) {
        out.invalid(format!("the intention from {:?} denies: {cause}", intention.source_name));
        return None;
    }
    let rules = intention.permissions.iter().map(|it| {
        let allows = it.action == IntentionAction::Allow;
        (allows, it.http.as_ref().map_or_else(anything, |http| request(http, !allows)))
    });
    let rules = Vec::from_iter(rules.chain([(default_allow, anything())]));
    let is_plain = paths::are_tested_by(intention).then(|| not(on_path(paths::misleading())));
    Some([first_match_allows(&rules).filter(|_| is_http)?].into_iter().chain(is_plain).collect())
}

/// By halves: one term for each rule would grow with the square of their number, and nesting
/// them would pass protobuf's limit on depth.
fn first_match_allows(rules: &[(bool, Principal)]) -> Option<Principal> {
    if let [(allows, matches)] = rules {
        return allows.then(|| matches.clone());
    }
    let (earlier, later) = rules.split_at(rules.len() / 2);
    let by_later = first_match_allows(later).map(|allows| {
        let denials = Vec::from_iter(earlier.iter().filter(|it| !it.0).map(|it| it.1.clone()));
        if denials.is_empty() { allows } else { all_of(vec![not(any_of(denials)), allows]) }
    });
    let either = Vec::from_iter(first_match_allows(earlier).into_iter().chain(by_later));
    (!either.is_empty()).then(|| any_of(either))
}

fn request(http: &HttpPermission, denies: bool) -> Principal {
    let headers = matchers::headers(&http.header, &http.methods).into_iter().map(|mut test| {
        // To Envoy an absent header fails even an inverted test of its value, and so would pass a deny.
        let is_negated = denies && std::mem::take(&mut test.invert_match);
        let test = principal(Identifier::Header(test));
        if is_negated { not(test) } else { test }
    });
    all_of(paths::test(http, denies).map(on_path).into_iter().chain(headers).collect())
}

fn on_path(test: StringMatcher) -> Principal {
    principal(Identifier::UrlPath(PathMatcher { rule: Some(path_matcher::Rule::Path(test)) }))
}

/// Our datacenters, or one peer. Trust domains are alternatives of a regex.
struct Origin {
    domains: String,
    others: String,
    /// For a peer's HTTP calls, the mesh gateway that ends their TLS.
    gateway: Option<Principal>,
}

impl Origin {
    /// `None` for a peer that cannot call.
    fn new(context: Context<'_>, peer: &str, is_http: bool) -> Option<Self> {
        let trust = context.trust;
        let ours = BTreeSet::from_iter(trust.federated().map(|it| &*it.name));
        let peers = BTreeSet::from_iter(trust.peers.values().map(|it| &*it.name));
        if peer.is_empty() {
            return Some(Self { domains: either(ours), others: either(peers), gateway: None });
        }
        let domain = &*trust.peers.get(peer)?.name;
        let gateway = is_http.then(|| {
            all_of(vec![own_gateway(context), not(of_domains(&either(peers.iter().copied())))])
        });
        let others = either(ours.union(&peers).copied().filter(|it| *it != domain));
        Some(Self { domains: escape(domain), others, gateway })
    }

    fn caller(&self, service: &str) -> Principal {
        let id = service_spiffe_id("", "", service);
        let name = match id.rsplit_once('/') {
            Some((_, segment)) if service != WILDCARD => escape(segment),
            _ => "[^/]+".to_owned(),
        };
        let id = format!("spiffe://({})/ns/default/dc/[^/]+/svc/{name}", self.domains);
        let forwarded = self.gateway.iter().map(|gateway| {
            // The gateway has set the first element, and this proxy has added the second.
            let header = format!(r#"(?i)By=[^,;]*;Hash=[0-9a-f]*;URI="?{id}"?,By=spiffe://.*"#);
            let header = matchers::header(FORWARDED_CERTIFICATE, Some(matchers::by_regex(&header)));
            all_of(vec![gateway.clone(), principal(Identifier::Header(header))])
        });
        any_of([certified(&id)].into_iter().chain(forwarded).collect())
    }

    /// Envoy verifies a certificate by its first URI, but matches any. So a peer could sign one
    /// that also names a service of another trust domain.
    fn is_no_other(&self) -> Option<Principal> {
        let is_pure = (!self.others.is_empty()).then(|| not(of_domains(&self.others)))?;
        Some(any_of([is_pure].into_iter().chain(self.gateway.clone()).collect()))
    }
}

fn either<'a>(domains: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(domains.into_iter().map(escape)).join("|")
}

fn of_domains(domains: &str) -> Principal {
    certified(&format!("(?s)spiffe://({domains})(/.*)?"))
}

fn certified(id: &str) -> Principal {
    let principal_name = Some(matchers::by_regex(&format!("(?i){id}")));
    principal(Identifier::Authenticated(Authenticated { principal_name }))
}

fn all_of(mut ids: Vec<Principal>) -> Principal {
    match ids.len() {
        0 | 1 => ids.pop().unwrap_or_else(anything),
        _ => principal(Identifier::AndIds(Set { ids })),
    }
}

fn any_of(mut ids: Vec<Principal>) -> Principal {
    match ids.len() {
        0 | 1 => ids.pop().unwrap_or_else(|| not(anything())),
        _ => principal(Identifier::OrIds(Set { ids })),
    }
}

fn not(id: Principal) -> Principal {
    principal(Identifier::NotId(Box::new(id)))
}

fn anything() -> Principal {
    principal(Identifier::Any(true))
}

fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}
