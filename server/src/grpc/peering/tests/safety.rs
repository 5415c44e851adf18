//! Off loopback, peering needs TLS. No socket is opened here.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tonic::codegen::Service;
use watchpost::Catalog;
use watchpost::proxy::SourceOptions;

use super::super::dial::{Dialler, tls_for};
use super::super::{EXCHANGE_SECRET, STREAM_RESOURCES, router, status};
use crate::http::Api;
use crate::node::{Advertised, Server, Settings};
use crate::remote::RemoteOptions;

#[test]
fn a_dialler_goes_without_tls_only_to_loopback() {
    for address in ["127.0.0.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "LocalHost:1"] {
        assert!(tls_for(address, &[], "").unwrap().is_none());
    }
    for address in ["192.0.2.1:1", "[::]:1", "localhost.example:1", "127.0.0.1.example:1"] {
        assert!(tls_for(address, &[], "").err().unwrap().message.contains("needs TLS"));
    }
    let refusal = tls_for("127.0.0.1:1", &["junk".into()], "").err().unwrap();
    assert!(refusal.message.contains("no valid PEM"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_acceptor_off_loopback_without_tls_refuses_tokens_and_calls() {
    let bound = "0.0.0.0:8502".parse().unwrap();
    let remotes =
        Arc::new(RemoteOptions::default().build("dc1", false, Handle::current()).unwrap());
    let settings = Settings {
        datacenter: "dc1".into(),
        node: "a".into(),
        http: bound,
        grpc: Some(bound),
        dns: None,
        data_dir: None,
        advertised: Advertised::default(),
        exposure: None,
        import_quota: usize::MAX,
        tokens: None,
        virtual_ips: false,
        proxies: SourceOptions::new(),
        remotes,
    };
    let dialler = Arc::new(Dialler(Handle::current()));
    let server = Server::start(Catalog::new(), None, settings, dialler).await.unwrap();
    let post = |path| Request::post(path).body(Body::from(r#"{"PeerName": "b"}"#)).unwrap();

    for path in [STREAM_RESOURCES, EXCHANGE_SECRET] {
        let answer = router(Arc::clone(&server)).call(post(path)).await.unwrap();
        assert!(status::in_headers(answer.headers()).unwrap().message.contains("needs TLS"));
    }
    let answer = Api::new(server).router().call(post("/v1/peering/token")).await.unwrap();
    assert_eq!(answer.status(), 400);
    assert!(
        answer.collect().await.unwrap().to_bytes().starts_with(b"peering off loopback needs TLS")
    );
}
