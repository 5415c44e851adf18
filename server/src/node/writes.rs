//! Writes that callers ask for.

use tokio::task::spawn_blocking;
use watchpost::acl::SecretHash;
use watchpost::{
    Applied, ApplyError, CatalogView, Check, Command, Node, Registration, Scope, Service, TxnOp,
    Verb,
};

use super::error::ServerError;
use super::server::Server;
use crate::cluster::{Caller, Freshness};

impl Server {
    /// Applies a command for the caller who presented `secret`, and returns once this server's
    /// catalog has it. The outer error is for a caller who may not, and the inner one for a command
    /// that cannot be.
    pub async fn apply(
        &self,
        secret: Option<SecretHash>,
        command: Command,
    ) -> Result<Result<Applied, ApplyError>, ServerError> {
        let command = command.with_default_datacenter(self.datacenter());
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.write(Caller::Client(secret), &command).await?);
        }
        // A restore holds the writer's lock for a while, and must not stall the threads that serve reads.
        let catalog = self.catalog.clone();
        let judged = spawn_blocking(move || catalog.apply_as(secret, command)).await?;
        Ok(judged?)
    }

    /// Registers an instance on this server's own node, and if asked removes the checks that it had.
    pub async fn register_service(
        &self,
        secret: Option<SecretHash>,
        service: &Service,
        replaces_checks: bool,
    ) -> Result<Applied, ServerError> {
        loop {
            if let Some(cluster) = &self.cluster
                && replaces_checks
            {
                cluster.catch_up(Freshness::Leased).await?;
            }
            let command =
                registration(self.catalog.read().view(), &self.own.node, service, replaces_checks);
            match self.apply(secret, command).await? {
                // Another write has changed one of the checks since they were listed.
                Err(error) if error.is_stale() => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

fn registration(
    view: CatalogView<'_, '_>,
    node: &Node,
    service: &Service,
    replaces_checks: bool,
) -> Command {
    let scope =
        Scope::local().with_partition(&service.partition).with_namespace(&service.namespace);
    let checks = replaces_checks.then(|| view.in_scope(&scope).node_checks(&node.name).value);
    let own = checks.iter().flatten().filter(|check| check.is_of(service));
    let mut operations =
        Vec::from_iter(own.map(|it| TxnOp::check(Verb::DeleteCas, Check::clone(it))));
    if operations.is_empty() {
        let node = Registration::new(node.clone()).with_skip_node_update(true);
        return node.with_service(service.clone()).into();
    }
    operations.push(TxnOp::service(Verb::Set, &node.name, service.clone()));
    operations.into()
}

#[cfg(test)]
mod tests {
    use watchpost::{Catalog, CheckStatus};

    use super::*;

    #[test]
    fn replacing_checks_spares_one_that_has_moved_to_another_instance_meanwhile() {
        let (catalog, node) = (Catalog::new(), Node::new("a", "127.0.0.1"));
        let give_check_to = |name| {
            let check = Check::new("up", CheckStatus::Passing).for_service(name);
            let instance = Registration::new(node.clone()).with_service(Service::new(name));
            catalog.apply(instance.with_check(check)).unwrap();
        };
        let replacing = || registration(catalog.read().view(), &node, &Service::new("web"), true);
        give_check_to("web");
        let late = replacing();
        give_check_to("db");
        assert!(catalog.apply(late).unwrap_err().is_stale());
        catalog.apply(replacing()).unwrap();
        assert_eq!(catalog.read().view().service_checks("db").value.len(), 1);
    }
}
