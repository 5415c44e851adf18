//! An application that only its proxy can reach is probed through that proxy, which opens a port
//! for each of its HTTP and gRPC checks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::check::Running;
use super::key::Key;
use super::outcome::split_url;
use super::registration::{host_and_port, proxy_address};
use super::state::State;
use crate::model::{CheckDefinition, same_name};

const EXPOSED_PORTS: RangeInclusive<u16> = 21500..=21755;

impl State {
    pub(super) fn expose_checks(&mut self) {
        for key in std::mem::take(&mut self.reexposed) {
            let through = self.exposing_proxy(&key);
            for check in self.checks_of(&key).iter().map(|it| Key::of_check(it)) {
                let Some(running) = self.checks.get(&check) else { continue };
                let how = running.definition();
                let through =
                    through.clone().filter(|_| !how.http.is_empty() || !how.grpc.is_empty());
                let held = running.exposure.as_ref().map(|(port, _)| *port);
                let exposure =
                    through.and_then(|address| Some((held.or_else(|| self.free_port())?, address)));
                self.update(&check, |it| it.exposure = exposure);
            }
        }
    }

    fn exposing_proxy(&self, key: &Key) -> Option<String> {
        let (name, snapshot) = (self.service(key)?.name.clone(), self.records.read());
        let proxies = snapshot.view().in_scope(&key.scope()).connect_service_nodes(&name).value;
        let exposing = proxies.iter().map(|it| &it.service).find(|service| {
            let proxy = service.proxy.as_ref();
            proxy.is_some_and(|it| {
                it.expose.checks && same_name(&it.destination_service_id, &key.id)
            })
        });
        exposing.map(|proxy| proxy_address(proxy).to_owned())
    }

    fn free_port(&self) -> Option<u16> {
        let taken = self.checks.values().filter_map(|it| Some(it.exposure.as_ref()?.0));
        let taken = BTreeSet::from_iter(taken);
        let free = EXPOSED_PORTS.clone().find(|port| !taken.contains(port));
        if free.is_none() {
            tracing::warn!(
                "no port is left to expose a check on, so it goes straight to its service"
            );
        }
        free
    }
}

/// The definition with the proxy in place of the application, if the probe goes through one.
pub(super) fn rerouted(check: &Running) -> Option<CheckDefinition> {
    let (port, address) = check.exposure.as_ref()?;
    let (proxy, mut how) = (host_and_port(address, *port), check.definition().clone());
    if how.http.is_empty() {
        how.grpc = proxy + how.grpc.find('/').map_or("", |service| &how.grpc[service..]);
    } else {
        let (scheme, login, _, rest) = split_url(&how.http);
        let login = login.map(|it| format!("{it}@")).unwrap_or_default();
        how.http = format!("{scheme}://{login}{proxy}{rest}");
    }
    Some(how)
}
