//! The side that issued the token: who may open a stream.

use std::sync::Arc;

use watchpost_store::WatchSet;

use super::shared::Shared;
use super::stream::{self, Grounds};
use super::token::random_id;
use super::{Code, Connection, Message, PeeringError, PeeringRefusal, PeeringState, Status, hold};
use crate::catalog::PeeringOp;
use crate::model::{Secret, SecretHash, clip};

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
        let secret = SecretHash::of(open.stream_secret.reveal());
        let is_peer = secret.is(secrets.pending) || secret.is(secrets.active);
        let untold = secrets.untold.filter(|_| is_peer).map(Arc::from);
        let Some(peering) = peering.or(untold) else {
            return invalid("there is no peering with this PeerID");
        };
        self.refuse_if_suspended(&peering)?;
        match peering.state {
            _ if peering.deleted_at.is_some() => {
                return Err(self.say_farewell(connection, &peering).await);
            }
            PeeringState::Terminated => {
                return Err(Status::new(Code::ABORTED, "the peering has ended"));
            }
            _ if peering.dials() => {
                return invalid("this side of the peering is the one that dials");
            }
            _ if !is_peer => return Err(refused(PeeringRefusal::WrongSecret)),
            _ => {}
        }
        let (dialler, is_new) = (clip(&open.sender_id), secret.is(secrets.pending));
        // Before the new secret becomes the active one, which would pass unjudged from then on.
        if is_new {
            let hold =
                hold::on_return(self.catalog.read().view(), &peering, &secrets.dialler, &dialler);
            let hold = hold.filter(|_| secrets.active.is_some());
            self.identify(&peering, Some(dialler), hold)
                .await
                .map_err(PeeringError::into_status)?;
            let (id, datacenter) = (peering.id.clone(), open.datacenter);
            let activate = PeeringOp::Activate { id, presented: secret, datacenter };
            self.write(activate).await.map_err(PeeringError::into_status)?;
        } else if secrets.dialler.is_empty() {
            let identified = self.identify(&peering, Some(dialler), secrets.hold).await;
            identified.map_err(PeeringError::into_status)?;
        }
        let hold = self.catalog.read().view().peering_secrets(&peering.id).hold;
        Ok(Grounds { peering, secret, hold, generation })
    }
}
