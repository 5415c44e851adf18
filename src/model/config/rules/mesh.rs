//! The rules of `mesh` and `exported-services`.

use super::{Rules, Verdict, each, ensure, exact_name, expect, inside, not_empty, required};
use crate::model::config::EntryFault::Needs;
use crate::model::config::{ExportedServices, Mesh, TlsParameters, TlsVersion};
use crate::model::same_name;

impl Rules for Mesh {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn check(&self) -> Verdict {
        let direction = |tls: &TlsParameters| {
            tls_versions(tls.tls_min_version, tls.tls_max_version, &tls.cipher_suites)
        };
        inside("TLS", &self.tls, |tls| {
            inside("Incoming", &tls.incoming, direction)?;
            inside("Outgoing", &tls.outgoing, direction)
        })
    }
}

pub(super) fn tls_versions(min: TlsVersion, max: TlsVersion, cipher_suites: &[String]) -> Verdict {
    let is_open = matches!(max, TlsVersion::Unset | TlsVersion::Auto);
    expect(is_open || min <= max, "TLSMaxVersion", "no lower than TLSMinVersion", max.as_str())?;
    let suites_apply = cipher_suites.is_empty() || min <= TlsVersion::V1_2;
    ensure(suites_apply, "CipherSuites", Needs("a TLSMinVersion of TLSv1_2 or older"))
}

impl Rules for ExportedServices {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self) -> Verdict {
        expect(same_name(&self.name, Self::NAME), "Name", "\"default\"", &self.name)?;
        each("Services", &self.services, |service| {
            required("Name", &service.name)?;
            not_empty("Consumers", &service.consumers)?;
            each("Consumers", &service.consumers, |consumer| exact_name("Peer", &consumer.peer))
        })
    }
}
