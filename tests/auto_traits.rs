//! A private field can take `Send` or `Sync` from a public type unnoticed. This stops compiling then.

use std::error::Error;
use std::fmt::Debug;

use watchpost::*;

fn shared<T: Send + Sync + Debug + 'static>() {}

fn error<T: Error + Send + Sync + 'static>() {}

#[test]
fn handles_cross_threads() {
    shared::<(Catalog, CatalogSnapshot, CatalogView<'static, 'static>, Command, Wait)>();
    shared::<(Live<u8>, store::Feed, store::Follower<u8>, store::WorkQueue<u8>, store::Cursor)>();
    shared::<(CatalogBuilder, tables::Instance, tables::Place<'static>)>();
    shared::<(SharedQuery<Indexed<u8>>, filter::Filter<Node>, acl::Permissions)>();
    shared::<(runtime::Clock, runtime::ManualClock, runtime::Timer, certificates::BuiltinCa)>();
    shared::<(stream::Publisher, stream::Subscribe<()>, ready_servers::ReadyServers)>();
    shared::<(stream::Topic<stream::HealthEvent>, stream::Subscription<stream::HealthEvent>)>();
    shared::<(proxy::Manager, proxy::ConfigSource, proxy::LocalProxies, proxy::ProxyWatch)>();
    shared::<(proxy::ManagerOptions, proxy::SourceOptions, peering::PeeringOptions)>();
    shared::<(peering::Peerings, peering::Connection, peering::LocalTransport, peering::Listening)>(
    );
    shared::<(federation::Federation, federation::FederationOptions, federation::Routines)>();
}

#[test]
fn errors_can_be_boxed_and_sent() {
    error::<ApplyError>();
    error::<InvalidRecord>();
    error::<SnapshotError>();
    error::<acl::AclError>();
    error::<acl::TokenFileError>();
    error::<chain::ChainError>();
    error::<config::InvalidEntry>();
    error::<file::FileError>();
    error::<filter::FilterError>();
    error::<peering::PeeringError>();
    error::<peering::Status>();
    error::<proxy::ProxyError>();
    error::<runtime::SourceError>();
    error::<store::CursorError>();
    error::<store::InspectError>();
    error::<store::SaveError>();
    error::<stream::StreamError>();
    error::<stream::TopicError>();
}
