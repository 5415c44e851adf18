//! Proves that the tokens see everything. A record that a token hides would look deleted.
//!
//! Consul 1.7.3 trims an answer without saying so, and later ones do not tell a caller
//! without a token. So the proof comes from the token's rules, and not from the answers.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

use super::endpoint::{Endpoint, escape};

/// No rule names it, so only a rule for every name, or the default policy, can cover it.
pub(super) const NOBODY: &str = "~watchpost-import~";

const WANTED: &str = "give --from-token a token whose only policy is: acl = \"read\" node_prefix \"\" \
    { policy = \"read\" } service_prefix \"\" { policy = \"read\" intentions = \"read\" }";

/// The versions of the token, its roles and its policies. If those are the same after a read as
/// before it, the proof held throughout.
#[derive(PartialEq)]
pub(super) struct Proof(Vec<Option<u64>>);

pub(super) async fn of_consul(consul: &Endpoint) -> Result<Proof> {
    let reply = consul.get("acl/token/self").await?;
    if reply.status == StatusCode::UNAUTHORIZED && reply.cause.contains("ACL support disabled") {
        // A client agent says so of itself, while its servers may trim what it passes on.
        let agent: Value = consul.read("agent/self").await?;
        ensure!(
            agent["Config"]["Server"] == true,
            "--from is a client agent without ACLs, which cannot tell whether its servers hide \
             records: give the address of a Consul server"
        );
        return Ok(Proof(Vec::new()));
    }
    ensure!(
        !matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::NOT_IMPLEMENTED),
        "--from {} is not a Consul",
        consul.origin
    );
    let has_acls = reply.status == StatusCode::FORBIDDEN || reply.status.is_success();
    let proof = async { of_token(consul, &reply.json()?).await }.await;
    match proof {
        Err(cause) if has_acls => {
            bail!("Consul could hide records from this token: {cause:#}; {WANTED}")
        }
        other => other,
    }
}

/// A rule for all names grants the reading, and only a `deny` can take some of that away.
async fn of_token(consul: &Endpoint, token: &Value) -> Result<Proof> {
    let mut versions = vec![token["ModifyIndex"].as_u64()];
    ensure!(!may_deny(token), "it has a rule that may deny");
    let mut policies = BTreeSet::from_iter(ids(&token["Policies"]));
    for id in ids(&token["Roles"]) {
        let role: Value = consul.read(&format!("acl/role/{}", escape(&id))).await?;
        versions.push(role["ModifyIndex"].as_u64());
        policies.extend(ids(&role["Policies"]));
    }
    for id in policies {
        let policy: Value = consul.read(&format!("acl/policy/{}", escape(&id))).await?;
        ensure!(!may_deny(&policy), "its policy {} has a rule that may deny", policy["Name"]);
        versions.push(policy["ModifyIndex"].as_u64());
    }
    let resources = ["node", "service", "intention"];
    let asked = resources.map(|it| json!({"Resource": it, "Segment": NOBODY, "Access": "read"}));
    let reply = consul.send(Method::POST, "internal/acl/authorize", serde_json::to_vec(&asked)?);
    let verdicts: Value = reply.await?.json()?;
    for (position, resource) in resources.into_iter().enumerate() {
        ensure!(verdicts[position]["Allow"] == true, "it may not read every {resource}");
    }
    Ok(Proof(versions))
}

fn ids(links: &Value) -> impl Iterator<Item = String> {
    links.as_array().into_iter().flatten().filter_map(|it| Some(it["ID"].as_str()?.to_owned()))
}

/// Without parsing HCL, it errs towards yes. An escape could spell the word.
fn may_deny(holder: &Value) -> bool {
    let rules = holder["Rules"].as_str().unwrap_or_default().to_lowercase();
    rules.contains("deny") || rules.contains('\\')
}

/// Before any write, so that a weak token does not leave half an import.
pub(super) async fn of_watchpost(watchpost: &Endpoint) -> Result<()> {
    let reply = watchpost.get("host/rules").await?;
    ensure!(
        reply.status != StatusCode::NOT_FOUND,
        "--http {} is not a Watchpost of this release",
        watchpost.origin
    );
    let rules: Value = reply.json().context("--token")?;
    let writes_all = |exact: &str, prefix: &str| {
        let named = [exact, prefix].into_iter().filter_map(|it| rules[it].as_object());
        rules[prefix][""] == "write" && named.flatten().all(|(_, access)| access == "write")
    };
    let is_enough = writes_all("Node", "NodePrefix")
        && writes_all("Service", "ServicePrefix")
        && (rules["Mesh"] == "write" || rules["Operator"] == "write");
    ensure!(
        rules.is_null() || is_enough,
        "--token must have write access to every node, every service and Mesh in Watchpost"
    );
    Ok(())
}
