//! What all requests share.

use std::sync::Arc;

use super::blocked::SharedQueries;
use super::measure::Measures;
use crate::node::Server;

#[derive(Clone)]
pub struct Api {
    pub(super) server: Arc<Server>,
    pub(super) queries: Arc<SharedQueries>,
    pub(super) measures: Arc<Measures>,
}

impl Api {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, queries: Arc::default(), measures: Arc::default() }
    }
}
