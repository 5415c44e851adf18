//! Services as the parameters name them: `web`, `default/web`, `default/default/web`, and for a
//! source also `peer:east/web`.

use crate::http::ApiError;
use crate::http::params::Params;

/// `?source` and `?destination`.
pub struct Names {
    pub source: String,
    pub source_peer: String,
    pub destination: String,
}

impl Names {
    pub fn of(params: &Params) -> Result<Self, ApiError> {
        let source = params.required("source")?;
        let of_peer = source.strip_prefix("peer:").and_then(|rest| rest.split_once('/'));
        let (peer, source) = of_peer.filter(|(peer, _)| !peer.is_empty()).unwrap_or(("", source));
        Ok(Self {
            source: local_name("source", source)?,
            source_peer: peer.to_owned(),
            destination: local_name("destination", params.required("destination")?)?,
        })
    }
}

/// A name that holds a slash itself must come after both its partition and its namespace.
pub fn local_name(key: &str, given: &str) -> Result<String, ApiError> {
    let mut scope: Vec<_> = given.splitn(3, '/').collect();
    let name = scope.pop().unwrap_or_default();
    let problem = if name.is_empty() {
        "the service's name is empty"
    } else if !scope.iter().all(|part| part.eq_ignore_ascii_case("default")) {
        "intentions exist only in the default partition and namespace"
    } else {
        return Ok(name.to_owned());
    };
    Err(ApiError::bad_request(format_args!("Invalid {key} {given:?}: {problem}")))
}
