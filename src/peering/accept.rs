//! The side that issued the token: who may open a stream.

use watchpost_store::WatchSet;

use super::peerings::Shared;
use super::stream::{self, Grounds};
use super::token::random_id;
use super::{Code, Connection, Message, PeeringError, PeeringRefusal, PeeringState, Status};
use crate::catalog::PeeringOp;
use crate::model::{Secret, SecretHash};

fn refused(refusal: PeeringRefusal) -> Status {
    PeeringError::from(refusal).into_status()
}

impl Shared {
    pub(super) async fn exchange_secret(
        &self,
        id: &str,
        secret: &Secret,
    ) -> Result<Secret, Status> {
        self.require_leader(&WatchSet::new())?;
        let presented = SecretHash::of(secret.reveal());
        // Checked here too, so that strangers cannot fill a replicated log.
        if !presented.is(self.catalog.read().view().peering_secrets(id).establishment) {
            return Err(refused(PeeringRefusal::WrongSecret));
        }
        let secret = random_id().map_err(PeeringError::into_status)?;
        let exchange =
            PeeringOp::Exchange { id: id.to_owned(), presented, issued: SecretHash::of(&secret) };
        self.write(exchange).await.map_err(PeeringError::into_status)?;
        Ok(Secret::new(secret))
    }

    pub(super) async fn accept(&self, connection: Connection) {
        let status = match self.admit(&connection).await {
            Ok(grounds) => stream::run(self, &grounds, &connection, None).await,
            Err(refusal) => refusal,
        };
        connection.close(status);
    }

    async fn admit(&self, connection: &Connection) -> Result<Grounds, Status> {
        let invalid = |cause| Err(Status::new(Code::INVALID_ARGUMENT, cause));
        self.require_leader(&WatchSet::new())?;
        let Message::Open(open) = self.in_time(connection.recv()).await? else {
            return invalid("the first message of a stream must be Open");
        };
        if open.peer_id.is_empty() {
            return invalid("Open has no PeerID");
        }
        let (peering, secrets, generation) = {
            let snapshot = self.catalog.read();
            let (view, id) = (snapshot.view(), &open.peer_id);
            (view.peering_by_id(id), view.peering_secrets(id), snapshot.generation())
        };
        let Some(peering) = peering else { return invalid("there is no peering with this PeerID") };
        match peering.state {
            PeeringState::Deleting => return Err(stream::say_farewell(self, connection).await),
            PeeringState::Terminated => {
                return Err(Status::new(Code::ABORTED, "the peering has ended"));
            }
            _ if peering.dials() => {
                return invalid("this side of the peering is the one that dials");
            }
            _ => {}
        }
        let secret = SecretHash::of(open.stream_secret.reveal());
        if secret.is(secrets.pending) {
            let (id, datacenter) = (peering.id.clone(), open.datacenter);
            let activate = PeeringOp::Activate { id, presented: secret, datacenter };
            self.write(activate).await.map_err(PeeringError::into_status)?;
        } else if !secret.is(secrets.active) {
            return Err(refused(PeeringRefusal::WrongSecret));
        }
        Ok(Grounds { peering, secret, generation })
    }
}
