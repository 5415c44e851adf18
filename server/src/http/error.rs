//! A refused request: a status, and the cause as plain text.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use watchpost::ApplyError;
use watchpost::acl::{AclError, TokenEditError};
use watchpost::agent::{AgentError, LinkError};
use watchpost::filter::FilterError;
use watchpost::peering::{Code, PeeringError};
use watchpost::proxy::ProxyError;
use watchpost::unstable::{TooMuchToMerge, abridge};

use crate::node::ServerError;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError(StatusCode, String);

impl ApiError {
    /// The cause may quote a request of any size, so it is cut short.
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self(status, abridge(cause.to_string()))
    }

    pub fn bad_request(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn not_found(cause: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn may_not_read(what: impl Display) -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            format_args!("Permission denied: this needs read access to {what}"),
        )
    }

    pub fn not_implemented(feature: &str) -> Self {
        Self::new(
            StatusCode::NOT_IMPLEMENTED,
            format_args!("Watchpost does not implement {feature}"),
        )
    }

    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("a request failed: {:?}", abridge(cause.to_string()));
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}

/// The route for a path that stops short of its name.
pub fn nameless<S: Clone + Send + Sync + 'static>(expected: impl Display) -> MethodRouter<S> {
    let error = ApiError::bad_request(format_args!("Missing name: expected /v1/{expected}"));
    any(move || async move { error })
}

pub async fn wrong_method() -> ApiError {
    let cause = "this route takes another method; see the Allow header";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, cause)
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The cause may quote the request, so no browser may take it for anything but text.
        (self.0, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], self.1).into_response()
    }
}

impl From<AclError> for ApiError {
    fn from(error: AclError) -> Self {
        Self::new(StatusCode::FORBIDDEN, error)
    }
}

impl From<ApplyError> for ApiError {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Unavailable(_) | ApplyError::IntentionsReadOnly => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
            ApplyError::MissingIntention(_) => Self::not_found(error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<ServerError> for ApiError {
    fn from(error: ServerError) -> Self {
        match error {
            ServerError::Acl(error) => error.into(),
            ServerError::Apply(error) => error.into(),
            ServerError::Invalid(cause) => Self::bad_request(cause),
            ServerError::Unavailable(cause) => Self::new(StatusCode::SERVICE_UNAVAILABLE, cause),
            ServerError::Internal(error) => error.into(),
        }
    }
}

impl From<AgentError> for ApiError {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Acl(error) => error.into(),
            AgentError::Link(error) => error.into(),
            AgentError::UnknownService(_) | AgentError::UnknownCheck(_) => Self::not_found(error),
            AgentError::Storage(_) => Self::internal(error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<LinkError> for ApiError {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Denied(_) => Self::new(StatusCode::FORBIDDEN, error),
            LinkError::Refused(_) => Self::bad_request(error),
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

impl From<TokenEditError> for ApiError {
    fn from(error: TokenEditError) -> Self {
        match error {
            TokenEditError::NoSuchToken => Self::not_found(error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<ProxyError> for ApiError {
    fn from(error: ProxyError) -> Self {
        let status = match error {
            ProxyError::NotAProxy(_) | ProxyError::TooLarge(_) => StatusCode::BAD_REQUEST,
            ProxyError::Panicked(_) => StatusCode::INTERNAL_SERVER_ERROR,
            ProxyError::Acl(_) => StatusCode::FORBIDDEN,
            ProxyError::AtCapacity(_) | ProxyError::Evicted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<PeeringError> for ApiError {
    fn from(error: PeeringError) -> Self {
        match error {
            PeeringError::Apply(error) => error.into(),
            PeeringError::NoRandomness(_) => Self::internal(error),
            PeeringError::Peer(ref status)
                if ![Code::PERMISSION_DENIED, Code::INVALID_ARGUMENT].contains(&status.code) =>
            {
                Self::new(StatusCode::BAD_GATEWAY, error)
            }
            _ => Self::bad_request(error),
        }
    }
}

impl From<TooMuchToMerge> for ApiError {
    fn from(error: TooMuchToMerge) -> Self {
        Self::bad_request(error)
    }
}

impl From<FilterError> for ApiError {
    fn from(error: FilterError) -> Self {
        Self::bad_request(error)
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
