//! Consul's HTTP API. A request passes the `middleware`, its `params` and `body` are read, and one
//! of the `routes` turns it into a query or a command. `router` has the table of them.

mod answer;
mod body;
mod budget;
mod error;
pub mod json;
mod middleware;
mod outflow;
mod params;
mod router;
mod routes;
mod state;

pub use self::error::ApiError;
pub use self::outflow::half_the_cores;
pub use self::state::Api;
