//! gRPC's framing. Tonic's has one limit for a whole stream, and reserves whatever a header asks
//! for, so any stranger could claim as much memory as a peer may.

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use watchpost::peering::{Code, Status};

use super::status;
use crate::grpc::proto::MOST_MESSAGE_BYTES;

/// A flag for compression, and a length.
const HEADER_BYTES: usize = 5;

pub fn frame(message: &impl prost::Message) -> Bytes {
    let length = message.encoded_len();
    let mut bytes = Vec::with_capacity(HEADER_BYTES + length);
    bytes.push(0);
    bytes.extend((length as u32).to_be_bytes());
    message.encode(&mut bytes).expect("a vector grows");
    bytes.into()
}

/// The messages of a body. Nothing is read until one is asked for.
pub struct Frames {
    body: Body,
    piece: Bytes,
}

impl Frames {
    pub fn new(body: Body) -> Self {
        Self { body, piece: Bytes::new() }
    }

    /// The error is how the stream ended, which may be `OK`.
    pub async fn next(&mut self, limit: usize) -> Result<Vec<u8>, Status> {
        self.fill().await?;
        let header = self.take(HEADER_BYTES).await?;
        if header[0] != 0 {
            return Err(Status::new(Code::INVALID_ARGUMENT, "messages may not be compressed"));
        }
        let length = header[1..].iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        if length > limit {
            let cause = format!("a message of {length} bytes is larger than the limit of {limit}");
            return Err(Status::new(Code::RESOURCE_EXHAUSTED, cause));
        }
        self.take(length).await
    }

    /// The one small message of a unary call or its answer.
    pub async fn only<M: prost::Message + Default>(mut self) -> Result<M, Status> {
        let bytes = self.next(MOST_MESSAGE_BYTES).await.map_err(|status| match status.code {
            Code::OK => Status::new(Code::INVALID_ARGUMENT, "the other side sent no message"),
            _ => status,
        })?;
        M::decode(&*bytes).map_err(|error| Status::new(Code::INVALID_ARGUMENT, error))
    }

    async fn take(&mut self, length: usize) -> Result<Vec<u8>, Status> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            self.fill().await.map_err(|status| match status.code {
                Code::OK => Status::new(Code::INVALID_ARGUMENT, "the last message was cut short"),
                _ => status,
            })?;
            let wanted = self.piece.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.piece.split_to(wanted));
        }
        Ok(bytes)
    }

    async fn fill(&mut self) -> Result<(), Status> {
        let closed = || Status::new(Code::OK, status::CLOSED);
        while self.piece.is_empty() {
            let frame =
                self.body.frame().await.ok_or_else(closed)?.map_err(|it| status::broken(&it))?;
            self.piece = frame.into_data().map_err(|last| {
                last.trailers_ref().and_then(status::in_headers).unwrap_or_else(closed)
            })?;
        }
        Ok(())
    }
}
