//! An HTTP check. Each takes a new connection, since that one can be made is part of the question.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use axum::http::header::{ACCEPT, AUTHORIZATION, CONNECTION, HOST, LOCATION, USER_AGENT};
use axum::http::{HeaderValue, Method, Request, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::{Either, select};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use url::{ParseError, Position, Url};
use watchpost::CheckDefinition;
use watchpost::agent::Outcome;

use crate::net::Protocol;
use crate::net::dial::{Tls, dial};

const MOST_REDIRECTS: usize = 10;
/// The status is known by then, and a body may have no end.
const MOST_BODY_BYTES: usize = 1 << 20;

struct Answer {
    status: StatusCode,
    location: Option<HeaderValue>,
    end_of_body: Vec<u8>,
}

pub async fn request(how: &CheckDefinition, body_bytes: usize) -> Result<Outcome> {
    let first = match Url::parse(&how.http) {
        // As in Go, a URL with no host is one on this machine.
        Err(ParseError::EmptyHost) => Url::parse(&how.http.replacen("://:", "://localhost:", 1)),
        parsed => parsed,
    }?;
    let method = if how.method.is_empty() { Method::GET } else { how.method.parse()? };
    let (mut url, mut method, mut body) = (first.clone(), method, &*how.body);
    for _ in 0..=MOST_REDIRECTS {
        let mut request = Request::builder().method(&method);
        // The headers may hold secrets, which are for the server that was named.
        if url.scheme() == first.scheme() && host_and_port(&url) == host_and_port(&first) {
            for (name, values) in &how.header {
                request = values.iter().fold(request, |request, value| request.header(name, value));
            }
        }
        let request = request.uri(&url[Position::BeforePath..Position::AfterQuery]);
        let request = with_usual_headers(request.body(body.to_owned())?, &url)?;
        let Answer { status, location, end_of_body } =
            exchange(how, &url, request, body_bytes).await?;
        let is_redirect =
            matches!(status.as_u16(), 301..=303 | 307 | 308) && !how.disable_redirects;
        let Some(location) = location.filter(|_| is_redirect) else {
            let phrase = status.canonical_reason().unwrap_or_default().to_owned();
            return Ok(Outcome::Http(status.as_u16(), phrase, end_of_body));
        };
        url = url.join(location.to_str()?)?;
        ensure!(["http", "https"].contains(&url.scheme()), "it was redirected away from HTTP");
        if status.as_u16() <= 303 && method != Method::HEAD {
            (method, body) = (Method::GET, "");
        }
    }
    bail!("stopped after {MOST_REDIRECTS} redirects")
}

fn host_and_port(url: &Url) -> (Option<&str>, Option<u16>) {
    (url.host_str(), url.port_or_known_default())
}

fn with_usual_headers(mut request: Request<String>, url: &Url) -> Result<Request<String>> {
    let headers = request.headers_mut();
    headers.entry(HOST).or_insert(url[Position::BeforeHost..Position::AfterPort].try_into()?);
    // Applications know checks by this name, and leave them out of their logs.
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("Consul Health Check"));
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("text/plain, text/*, */*"));
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
        headers.entry(AUTHORIZATION).or_insert(format!("Basic {login}").try_into()?);
    }
    Ok(request)
}

async fn exchange(
    how: &CheckDefinition,
    url: &Url,
    request: Request<String>,
    body_bytes: usize,
) -> Result<Answer> {
    let (host, port) = host_and_port(url);
    let (host, port) = host.zip(port).context("the URL has no host")?;
    let tls = (url.scheme() == "https").then(|| Tls::of(how, Protocol::Http1.alpn()));
    let stream = TokioIo::new(dial(&format!("{host}:{port}"), tls).await?);
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(stream).await?;
    let answer = pin!(async {
        let (mut head, mut body) = sender.send_request(request).await?.into_parts();
        let (mut end, mut read) = (Vec::new(), 0);
        // As in Consul, a body that breaks off leaves the status as it is.
        while read < MOST_BODY_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            let piece = frame.into_data().unwrap_or_default();
            read += piece.len();
            end.extend_from_slice(&piece);
            end.drain(..end.len().saturating_sub(body_bytes));
        }
        Ok(Answer {
            status: head.status,
            location: head.headers.remove(LOCATION),
            end_of_body: end,
        })
    });
    match select(connection, answer).await {
        // The answer has been handed over, or learns why there is none.
        Either::Left((_, answer)) => answer.await,
        Either::Right((answer, _)) => answer,
    }
}
