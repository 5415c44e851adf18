//! Goes through the nodes that have changed, many at a time.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::Method;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use watchpost::agent::AgentNode;
use watchpost::unstable::folded;
use watchpost::{Catalog, Node};

use super::plan::{Plan, is_node_ours, plan, release_id};
use super::record::NODE_KEY;
use super::wanted::{Row, Wanted};
use super::write::Writing;
use crate::import::endpoint::{Endpoint, escape};
use crate::import::report::{Fate, Report};
use crate::import::state::{Copied, Import};

/// The ledger is saved once for so many nodes. More would leave longer between reading and writing.
const BATCH: usize = 256;
const AT_ONCE: usize = 16;
/// A refusal may only mean that somebody else wrote first.
const TRIES: usize = 3;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

struct Job {
    name: String,
    wanted: Wanted,
}

/// What Watchpost has.
struct Found {
    held: AgentNode,
    /// Another node that has this one's ID. Writing the ID would remove that node.
    rival: Option<Arc<Node>>,
}

impl Import {
    pub(in crate::import) async fn copy_nodes(
        &mut self,
        rows: Vec<Row<'_>>,
        datacenter: &str,
    ) -> Result<Report> {
        let hashes = Copied::from_iter(rows.iter().map(|row| (folded(&row.name), hash(row))));
        let claimed = self.ledger.contents.nodes.keys();
        let gone = BTreeSet::from_iter(claimed.filter(|it| !hashes.contains_key(*it)).cloned());
        let mut report = Report::default();
        // These first, so that a node that was renamed is never there twice.
        for names in Vec::from_iter(&gone).chunks(BATCH) {
            let jobs =
                names.iter().map(|it| Job { name: (*it).clone(), wanted: Wanted::default() });
            self.copy_batch(jobs.collect(), &mut report).await?;
        }

        let has_changed = |row: &&Row<'_>| {
            let key = folded(&row.name);
            self.copied.get(&key) != hashes.get(&key)
        };
        let changed = Vec::from_iter(rows.iter().filter(has_changed));
        let (scratch, mut reported, mut done) = (Catalog::new(), Instant::now(), 0);
        for rows in changed.chunks(BATCH) {
            let jobs = rows.iter().map(|row| Job {
                name: row.name.clone(),
                wanted: Wanted::of(row, datacenter, &scratch, &mut report),
            });
            let jobs = jobs.collect();
            self.copy_batch(jobs, &mut report).await?;
            done += rows.len();
            if reported.elapsed() >= PROGRESS_EVERY {
                tracing::info!("{done} of {} nodes are done", changed.len());
                reported = Instant::now();
            }
        }
        self.copied = hashes;
        Ok(report)
    }

    async fn copy_batch(&mut self, mut jobs: Vec<Job>, report: &mut Report) -> Result<()> {
        // Consul's own servers.
        jobs.retain(|it| {
            !it.wanted.subjects.is_empty()
                || self.ledger.contents.nodes.contains_key(&folded(&it.name))
        });
        for tries_left in (0..TRIES).rev() {
            let mut found = self.look_at(&jobs).await?;
            if self.free_ids(&mut found).await? {
                found = self.look_at(&jobs).await?;
            }
            let plans = Vec::from_iter(
                jobs.iter().zip(&found).map(|(job, found)| self.plan_for(job, found)),
            );
            let refusals = if self.mode.is_dry {
                jobs.iter().zip(&plans).for_each(|(job, plan)| rehearse(&job.name, plan, report));
                Vec::from_iter(jobs.iter().map(|_| Report::default()))
            } else {
                self.write(&jobs, &found, &plans, report).await?
            };
            let mut again = Vec::new();
            for ((job, plan), refused) in jobs.into_iter().zip(plans).zip(refusals) {
                if refused.problems() > 0 && tries_left > 0 {
                    again.push(job);
                } else {
                    report.add(plan.report);
                    report.add(refused);
                }
            }
            jobs = again;
        }
        Ok(())
    }

    async fn look_at(&self, jobs: &[Job]) -> Result<Vec<Found>> {
        let looks = stream::iter(jobs).map(|job| look(&self.watchpost, job));
        looks.buffered(AT_ONCE).try_collect().await
    }

    /// Takes from the import's own nodes the IDs that Consul now has on others. Gives whether it wrote.
    async fn free_ids(&mut self, found: &mut [Found]) -> Result<bool> {
        let mut has_written = false;
        for found in found {
            let Some(rival) = &found.rival else { continue };
            let Some(claims) = self.ledger.contents.nodes.get_mut(&folded(&rival.name)) else {
                continue;
            };
            let held = held_on(&self.watchpost, &rival.name).await?;
            let Some(own) = held.node.as_ref().filter(|_| is_node_ours(&held, claims)) else {
                continue;
            };
            if !self.mode.is_dry {
                // A claim by its contents would not outlast this.
                claims.claim(NODE_KEY.to_owned(), own.create_index);
                self.ledger.save()?;
                let body = serde_json::to_vec(&[release_id(rival)])?;
                // If it is refused, the next look finds the rival again.
                self.watchpost.send(Method::PUT, "txn", body).await?;
                has_written = true;
            }
            found.rival = None;
        }
        Ok(has_written)
    }

    fn plan_for(&mut self, job: &Job, found: &Found) -> Plan {
        if let Some(rival) = found.rival.as_ref().map(|it| &it.name) {
            let mut plan = Plan::default();
            let what = format!("node {:?}, with all on it", job.name);
            plan.report.leave_out(what, format_args!("Watchpost's node {rival:?} has its ID"));
            return plan;
        }
        let claims = self.ledger.contents.nodes.entry(folded(&job.name)).or_default();
        let plan = plan(&job.name, &job.wanted, &found.held, claims, self.mode.adopts);
        let created = plan.units.iter().flatten().filter(|it| it.fate == Fate::Created);
        created.for_each(|it| claims.intend(&it.record.key(), &it.record.contents()));
        plan
    }

    /// Gives what was refused of each plan.
    async fn write(
        &mut self,
        jobs: &[Job],
        found: &[Found],
        plans: &[Plan],
        report: &mut Report,
    ) -> Result<Vec<Report>> {
        if plans.iter().flat_map(|it| it.units.iter().flatten()).any(|it| it.fate == Fate::Created)
        {
            self.ledger.save()?;
        }
        let claims = &mut self.ledger.contents.nodes;
        let mut writings = Vec::from_iter(jobs.iter().zip(found).map(|(job, found)| Writing {
            watchpost: &self.watchpost,
            name: &job.name,
            node: found.held.node.as_deref().cloned(),
            claims: claims.get(&folded(&job.name)).cloned().unwrap_or_default(),
            done: Report::default(),
            refused: Report::default(),
        }));
        let writes =
            stream::iter(writings.iter_mut().zip(plans)).map(|(it, plan)| it.write(&plan.units));
        let outcome = writes.buffer_unordered(AT_ONCE).try_collect::<()>().await;
        let refusals = writings.into_iter().map(|writing| {
            claims.insert(folded(writing.name), writing.claims);
            report.add(writing.done);
            writing.refused
        });
        let refusals = refusals.collect();
        outcome.map(|()| refusals)
    }
}

async fn held_on(watchpost: &Endpoint, node: &str) -> Result<AgentNode> {
    watchpost.read(&format!("host?name={}", escape(node))).await
}

async fn look(watchpost: &Endpoint, job: &Job) -> Result<Found> {
    let held = held_on(watchpost, &job.name).await?;
    let held_id = held.node.as_ref().and_then(|it| it.id);
    let mut rival = None;
    if let Some(id) = job.wanted.node_id().filter(|it| held.agent.is_none() && held_id != Some(*it))
    {
        let holder: Value = watchpost.read(&format!("catalog/node/{id}")).await?;
        rival = serde_json::from_value(holder["Node"].clone())?;
    }
    Ok(Found { held, rival })
}

fn rehearse(node: &str, plan: &Plan, report: &mut Report) {
    for step in plan.units.iter().flatten() {
        report.count(step.record.sort(), step.fate);
        report.planned.push(format!("{} {}", step.fate.verb(), step.record.describe(node)));
    }
}

fn hash(row: &Row<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.json.get().hash(&mut hasher);
    hasher.finish()
}
