//! The reads of one node with its services.

use std::collections::BTreeMap;

use axum::extract::Path;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use watchpost::acl::Authorizer;
use watchpost::filter::Filter;
use watchpost::{NodeServices, Service};

use super::reads::{merge, merges};
use crate::http::answer::Answer;
use crate::http::pages::Shared;
use crate::http::params::Params;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    ById,
    /// Go's clients dereference it, so an unknown node too gives an object.
    Listed,
}

#[derive(Clone)]
struct OnNode {
    found: Option<NodeServices>,
    shape: Shape,
}

pub async fn services_by_id(Path(name): Path<String>, params: Params) -> Answer {
    answer(name, Shape::ById, params).await
}

pub async fn services(Path(name): Path<String>, params: Params) -> Answer {
    answer(name, Shape::Listed, params).await
}

async fn answer(name: String, shape: Shape, params: Params) -> Answer {
    let filter = Filter::<Service>::parse(&params.reading.filter)?;
    let merges = shape == Shape::Listed && merges(&params);
    let params = if merges { params.copying() } else { params };
    let answering = params.find_and_encode(
        move |view, caller| {
            let mut found = view.node_services(&name).map(|found| readable(found?, caller));
            if merges {
                let defaults = merge(view, found.value.iter_mut().flat_map(|it| &mut it.services))?;
                found = found.zip(defaults).map(|(found, ())| found);
            }
            if let Some(found) = &mut found.value {
                found.services.retain(|service| filter.matches(service));
            }
            Ok(found.map(|found| Ok(OnNode { found, shape })))
        },
        |run, answer| run.encode_shared(answer.services(), answer),
    );
    answering.await
}

fn readable(mut found: NodeServices, caller: &impl Authorizer) -> Option<NodeServices> {
    found.node = caller.readable([found.node]).pop()?;
    found.services = caller.readable(found.services);
    Some(found)
}

impl OnNode {
    fn services(&self) -> usize {
        self.found.as_ref().map_or(0, |found| found.services.len())
    }
}

impl Serialize for OnNode {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (node, services) = self.found.as_ref().map(|it| (&it.node, &it.services)).unzip();
        if self.shape == Shape::ById && node.is_none() {
            return to.serialize_none();
        }
        let mut object = to.serialize_map(Some(2))?;
        object.serialize_entry("Node", &node)?;
        match self.shape {
            Shape::Listed => object.serialize_entry("Services", &services)?,
            Shape::ById => {
                let by_id = services.into_iter().flatten().map(|service| (&service.id, service));
                object.serialize_entry("Services", &BTreeMap::from_iter(by_id))?;
            }
        }
        object.end()
    }
}

impl Shared for OnNode {
    fn address(&self) -> usize {
        self.found.as_ref().map_or(0, |found| found.node.address()) + self.shape as usize
    }

    fn has_same_records(&self, other: &Self) -> bool {
        self.shape == other.shape
            && self.found.as_ref().zip(other.found.as_ref()).is_some_and(|(ours, theirs)| {
                ours.node.has_same_records(&theirs.node)
                    && ours.services.has_same_records(&theirs.services)
            })
    }
}
