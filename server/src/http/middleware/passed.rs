//! What becomes of a request that may be for another server.

use axum::extract::Request;
use axum::response::Response;

pub enum Passed {
    Answered(Response),
    /// It is for this server after all.
    Returned(Request),
}
