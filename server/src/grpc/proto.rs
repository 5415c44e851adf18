//! The code that is generated from `proto/`.

#![allow(clippy::doc_markdown, dead_code, reason = "the code is generated")]

pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// No request holds more than a flag or a name.
pub const MOST_MESSAGE_BYTES: usize = 16 << 10;

pub mod dataplane {
    tonic::include_proto!("hashicorp.consul.dataplane");
}

pub mod discovery {
    tonic::include_proto!("hashicorp.consul.serverdiscovery");
}

pub mod peering {
    tonic::include_proto!("hashicorp.consul.internal.peering");
}

pub mod peerstream {
    tonic::include_proto!("hashicorp.consul.internal.peerstream");
}

pub mod service {
    tonic::include_proto!("hashicorp.consul.internal.service");
}
