//! The rules that span config entries, checked on the state that a command would leave.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use watchpost_store::View;

use super::exports::is_exported;
use super::{ENTRIES, GATEWAYS_BY_SERVICE, listed_services, with_referrers};
use crate::catalog::{ApplyError, CatalogView, Edition, HOME, Verdict, Writer};
use crate::chain::{Chain, ChainError, ChainRequest, NodeKey, compile, referenced_services};
use crate::model::config::{
    ConfigEntry, ConfigKind, Entry, IngressGateway, Mesh, MutualTlsMode, ProxyDefaults,
    ServiceIntentions, ServiceResolver, is_http_like,
};
use crate::model::{WILDCARD, clip, folded};

/// The catalog does not know its datacenter, and no rule depends on which it is.
const STAND_IN_DATACENTER: &str = "dc1";
const STAND_IN_TRUST_DOMAIN: &str = "trial.consul";

impl Writer<'_> {
    pub(crate) fn check_edited_entries(&self) -> Verdict {
        if self.edited_entries.is_empty() {
            return Ok(());
        }
        let mut review = Review::new(self.before.view(), self.view(), self.edition);
        self.edited_entries.iter().try_for_each(|(kind, name)| review.add_edit(*kind, name))?;
        review.check()
    }
}

/// What a command's edits may have broken. Keys are folded names, and their order makes every
/// catalog report the same fault.
struct Review<'a> {
    before: View<'a, 'static>,
    after: View<'a, 'static>,
    edition: Edition,
    /// The services whose chains are to be tried, with their spellings.
    services: BTreeMap<String, &'a str>,
    /// The services whose referrers have been added.
    followed: HashSet<String>,
    written_gateways: HashSet<String>,
}

impl<'a> Review<'a> {
    fn new(before: View<'a, 'static>, after: View<'a, 'static>, edition: Edition) -> Self {
        let (services, followed, written_gateways) = Default::default();
        Self { before, after, edition, services, followed, written_gateways }
    }

    fn add_edit(&mut self, kind: ConfigKind, name: &'a str) -> Verdict {
        let key = (HOME, kind.as_str(), name);
        let (old, new) = (self.before.get(&ENTRIES, key), self.after.get(&ENTRIES, key));
        if new.is_some_and(is_permissive) && !old.is_some_and(is_permissive) {
            let mesh = entry_named::<Mesh>(self.after, Mesh::NAME);
            if !mesh.is_some_and(|mesh| mesh.allow_enabling_permissive_mutual_tls) {
                return Err(ApplyError::PermissiveMutualTls);
            }
        }
        let protocol = |entry: Option<&ConfigEntry>| {
            let entry = as_read_under(self.edition, entry?.clone());
            ProxyDefaults::of(&entry)?.protocol().map(str::to_owned)
        };
        if self.edition >= Edition::V2
            && let Some(defaults) = new.and_then(ProxyDefaults::of)
        {
            defaults.check_protocol_in_any_case()?;
        }
        match (kind, new) {
            (ConfigKind::ProxyDefaults, _) if protocol(old) != protocol(new) => {
                self.add_all_routed();
                self.all(ConfigKind::ServiceIntentions).for_each(|it| self.add_dependents(it));
                self.all(ConfigKind::IngressGateway).for_each(|it| self.add_dependents(it));
            }
            _ if kind == ConfigKind::ServiceDefaults || ConfigKind::ROUTING.contains(&kind) => {
                self.add_with_referrers(name);
            }
            (_, Some(entry)) => {
                if kind == ConfigKind::IngressGateway {
                    self.written_gateways.insert(folded(name));
                }
                self.add_dependents(entry);
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Adds the services whose chains this entry makes demands on.
    fn add_dependents(&mut self, entry: &'a ConfigEntry) {
        match entry {
            ConfigEntry::IngressGateway(gateway) => {
                listed_services(gateway).for_each(|service| self.add(service));
            }
            ConfigEntry::ServiceIntentions(it) if has_permissions(it) => self.add(&it.name),
            ConfigEntry::ExportedServices(exports) => {
                if exports.services.iter().any(|service| service.name == WILDCARD) {
                    self.add_all_routed();
                }
                exports.services.iter().for_each(|service| self.add(&service.name));
            }
            _ => {}
        }
    }

    fn add_all_routed(&mut self) {
        for kind in ConfigKind::ROUTING {
            self.all(kind).for_each(|entry| self.add(entry.name()));
        }
    }

    fn add_with_referrers(&mut self, service: &'a str) {
        with_referrers(self.after, service, &mut self.followed)
            .into_iter()
            .for_each(|it| self.add(it));
    }

    fn add(&mut self, service: &'a str) {
        self.services.entry(folded(service)).or_insert(service);
    }

    fn all(&self, kind: ConfigKind) -> impl Iterator<Item = &'a ConfigEntry> + use<'a> {
        self.after.under(&ENTRIES, (HOME, kind.as_str()))
    }

    fn check(&self) -> Verdict {
        let (mut served, mut gateways) = (HashMap::new(), BTreeMap::new());
        for (key, &service) in &self.services {
            let Trial { chain, resolvers } = Trial::run(self.after, service, self.edition)?;
            self.check_intentions(&chain)?;
            if is_exported(self.after, key) {
                resolvers.iter().try_for_each(|it| check_stays_local(service, it))?;
                if is_exported(self.before, key) && !is_http_like(&chain.protocol) {
                    self.check_no_new_identity(&chain)?;
                }
            }
            let referrers = self.after.list(&GATEWAYS_BY_SERVICE, (HOME, service));
            for gateway in referrers.filter_map(IngressGateway::of) {
                gateways.insert(&gateway.name, gateway);
                served.entry(key.clone()).or_insert_with(|| Served::by(&chain));
            }
        }
        gateways.into_values().try_for_each(|gateway| self.check_listeners(gateway, &served))
    }

    fn check_intentions(&self, chain: &Chain) -> Verdict {
        let intentions = entry_named::<ServiceIntentions>(self.after, &chain.service_name);
        if !is_http_like(&chain.protocol) && intentions.is_some_and(|it| has_permissions(&it)) {
            let (service, protocol) = (clip(&chain.service_name), clip(&chain.protocol));
            return Err(ApplyError::PermissionsNeedHttp { service, protocol });
        }
        Ok(())
    }

    /// A peer's proxies reach a TCP service's targets directly, and check whom they have reached.
    fn check_no_new_identity(&self, chain: &Chain) -> Verdict {
        let old = match Trial::run(self.before, &chain.service_name, self.edition) {
            // It was written when another protocol applied, and this command repairs it.
            Err(_) if self.edition >= Edition::V2 => return Ok(()),
            trial => trial?.chain,
        };
        let known: HashSet<_> = local_services(&old).map(folded).collect();
        match local_services(chain).find(|target| !known.contains(&folded(target))) {
            Some(target) => Err(ApplyError::ExportGainsTarget {
                service: clip(&chain.service_name),
                target: clip(target),
            }),
            None => Ok(()),
        }
    }

    fn check_listeners(
        &self,
        gateway: &IngressGateway,
        served: &HashMap<String, Served>,
    ) -> Verdict {
        let is_written = self.written_gateways.contains(&folded(&gateway.name));
        for listener in &gateway.listeners {
            // So that a service can change protocol before the listener follows it.
            let is_tolerant = !is_written && !is_http_like(&listener.protocol);
            for service in listener.services.iter().filter(|it| it.name != WILDCARD) {
                if let Some(Served { protocol, is_routed }) = served.get(&folded(&service.name))
                    && *protocol != listener.protocol
                    && (*is_routed || !is_tolerant)
                {
                    return Err(ApplyError::ListenerProtocol {
                        gateway: clip(&gateway.name),
                        port: listener.port,
                        service: clip(&service.name),
                        protocol: clip(protocol),
                        expected: listener.protocol.clone(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// A chain, and the resolvers of its local services.
struct Trial {
    chain: Chain,
    resolvers: Vec<Arc<ServiceResolver>>,
}

impl Trial {
    fn run(view: View<'_, '_>, service: &str, edition: Edition) -> Result<Self, ChainError> {
        let read = RefCell::new(HashMap::<String, Vec<ConfigEntry>>::new());
        let request = ChainRequest::new(service, STAND_IN_DATACENTER, STAND_IN_TRUST_DOMAIN);
        let chain = compile(&request, |kind, name| {
            let entry =
                CatalogView::new(view).entry(kind, name).map(|it| as_read_under(edition, it));
            read.borrow_mut().entry(folded(name)).or_default().extend(entry.clone());
            entry
        })?;
        // A peer's target reads the local resolver of its name too, but does not follow it.
        let (mut read, mut pending) = (read.into_inner(), vec![folded(service)]);
        let mut resolvers = Vec::new();
        while let Some(service) = pending.pop() {
            for entry in read.remove(&service).unwrap_or_default() {
                pending.extend(referenced_services(&entry).into_iter().map(folded));
                resolvers.extend(ServiceResolver::of(&entry).cloned());
            }
        }
        Ok(Self { chain, resolvers })
    }
}

/// What a listener needs to know of a chain.
struct Served {
    protocol: String,
    is_routed: bool,
}

impl Served {
    fn by(chain: &Chain) -> Self {
        let is_routed = !matches!(chain.start_node, NodeKey::Resolver(_));
        Self { protocol: chain.protocol.clone(), is_routed }
    }
}

fn check_stays_local(service: &str, resolver: &ServiceResolver) -> Verdict {
    let leaves_on_failure = resolver.failover.values().any(|failover| {
        !failover.datacenters.is_empty()
            || failover.targets.iter().any(|target| !target.datacenter.is_empty())
    });
    let by = match &resolver.redirect {
        Some(redirect) if !redirect.datacenter.is_empty() => "cross-datacenter resolver redirect",
        Some(redirect) if !redirect.peer.is_empty() => "cross-peer resolver redirect",
        _ if leaves_on_failure => "cross-datacenter failover",
        _ => return Ok(()),
    };
    Err(ApplyError::ExportLeaves { service: clip(service), resolver: clip(&resolver.name), by })
}

fn local_services(chain: &Chain) -> impl Iterator<Item = &str> {
    chain.targets.keys().filter(|id| id.peer.is_empty()).map(|id| &*id.service)
}

fn entry_named<T: Entry>(view: View<'_, '_>, name: &str) -> Option<Arc<T>> {
    CatalogView::new(view).config(name).value
}

/// The first edition saw the default protocol only under a key in lower case.
fn as_read_under(edition: Edition, mut entry: ConfigEntry) -> ConfigEntry {
    if let (Edition::V1, ConfigEntry::ProxyDefaults(defaults)) = (edition, &mut entry)
        && !defaults.config.contains_key("protocol")
        && defaults.protocol().is_some()
    {
        Arc::make_mut(defaults).config.clear();
    }
    entry
}

fn has_permissions(intentions: &ServiceIntentions) -> bool {
    intentions.sources.iter().any(|source| !source.permissions.is_empty())
}

fn is_permissive(entry: &ConfigEntry) -> bool {
    match entry {
        ConfigEntry::ProxyDefaults(it) => it.mutual_tls_mode == MutualTlsMode::Permissive,
        ConfigEntry::ServiceDefaults(it) => it.mutual_tls_mode == MutualTlsMode::Permissive,
        _ => false,
    }
}
