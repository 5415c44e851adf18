//! Consul's HTTP API. A request passes the `middleware`, its `params` and `body` are read, and one
//! of the `routes` turns it into a query or a command. `router` has the table of them.

mod agent;
mod answer;
mod blocked;
mod body;
mod budget;
mod error;
mod evaluation;
mod host;
mod json;
mod lists;
mod measure;
mod middleware;
mod outflow;
mod pages;
mod params;
mod recent;
mod router;
mod routes;
mod state;

use self::error::ApiError;
pub use self::host::host_router;
pub use self::state::Api;
