//! A control plane for two sidecars: `web` reaches `db`, at port 8080, by way of port 9000.
//!
//! It writes `web.json` and `db.json`. Start an Envoy with each:
//!
//!     envoy --disable-hot-restart -c web.json

use std::error::Error;
use std::sync::Arc;

use watchpost::certificates::BuiltinCa;
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::{Catalog, Node, Registration, Service};
use watchpost_xds::{Ads, Bootstrap};

const HOST: &str = "127.0.0.1";
const PORT: u16 = 8502;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let catalog = Catalog::new();
    let web = Proxy::new("web").with_upstream(Upstream::new("db").with_local_bind_port(9000));
    let db = Proxy::new("db").with_local_service_port(8080);
    for (name, port, proxy) in [("web", 21000, web), ("db", 21001, db)] {
        let id = format!("{name}-proxy");
        let sidecar = Service::connect_proxy(&id, name).with_address(HOST).with_port(port);
        catalog.apply(
            Registration::new(Node::new("host", HOST)).with_service(sidecar.with_proxy(proxy)),
        )?;
        std::fs::write(format!("{name}.json"), Bootstrap::new("host", &id, HOST, PORT).to_json())?;
    }

    let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&catalog)));
    let source = ConfigSource::new(&Manager::new(&catalog, options), SourceOptions::new());
    println!("serving xDS on {HOST}:{PORT}");
    let server = tonic::transport::Server::builder().add_service(Ads::new(source));
    Ok(server.serve(format!("{HOST}:{PORT}").parse()?).await?)
}
