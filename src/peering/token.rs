//! The peering token: Consul's JSON, in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::redial::host;
use super::{PeeringError, Remote};
use crate::catalog::check_address_count;
use crate::model::{Secret, clip, is_host_and_port};
use crate::runtime::random_uuid;

const LONGEST: usize = 256 << 10;
const VERSION: u32 = 1;

/// Go writes null for an empty list.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Token {
    /// Consul's have none, and read as the first.
    pub(super) version: u32,
    #[serde(rename = "CA")]
    pub(super) ca: Option<Vec<String>>,
    pub(super) server_addresses: Option<Vec<String>>,
    pub(super) manual_server_addresses: Option<Vec<String>>,
    pub(super) server_name: String,
    /// `ServerName` is only for Consul, and each server's certificate has its own host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) verify_dialled_host: bool,
    #[serde(rename = "PeerID")]
    pub(super) peer_id: String,
    pub(super) establishment_secret: Secret,
    pub(super) remote: Remote,
}

impl Token {
    pub(super) fn encode(mut self) -> Secret {
        // Consul refuses a token that has roots and no name.
        if self.server_name.is_empty() && self.ca.as_ref().is_some_and(|it| !it.is_empty()) {
            let first =
                self.manual_server_addresses.iter().chain(&self.server_addresses).flatten().next();
            self.server_name = first.map_or("", |address| host(address)).to_owned();
            self.verify_dialled_host = true;
        }
        let json = serde_json::to_vec(&Self { version: VERSION, ..self });
        Secret::new(STANDARD.encode(json.expect("a token is plain data")))
    }

    /// No error quotes the token, which holds a secret.
    pub(super) fn decode(text: &str) -> Result<Self, PeeringError> {
        let invalid = |cause: &str| PeeringError::InvalidToken(cause.to_owned());
        if text.len() > LONGEST {
            return Err(invalid("it is longer than 256 KiB"));
        }
        // Tokens get pasted, wrapped and saved.
        let text =
            String::from_iter(text.chars().filter(|&it| !it.is_whitespace() && it != '\u{feff}'));
        let json = STANDARD.decode(text).map_err(|_| invalid("it is not base64"))?;
        let mut token: Self = serde_json::from_slice(&json)
            .map_err(|_| invalid("it does not hold a token's JSON"))?;
        if token.version > VERSION {
            return Err(invalid("it comes from a newer release"));
        }
        if token.peer_id.is_empty() || token.establishment_secret.reveal().is_empty() {
            return Err(invalid("it lacks its PeerID or its EstablishmentSecret"));
        }
        token.check_addresses().map_err(|error| match error {
            PeeringError::NoAddress => invalid("it has no server address"),
            other => invalid(&other.to_string()),
        })?;
        if token.verify_dialled_host {
            token.server_name.clear();
        }
        Ok(token)
    }

    pub(super) fn check_addresses(&self) -> Result<(), PeeringError> {
        let all = self.server_addresses.iter().chain(&self.manual_server_addresses).flatten();
        check_address_count(all.clone().count())?;
        all.clone().next().ok_or(PeeringError::NoAddress)?;
        all.clone()
            .find(|it| !is_host_and_port(it))
            .map_or(Ok(()), |it| Err(PeeringError::InvalidAddress(clip(it))))
    }
}

/// A UUID from the system's secure source.
pub(super) fn random_id() -> Result<String, PeeringError> {
    random_uuid().map_err(|error| PeeringError::NoRandomness(error.to_string()))
}
