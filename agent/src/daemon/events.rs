//! Takes events from jobs and from the daemon itself, and carries them to the master.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pinch_config::Config;
use pinch_link::Signal;
use pinch_os::notice;
use pinch_proto::events::{NOTICE_TAG, check_agent_tag};
use pinch_proto::fleet::ToMaster;
use pinch_proto::limits::EVENT_BYTES;
use pinch_proto::{AgentId, Jid, Lane, Message, Ticket};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::tasks::Tasks;
use super::uplink::Uplink;
use crate::limits::{EVENT_SHARE, SYNC_DELAY};
use crate::outbox::{Blob, Disk, EventLog, Folder};

pub struct Events {
    id: AgentId,
    has_master: bool,
    log: RefCell<EventLog<Folder>>,
    folder: Folder,
    is_sync_planned: Cell<bool>,
    tasks: Tasks,
    uplink: Rc<Uplink>,
    /// Wakes the pump, which calls [`forward`](Self::forward).
    changed: Rc<Signal>,
}

impl Events {
    pub fn new(
        config: &Config,
        id: &AgentId,
        tasks: &Tasks,
        uplink: Rc<Uplink>,
        changed: Rc<Signal>,
    ) -> Self {
        let folder = Folder(config.state_dir().join("events"));
        let (most_bytes, run) = (config.outbox_size() / EVENT_SHARE, pinch_link::random());
        Self {
            id: id.clone(),
            has_master: !config.is_masterless(),
            log: EventLog::new(folder.clone(), most_bytes, u64::from_le_bytes(run)).into(),
            folder,
            is_sync_planned: false.into(),
            tasks: tasks.clone(),
            uplink,
            changed,
        }
    }

    /// Takes up the events that an earlier daemon did not deliver.
    pub fn recover(&self) {
        self.log.borrow_mut().recover();
    }

    /// Has an event delivered once, now or when the master is back. Fails if the tag is not this
    /// device's to use, the data is too large, or too many events wait.
    #[cfg(feature = "states")]
    pub fn send(self: &Rc<Self>, tag: &str, data: Map) -> Result<(), String> {
        self.push(None, None, tag, &data.into())
    }

    /// Serves the request `event.send`, which has `tag`, `data` and a random `token`.
    pub async fn serve(
        self: &Rc<Self>,
        caller: Option<Ticket>,
        args: &Map,
    ) -> Result<Value, String> {
        if !self.has_master {
            return Ok(false.into());
        }
        let jid = caller.and_then(|ticket| match ticket {
            Ticket::Issued(_, jid) => Some(jid),
            Ticket::Local(_) => None,
        });
        let token = args.get("token").and_then(Value::as_int).map(i64::cast_unsigned);
        let (tag, data) = (args.str("tag").unwrap_or_default(), args.get("data"));
        self.push(token, jid, tag, data.unwrap_or(&Value::Null))?;
        if !self.uplink.is_up() {
            self.sync().await;
        }
        Ok(true.into())
    }

    fn push(
        self: &Rc<Self>,
        token: Option<u64>,
        jid: Option<Jid>,
        tag: &str,
        data: &Value,
    ) -> Result<(), String> {
        check_agent_tag(&self.id, tag)?;
        let data = pack(data).map_err(|error| error.to_string())?;
        if data.len() > EVENT_BYTES || unpack(&data, EVENT_BYTES).is_err() {
            return Err(format!("an event's data may take {EVENT_BYTES} bytes; send less"));
        }
        self.log.borrow_mut().push(token, jid, tag, &data)?;
        self.changed.raise();
        // On a good link the event is delivered by then, which spares the flash a write.
        if !self.is_sync_planned.replace(true) {
            let events = self.clone();
            self.tasks.spawn(async move {
                async_io::Timer::after(SYNC_DELAY).await;
                events.is_sync_planned.set(false);
                events.sync().await;
            });
        }
        Ok(())
    }

    async fn sync(&self) {
        let (names, folder) = (self.log.borrow_mut().take_unsynced(), self.folder.clone());
        if names.is_empty() {
            return;
        }
        let sync = move || {
            // A file that has gone meanwhile has been delivered, and needs no sync.
            names.iter().flat_map(|name| folder.open(name)).try_for_each(|file| file.sync())?;
            folder.sync()
        };
        if let Err(error) = blocking::unblock(sync).await {
            log::warn!("degraded: a power cut would lose events: {error}");
        }
    }

    /// Makes events of this process's notices, and sends the next batch, if there is one and the link is up.
    pub fn forward(self: &Rc<Self>) {
        for message in notice::take().into_iter().filter(|_| self.has_master) {
            let data = map! { "message" => message }.into();
            // If the event is refused, the notice is still in the agent's log.
            let _ = self.push(None, None, NOTICE_TAG, &data);
        }
        if self.uplink.is_up()
            && let Some(batch) = self.log.borrow_mut().next_batch()
        {
            let message = Message::new(&ToMaster::Events { run: batch.run });
            self.uplink.send(Lane::Ordered, message.with(batch.payload));
        }
    }

    /// The master has stored the last batch.
    pub fn stored(&self) {
        self.log.borrow_mut().stored();
    }

    pub fn link_down(&self) {
        self.log.borrow_mut().link_down();
    }

    pub fn awaits_master(&self) -> bool {
        self.log.borrow().awaits_master()
    }
}
