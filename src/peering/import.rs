//! The importer: turns each response into one command, and its outcome into an ACK or a NACK.

use std::fmt;
use std::sync::Arc;

use super::{Code, Content, Operation, PeeringRefusal, Request, ResourceType, Response, Status};
use crate::catalog::{Apply, ApplyError, Import, PeeringOp};
use crate::model::{Peering, clip};

/// Applies what one peer sends. [`Peerings`](super::Peerings) runs one for each stream.
///
/// Whatever a response claims, it changes only that peer's imports, and only while the peering
/// lasts. A service may have 100,000 instances with 400,000 checks, and a list 100,000 names.
pub struct Importer {
    apply: Arc<dyn Apply>,
    peering_id: String,
}

impl Importer {
    /// An importer that writes through `apply`.
    pub fn new(apply: Arc<dyn Apply>, peering: &Peering) -> Self {
        Self { apply, peering_id: peering.id.clone() }
    }

    /// Applies `response` in one transaction, and gives the answer to send back. After a NACK,
    /// nothing has changed.
    pub async fn process(&self, response: Response) -> Request {
        let (resource_type, nonce) = (response.resource_type.clone(), response.nonce.clone());
        Request::answer(resource_type, nonce, self.import(response).await.err())
    }

    async fn import(&self, response: Response) -> Result<(), Status> {
        let resource = clip(&response.resource_id);
        let operation = PeeringOp::Import { id: self.peering_id.clone(), import: read(response)? };
        self.apply.apply_async(operation.into()).await.map(drop).map_err(|error| {
            let code = match error {
                ApplyError::Peering(PeeringRefusal::TooLarge { .. }) => Code::RESOURCE_EXHAUSTED,
                _ => Code::INTERNAL,
            };
            Status::new(code, format_args!("resource {resource:?} was not applied: {error}"))
        })
    }
}

fn read(response: Response) -> Result<Import, Status> {
    let Response { nonce, resource_type, resource_id: name, operation, content } = response;
    let invalid = |cause: fmt::Arguments<'_>| Err(Status::new(Code::INVALID_ARGUMENT, cause));
    let content = match (&resource_type, operation, content) {
        (ResourceType::Unknown(url), ..) => {
            return invalid(format_args!("unknown resource type {url:?}"));
        }
        // The protocol that has this operation has no nonces.
        (ResourceType::Service, Operation::Delete, _) => Content::Service(Vec::new()),
        (_, Operation::Delete, _) => {
            return invalid(format_args!("unsupported operation: only a service can be deleted"));
        }
        (_, Operation::Unknown(number), _) => {
            return invalid(format_args!("unsupported operation: {number}"));
        }
        _ if nonce.is_empty() => return invalid(format_args!("the response has no nonce")),
        (.., None) => return invalid(format_args!("the upsert has no content")),
        (.., Some(content)) => content,
    };
    let cause = match (&resource_type, content) {
        (ResourceType::Service, Content::Service(rows)) => {
            return Ok(Import::Service { name, rows });
        }
        (ResourceType::ServiceList, Content::ServiceList(names)) => return Ok(Import::List(names)),
        (ResourceType::TrustBundle, Content::TrustBundle(it)) => {
            return Ok(Import::TrustBundle(it));
        }
        (ResourceType::ServerAddresses, Content::ServerAddresses(addresses)) => {
            return Ok(Import::Addresses(addresses));
        }
        (_, Content::Undecodable(cause)) => cause,
        (expected, _) => format!("its type does not match {}", expected.url()),
    };
    Err(Status::new(
        Code::INTERNAL,
        format_args!("resource {:?} cannot be decoded: {cause}", clip(&name)),
    ))
}

impl fmt::Debug for Importer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Importer").field(&self.peering_id).finish()
    }
}
