//! Generates the gRPC code. `protox` parses the schema, so building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

const RECORDS: &str = ".hashicorp.consul.internal.service";
/// Parts that may be absent, and should then take no room.
const BOXED: [&str; 7] = [
    "CheckServiceNode.Node",
    "CheckServiceNode.Service",
    "Node.Locality",
    "NodeService.Locality",
    "NodeService.Proxy",
    "ServiceConnect.PeerMeta",
    "HealthCheck.Definition",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["dataplane.proto", "serverdiscovery.proto", "peerstream.proto", "peering.proto"];
    let descriptors = protox::compile(files, ["proto"])?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    let builder = tonic_prost_build::configure().build_transport(false).btree_map(RECORDS);
    let boxed = BOXED.iter().map(|field| format!("{RECORDS}.{field}"));
    boxed.fold(builder, tonic_prost_build::Builder::boxed).compile_fds(descriptors)?;
    Ok(())
}
