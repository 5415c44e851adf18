//! Clients that keep writing, and remember which writes were acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use serde_json::json;

use super::client::Client;
use super::member::Member;
use super::{PAUSE, until};
use crate::support::column;

const CLIENTS_PER_SERVER: usize = 3;

#[derive(Default)]
struct Tally {
    /// Each instance's ID, after the server that it was sent to.
    acknowledged: Mutex<Vec<(usize, String)>>,
    is_resting: AtomicBool,
    is_over: AtomicBool,
}

pub struct Load {
    tally: Arc<Tally>,
    writers: Vec<JoinHandle<()>>,
}

fn keep_writing(client: &Client, server: usize, node: &str, tally: &Tally) {
    for n in (0..).take_while(|_| !tally.is_over.load(Ordering::Relaxed)) {
        if tally.is_resting.load(Ordering::Relaxed) {
            thread::sleep(PAUSE);
            continue;
        }
        let id = format!("{node}-{n}");
        let body =
            json!({"Node": node, "Address": "127.0.0.1", "Service": {"Service": "load", "ID": id}});
        // With a 503 or no answer, the write may have been applied or not.
        let answer = client.ask_once("PUT /v1/catalog/register", body.to_string());
        match answer.filter(|answer| answer.status != 503) {
            Some(answer) => {
                answer.is(200, "true");
                tally.acknowledged.lock().push((server, id));
            }
            None => thread::sleep(PAUSE),
        }
    }
}

impl Load {
    pub fn on(members: &[Member]) -> Self {
        let (tally, mut writers) = (Arc::<Tally>::default(), Vec::new());
        for (server, member) in members.iter().enumerate() {
            for n in 0..CLIENTS_PER_SERVER {
                let (client, tally) = (member.client.clone(), Arc::clone(&tally));
                let node = format!("client-{server}-{n}");
                writers.push(thread::spawn(move || keep_writing(&client, server, &node, &tally)));
            }
        }
        Self { tally, writers }
    }

    /// Until each of `servers` has acknowledged `count` more writes.
    #[track_caller]
    pub fn until_more(&self, count: usize, servers: &[usize]) {
        let before = self.tally.acknowledged.lock().len();
        until(&format!("{servers:?} take writes"), || {
            let new = &self.tally.acknowledged.lock()[before..];
            servers.iter().all(|server| new.iter().filter(|it| it.0 == *server).count() >= count)
        });
    }

    /// Spares the machine while a test only waits.
    pub fn rest(&self) {
        self.tally.is_resting.store(true, Ordering::Relaxed);
    }

    pub fn resume(&self) {
        self.tally.is_resting.store(false, Ordering::Relaxed);
    }

    /// Stops, and checks that each of `members` has every write that was acknowledged.
    pub fn assert_kept_by<'a>(mut self, members: impl IntoIterator<Item = &'a Member>) {
        self.tally.is_over.store(true, Ordering::Relaxed);
        self.writers.drain(..).for_each(|it| it.join().expect("no write was refused"));
        let acknowledged = self.tally.acknowledged.lock();
        assert!(!acknowledged.is_empty());
        for member in members {
            let ids = column(&member.client.get("/v1/catalog/service/load").json(), "/ServiceID");
            let ids: BTreeSet<String> = serde_json::from_value(ids).expect("they are texts");
            let lost = Vec::from_iter(acknowledged.iter().filter(|it| !ids.contains(&it.1)));
            assert!(lost.is_empty(), "{} has lost {lost:?}", member.name);
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.tally.is_over.store(true, Ordering::Relaxed);
    }
}
