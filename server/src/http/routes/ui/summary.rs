//! How much there is, of what the caller may read.

use serde_json::json;

use super::shapes::Counts;
use super::sight::answer;
use crate::http::answer::Answer;
use crate::http::params::Params;

pub async fn read(params: Params) -> Answer {
    answer(params, |sight| {
        let (mut nodes, mut has_every_node) = (0, true);
        for node in sight.all.nodes_from("") {
            let is_readable = sight.has_node(&node.name);
            nodes += usize::from(is_readable);
            has_every_node &= is_readable;
        }
        let (mut services, mut instances) = (0, 0);
        for name in sight.all.services_from("").filter(|name| sight.has_service(name)) {
            services += 1;
            instances += if has_every_node {
                sight.all.count_of(name)
            } else {
                sight.instances_of(name).count()
            };
        }
        let failing = Counts::from_iter(sight.failing_checks().map(|check| check.status));
        Ok(json!({"Services": services, "Instances": instances, "Nodes": nodes, "Failing": failing}))
    })
    .await
}
