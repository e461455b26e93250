//! Takes events from jobs and from the daemon itself, and carries them to the master.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pinch_config::Config;
use pinch_proto::events::check_agent_tag;
use pinch_proto::fleet::ToMaster;
use pinch_proto::limits::EVENT_BYTES;
use pinch_proto::{Jid, Lane, Message, Ticket};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use super::device::Device;
use crate::limits::{EVENT_SHARE, SYNC_DELAY};
use crate::outbox::{Blob, Disk, EventLog, Folder};

pub struct Events {
    pub log: RefCell<EventLog<Folder>>,
    folder: Folder,
    is_sync_planned: Cell<bool>,
}

impl Events {
    pub fn new(config: &Config) -> Self {
        let folder = Folder(config.state_dir().join("events"));
        let (most_bytes, run) = (config.outbox_size() / EVENT_SHARE, pinch_link::random());
        let log = EventLog::new(folder.clone(), most_bytes, u64::from_le_bytes(run));
        Self { log: log.into(), folder, is_sync_planned: false.into() }
    }

    async fn sync(&self) {
        let (names, folder) = (self.log.borrow_mut().take_unsynced(), self.folder.clone());
        if names.is_empty() {
            return;
        }
        let sync = move || {
            // A file that has gone meanwhile is delivered.
            names.iter().flat_map(|name| folder.open(name)).try_for_each(|file| file.sync())?;
            folder.sync()
        };
        if let Err(error) = smol::unblock(sync).await {
            log::warn!("degraded: a power cut would lose events: {error}");
        }
    }
}

impl Device {
    /// Has an event delivered once, now or when the master is back. Fails if the tag is not this
    /// device's to use, the data is too large, or too many events wait.
    #[cfg(feature = "states")]
    pub fn send_event(self: &Rc<Self>, tag: &str, data: Map) -> Result<(), String> {
        self.log_event(None, None, tag, &data.into())
    }

    fn log_event(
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
        self.events.log.borrow_mut().push(token, jid, tag, &data)?;
        self.changed.raise();
        // On a good link the event is delivered by then, which spares the flash a write.
        if !self.events.is_sync_planned.replace(true) {
            let device = self.clone();
            self.spawn(async move {
                smol::Timer::after(SYNC_DELAY).await;
                device.events.is_sync_planned.set(false);
                device.events.sync().await;
            });
        }
        Ok(())
    }

    /// Sends the next batch, if there is one and the link is up.
    pub(super) fn forward_events(&self) {
        if self.uplink.borrow().is_some()
            && let Some(batch) = self.events.log.borrow_mut().next_batch()
        {
            let message = Message::new(&ToMaster::Events { run: batch.run });
            self.send(Lane::Ordered, message.with(batch.payload));
        }
    }
}

/// Serves the request `event.send`, which has `tag`, `data` and a random `token`.
pub async fn serve(
    device: &Rc<Device>,
    caller: Option<Ticket>,
    args: &Map,
) -> Result<Value, String> {
    if device.config.is_masterless() {
        return Ok(false.into());
    }
    let jid = caller.and_then(|ticket| match ticket {
        Ticket::Issued(_, jid) => Some(jid),
        Ticket::Local(_) => None,
    });
    let token = args.get("token").and_then(Value::as_int).map(i64::cast_unsigned);
    let (tag, data) = (args.str("tag").unwrap_or_default(), args.get("data"));
    device.log_event(token, jid, tag, data.unwrap_or(&Value::Null))?;
    if device.uplink.borrow().is_none() {
        device.events.sync().await;
    }
    Ok(true.into())
}
