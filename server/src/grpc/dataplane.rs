//! `GetSupportedDataplaneFeatures`: tells a discovery client that it may watch the servers.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::proto::dataplane::dataplane_service_server::DataplaneService;
use super::proto::dataplane::{
    DataplaneFeatureSupport, DataplaneFeatures, GetSupportedDataplaneFeaturesRequest,
    GetSupportedDataplaneFeaturesResponse,
};
use crate::net::header::secret;
use crate::node::Server;

pub struct Dataplane(pub Arc<Server>);

#[tonic::async_trait]
impl DataplaneService for Dataplane {
    async fn get_supported_dataplane_features(
        &self,
        request: Request<GetSupportedDataplaneFeaturesRequest>,
    ) -> Result<Response<GetSupportedDataplaneFeaturesResponse>, Status> {
        // It takes no rule, but a client should learn here that its token is unknown.
        let secret = secret(&request.metadata().clone().into_headers());
        self.0.permissions(secret).map_err(|error| Status::unauthenticated(error.to_string()))?;
        let features = [
            (DataplaneFeatures::WatchServers, true),
            (DataplaneFeatures::EdgeCertificateManagement, false),
            (DataplaneFeatures::EnvoyBootstrapConfiguration, false),
        ];
        let features = features.map(|(name, supported)| DataplaneFeatureSupport {
            feature_name: name.into(),
            supported,
        });
        let supported_dataplane_features = features.into();
        Ok(Response::new(GetSupportedDataplaneFeaturesResponse { supported_dataplane_features }))
    }
}
