//! An agent's state as entries of its storage, and back. `docs/agents.md` describes the format.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::check::Kind;
use super::error::AgentError;
use super::key::{Item, Key};
use super::link::Credential;
use super::state::{Registered, State};
use crate::model::{AgentCheck, CheckStatus, Service, Timestamp, TxnOp, Verb};

const VERSION: u32 = 1;
const HEADER_KEY: &str = "header";
/// After a longer absence, what a probe last found says nothing of the present.
const SHORT_ABSENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Entry {
    Header {
        version: u32,
        saved_at: Timestamp,
        #[serde(default)]
        lineage: u64,
    },
    Service {
        service: Box<Service>,
        credential: Credential,
        is_sidecar: bool,
    },
    Check {
        check: Box<AgentCheck>,
        credential: Credential,
        status: CheckStatus,
        output: String,
        exposure: Option<(u16, String)>,
        expires: Option<Timestamp>,
    },
}

/// One moment, by both of the clock's measures.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) uptime: Duration,
    pub(super) wall: SystemTime,
}

impl State {
    /// The entries for these items as they are now, and the header.
    pub(super) fn entries<'a>(
        &self,
        items: impl IntoIterator<Item = &'a Item>,
        now: Now,
    ) -> Vec<(String, Option<String>)> {
        let header =
            Entry::Header { version: VERSION, saved_at: now.wall.into(), lineage: self.lineage };
        let items = items.into_iter().map(|it| (json(it), self.entry(it, now).as_ref().map(json)));
        items.chain([(HEADER_KEY.to_owned(), Some(json(&header)))]).collect()
    }

    fn entry(&self, item: &Item, now: Now) -> Option<Entry> {
        Some(match item {
            Item::Service(key) => {
                let Registered { credential, is_sidecar } = self.services.get(key)?.clone();
                let service = Box::new(Service::clone(&*self.service(key)?));
                Entry::Service { service, credential, is_sidecar }
            }
            Item::Check(key) => {
                let it = self.checks.get(key)?;
                let expires = it
                    .expires_at
                    .and_then(|at| now.wall.checked_add(at.saturating_sub(now.uptime)));
                Entry::Check {
                    check: Box::new(AgentCheck::clone(&it.given)),
                    credential: it.credential.clone(),
                    status: it.status,
                    output: it.published.clone(),
                    exposure: it.exposure.clone(),
                    expires: expires.map(Timestamp::from),
                }
            }
        })
    }

    pub(super) fn load(&mut self, values: &[String], now: Now) -> Result<(), AgentError> {
        // The parser's own error may quote a secret.
        let entries = Vec::from_iter(values.iter().map(|it| serde_json::from_str(it).ok()));
        let mut was_brief = false;
        for entry in entries.iter().flatten() {
            if let Entry::Header { version, saved_at, lineage } = entry {
                self.lineage = *lineage;
                if *version > VERSION {
                    let cause =
                        format!("it is of version {version}, and this release reads {VERSION}");
                    return Err(AgentError::Storage(cause));
                }
                was_brief =
                    now.wall.duration_since((*saved_at).into()).is_ok_and(|it| it <= SHORT_ABSENCE);
            }
        }
        let entries: Option<Vec<Entry>> = entries.into_iter().collect();
        let mut entries =
            entries.ok_or_else(|| AgentError::Storage("an entry is damaged".to_owned()))?;
        entries.sort_by_key(|entry| matches!(entry, Entry::Check { .. }));
        for entry in entries {
            self.load_entry(entry, was_brief, now)
                .map_err(|it| AgentError::Storage(it.to_string()))?;
        }
        // The first reading of the catalog shows what it lacks.
        self.unsynced.clear();
        self.unsaved.retain(|item| matches!(item, Item::Check(_)) && !was_brief);
        Ok(())
    }

    fn load_entry(&mut self, entry: Entry, was_brief: bool, now: Now) -> Result<(), AgentError> {
        match entry {
            Entry::Header { .. } => {}
            Entry::Service { service, credential, is_sidecar } => {
                self.services
                    .insert(Key::of_service(&service), Registered { credential, is_sidecar });
                self.try_write(vec![TxnOp::service(Verb::Set, &self.node.name, *service)])?;
            }
            Entry::Check { check, credential, status, output, exposure, expires } => {
                let mut check = self.running(*check, &credential, now.uptime);
                (check.status, check.exposure) = (status, exposure);
                (check.output, check.published) = (output.clone(), output);
                if check.kind == Kind::Ttl {
                    let left =
                        expires.and_then(|at| SystemTime::from(at).duration_since(now.wall).ok());
                    // A clock that was set back must not lengthen it.
                    let left = left.unwrap_or_default().min(check.definition().ttl);
                    check.expires_at = Some(now.uptime.saturating_add(left));
                    check.pass_time(now.uptime);
                } else if !was_brief {
                    check.status = CheckStatus::Critical;
                    (check.output, check.published) = Default::default();
                }
                self.try_write(vec![TxnOp::check(Verb::Set, check.record(&self.node.name))])?;
                self.insert(check);
            }
        }
        Ok(())
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have a JSON form")
}
