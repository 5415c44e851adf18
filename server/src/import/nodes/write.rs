//! Carries out one node's plan, in as few transactions as the server takes.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::http::Method;
use serde::Deserialize;
use watchpost::{Node, TxnOp, TxnResult, Verb};

use super::plan::Step;
use super::record::Record;
use crate::import::claims::Claims;
use crate::import::endpoint::Endpoint;
use crate::import::report::{Fate, Report};

/// The server takes 128 operations and 1 MiB. The guard on the node takes one of those operations.
const MOST_OPERATIONS: usize = 127;
const MOST_BYTES: usize = 768 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome {
    results: Option<Vec<TxnResult>>,
    errors: Option<Vec<Failure>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    what: String,
}

pub struct Writing<'a> {
    pub watchpost: &'a Endpoint,
    pub name: &'a str,
    /// As it was last seen. An agent that joins rewrites it, which fails the transactions after.
    pub node: Option<Node>,
    pub claims: Claims,
    pub done: Report,
    pub refused: Report,
}

impl Writing<'_> {
    pub async fn write(&mut self, units: &[Vec<Step>]) -> Result<()> {
        for batch in pack(units, |unit| size(unit)) {
            let steps = Vec::from_iter(batch.iter().flatten());
            if batch.len() > 1 && self.refused.problems() == 0 && self.send(&steps).await?.is_ok() {
                continue;
            }
            // One at a time, so that a refusal costs only the instance that it is about.
            for unit in batch {
                if !self.write_unit(unit).await? && self.node.is_none() {
                    self.claims = Claims::default();
                    return Ok(());
                }
            }
        }
        self.claims.forget_intended();
        Ok(())
    }

    async fn write_unit(&mut self, unit: &[Step]) -> Result<bool> {
        for piece in pack(unit, |step| size(std::slice::from_ref(step))) {
            if let Err(cause) = self.send(&Vec::from_iter(piece)).await? {
                self.refused.leave_out(piece[0].record.describe(self.name), cause);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The inner error is the server's reason for refusing them.
    async fn send(&mut self, steps: &[&Step]) -> Result<Result<(), String>> {
        let guard = self.node.clone().map(|it| TxnOp::node(Verb::Cas, it));
        let operations = guard.iter().chain(steps.iter().flat_map(|it| &it.operations));
        let body = serde_json::to_vec(&Vec::from_iter(operations))?;
        let reply = self.watchpost.send(Method::PUT, "txn", body).await?;
        if reply.is_refusal() {
            let errors =
                serde_json::from_slice::<Outcome>(&reply.body).ok().and_then(|it| it.errors);
            return Ok(Err(errors.into_iter().flatten().next().map_or(reply.cause, |it| it.what)));
        }
        let written = BTreeSet::from_iter(steps.iter().map(|step| step.record.key()));
        for record in reply.json::<Outcome>()?.results.into_iter().flatten().filter_map(Record::of)
        {
            // The guard's node may be somebody else's.
            if written.contains(&record.key()) {
                self.claims.claim(record.key(), record.indexes().0);
            }
            if let Record::Node(node) = record {
                self.node = Some(node);
            }
        }
        for step in steps {
            self.done.count(step.record.sort(), step.fate);
            if step.fate == Fate::Removed {
                self.claims.release(&step.record.key());
            }
        }
        Ok(Ok(()))
    }
}

/// In operations and in bytes.
fn size(steps: &[Step]) -> (usize, usize) {
    let operations = Vec::from_iter(steps.iter().flat_map(|it| &it.operations));
    (operations.len(), serde_json::to_vec(&operations).map_or(0, |it| it.len()))
}

/// Runs of items that fit in one transaction. An item that is too large is a run of its own.
fn pack<T>(items: &[T], size: impl Fn(&T) -> (usize, usize)) -> Vec<&[T]> {
    let (mut runs, mut start, mut total) = (Vec::new(), 0, (0, 0));
    for (position, (operations, bytes)) in items.iter().map(size).enumerate() {
        total = (total.0 + operations, total.1 + bytes);
        if position > start && (total.0 > MOST_OPERATIONS || total.1 > MOST_BYTES) {
            runs.push(&items[start..position]);
            (start, total) = (position, (operations, bytes));
        }
    }
    runs.extend(Some(&items[start..]).filter(|it| !it.is_empty()));
    runs
}
