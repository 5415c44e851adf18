//! How much there is, of what the caller may read.

use serde_json::json;
use watchpost::Node;
use watchpost::unstable::Browser;

use super::shapes::Counts;
use super::sight::answer;
use crate::http::answer::Answer;
use crate::http::params::Params;

pub async fn read(params: Params) -> Answer {
    answer(params, |sight| {
        let (nodes, hidden): (Vec<_>, Vec<_>) =
            sight.all.nodes_from("").partition(|node| sight.has_node(&node.name));
        let names = sight.all.services_from("").filter(|name| sight.has_service(name));
        let sizes = Vec::from_iter(names.map(|name| sight.all.count_of(name)));
        // Those counts already watch every instance that matters here.
        let unwatched = Browser::new(sight.view.untracked());
        let count_on = |nodes: &[&Node]| {
            let rows = nodes.iter().flat_map(|node| unwatched.instances_on(&node.name));
            rows.filter(|row| sight.has_service(&row.service().name)).count()
        };
        // Most tokens read nearly all nodes or nearly none, so the smaller part is small.
        let instances = if hidden.len() < nodes.len() {
            sizes.iter().sum::<usize>().saturating_sub(count_on(&hidden))
        } else {
            count_on(&nodes)
        };
        Ok(json!({
            "Services": sizes.len(),
            "Instances": instances,
            "Nodes": nodes.len(),
            "Failing": Counts::from_iter(sight.failing_checks().map(|check| check.status)),
        }))
    })
    .await
}
