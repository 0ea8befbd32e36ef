//! Delivery for short-lived commands: what a hub does not take in time waits on disk, and goes first later.

mod folder;

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::StatusCode;
use tenko_schemas::{Event, Kind, Time};
use url::Url;

use self::folder::{Folder, Parcel};
use crate::{
    client::{Client, Refusal},
    flags,
};

const REQUEST_BYTES: usize = 128 * 1024;
const HUB_POLL: Duration = Duration::from_secs(2);
const HUB_SEND_LIMIT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(1);

/// The events that this user's commands owe to one hub.
#[derive(Clone)]
pub struct Outbox {
    client: Client,
    /// `None` for a user with no home folder.
    folder: Option<Folder>,
}

impl Outbox {
    pub fn new(client: Client) -> Self {
        let folder = flags::default_data_folder().ok().map(|data| Folder::new(&data, &one_spelling(&client.address())));
        Self { client, folder }
    }

    /// Sends `events`, after all that waits, and gives up at `limit`. An error says why they have not arrived yet.
    /// They take their place in the order at this call, before the result is awaited.
    pub fn post(&self, events: Vec<Event<'_>>, limit: Duration) -> impl Future<Output = anyhow::Result<()>> {
        // Kept before they are sent, so that nothing is lost if this process is killed.
        let unkept = with_ids(events).map(|events| {
            let is_kept = self.folder.as_ref().is_some_and(|folder| folder.keep(&events, Time::now()).is_ok());
            (!is_kept).then_some(events)
        });
        async move {
            let Some(events) = unkept? else { return self.drain(limit).await };
            // A full or read-only disk is no reason to say nothing.
            let send = async { self.client.post_events(serde_json::to_vec(&events)?).await.map(drop) };
            self.within(limit, send).await.context("the outbox cannot be written, so the events are lost")
        }
    }

    /// Sends all that waits, oldest first, and gives up at `limit`.
    pub async fn drain(&self, limit: Duration) -> anyhow::Result<()> {
        match &self.folder {
            Some(folder) => self.within(limit, self.send_all(folder)).await,
            None => Ok(()),
        }
    }

    /// For a hub: takes what commands on its machine left behind while it was away, since none may run again.
    pub async fn keep_draining(self) {
        let mut has_warned = false;
        loop {
            let outcome = self.drain(HUB_SEND_LIMIT).await;
            if let Err(cause) = &outcome
                && !has_warned
            {
                tracing::warn!("cannot take the events in the outbox yet: {cause:#}");
            }
            has_warned = outcome.is_err();
            tokio::time::sleep(HUB_POLL).await;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.folder.as_ref().is_none_or(Folder::is_empty)
    }

    async fn within(&self, limit: Duration, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        let late = |_| anyhow!("the hub at {} did not answer within {limit:?}", self.client.address());
        tokio::time::timeout(limit, work).await.map_err(late)?
    }

    async fn send_all(&self, folder: &Folder) -> anyhow::Result<()> {
        // The first request is short, so that a hub that is away does not cost the reading of a backlog.
        let mut request_bytes = REQUEST_BYTES / 16;
        while !folder.is_empty() {
            // One sender at a time keeps the order.
            let Some(_turn) = folder.try_lock()? else {
                tokio::time::sleep(LOCK_POLL).await;
                continue;
            };
            let parcels = folder.oldest(request_bytes)?;
            if !self.send(&parcels).await? {
                for parcel in parcels.chunks(1) {
                    if !self.send(parcel).await? {
                        tracing::warn!("dropped events from the outbox that the hub refuses");
                        parcel[0].remove()?;
                    }
                }
            }
            request_bytes = REQUEST_BYTES;
        }
        Ok(())
    }

    /// False if the hub will never take these parcels together.
    async fn send(&self, parcels: &[Parcel]) -> anyhow::Result<bool> {
        let (mut body, now) = (Vec::new(), Time::now());
        parcels.iter().try_for_each(|parcel| parcel.write_aged(now, &mut body))?;
        if !body.is_empty()
            && let Err(cause) = self.client.post_events(body).await
        {
            let status = cause.downcast_ref::<Refusal>().map(|refusal| refusal.status);
            let for_good = matches!(status, Some(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE));
            return if for_good { Ok(false) } else { Err(cause) };
        }
        parcels.iter().try_for_each(Parcel::remove)?;
        Ok(true)
    }
}

/// A request that timed out may have arrived all the same. With ids, sending it again does no harm.
fn with_ids(mut events: Vec<Event<'_>>) -> anyhow::Result<Vec<Event<'_>>> {
    let call = format!("{:x}{:08x}", Time::now().0, std::process::id() ^ fastrand::u32(..));
    for (index, event) in events.iter_mut().enumerate() {
        if event.id.is_none() && event.kind() != Kind::Heartbeat {
            event.id = Some(format!("{call}.{index}").into());
        }
        event.validate()?;
    }
    Ok(events)
}

/// The names of this machine share one outbox, so that a hub finds what was meant for it.
fn one_spelling(address: &str) -> String {
    match Url::parse(address) {
        Ok(url) if matches!(url.host_str(), Some("localhost" | "0.0.0.0" | "[::]" | "[::1]")) => {
            address.replacen(url.host_str().unwrap_or_default(), "127.0.0.1", 1)
        }
        _ => address.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering},
    };

    use serde_json::{Value, json};
    use tenko_schemas::State;

    use super::*;
    use crate::client::HubArgs;

    const LONG: Duration = Duration::from_secs(60);

    /// A stand-in for a hub, which answers with `status`, and refuses any request that names the agent `bad`.
    struct Door {
        outbox: Outbox,
        status: Arc<AtomicU16>,
        taken: Arc<Mutex<Vec<Value>>>,
        _data: tempfile::TempDir,
    }

    impl Door {
        async fn open(status: u16) -> Self {
            let (status, taken) = (Arc::new(AtomicU16::new(status)), Arc::new(Mutex::new(Vec::new())));
            let shared = (status.clone(), taken.clone());
            let answer = async move |body: String| {
                let status = if body.contains("\"bad\"") { 400 } else { shared.0.load(Ordering::SeqCst) };
                if status == 200 {
                    shared.1.lock().unwrap().extend(tenko_harness::json_lines(&body));
                }
                (StatusCode::from_u16(status).unwrap(), json!({"accepted": 1, "seq": 1}).to_string())
            };
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = listener.local_addr().unwrap().to_string();
            tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
            crate::choose_tls();
            let data = tempfile::tempdir().unwrap();
            let folder = Some(Folder::new(data.path(), &url));
            let client = HubArgs { url, token: None, json: false }.client().unwrap();
            Self { outbox: Outbox { client, folder }, status, taken, _data: data }
        }

        fn agents(&self) -> Vec<String> {
            self.taken.lock().unwrap().iter().map(|event| event["agent"].as_str().unwrap().to_owned()).collect()
        }
    }

    fn idle(agent: &str) -> Vec<Event<'static>> {
        vec![Event { source: "test".into(), ..Event::status(agent.to_owned(), State::Idle) }]
    }

    #[tokio::test]
    async fn what_was_not_taken_goes_first_and_a_refused_event_holds_up_nothing() {
        let door = Door::open(503).await;
        for agent in ["a", "bad", "b"] {
            door.outbox.post(idle(agent), LONG).await.unwrap_err();
        }
        door.status.store(200, Ordering::SeqCst);
        door.outbox.post(idle("c"), LONG).await.unwrap();
        door.outbox.drain(LONG).await.unwrap();
        assert_eq!(door.agents(), ["a", "b", "c"]);
    }

    #[tokio::test]
    async fn senders_at_the_same_time_deliver_each_event_once() {
        let door = Door::open(200).await;
        let mut agents: Vec<_> = (0..20).map(|number| number.to_string()).collect();
        futures_util::future::try_join_all(agents.iter().map(|it| door.outbox.post(idle(it), LONG))).await.unwrap();
        let mut taken = door.agents();
        agents.sort();
        taken.sort();
        assert_eq!(taken, agents);
    }

    #[test]
    fn the_names_of_this_machine_are_one_address() {
        for name in ["localhost", "[::1]", "0.0.0.0", "[::]", "127.0.0.1"] {
            assert_eq!(one_spelling(&format!("http://{name}:9")), "http://127.0.0.1:9");
        }
        assert_eq!(one_spelling("https://hub.example/localhost"), "https://hub.example/localhost");
    }
}
