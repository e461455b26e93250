//! What a member and the coordinator say on the link between them.
//!
//! The order of the variants and fields, here and in [`messages`](crate::messages), is the format.
//! A released one is never edited, since an upgrade leaves masters of two versions side by side.
//! To say something new, add a variant at the end, raise [`VERSION`], and send it only to a master
//! whose `Join` or `Joined` has that version.

use async_channel::{Receiver, Sender};
use pinch_value::Map;
use serde::{Deserialize, Serialize};

use crate::fleet::keyring::KeySet;
use crate::messages::{ToCoordinator, ToGateway, codec};

pub const VERSION: u32 = 1;

/// The oldest version that this master can work with.
pub const OLDEST_VERSION: u32 = 1;

/// From the member that has dialled.
#[derive(Serialize, Deserialize)]
pub enum Up {
    /// The first message. `term` is the one that the store has named this master for.
    Join {
        version: u32,
        name: String,
        term: u64,
        keys: KeySet,
    },
    /// In the place of `Join`: asks whether the other can reach the store.
    Probe,
    Beat,
    Gateway(ToCoordinator),
    /// It has announced every connection that it had when it joined.
    Announced,
    /// Whether it is sending its agents to other masters.
    Draining(bool),
    Described(u64, #[serde(with = "codec")] Map),
}

/// From the master that has been dialled.
#[derive(Serialize, Deserialize)]
pub enum Down {
    /// The member's connections go by this gateway number on this link.
    Joined {
        version: u32,
        gateway: u16,
    },
    Refused(String),
    Probed {
        has_store: bool,
    },
    Beat,
    Coordinator(ToGateway),
    Keys(KeySet),
    Drain(bool),
    /// Answered with `Described` under the same number.
    Describe(u64),
}

/// One end of a link. Messages keep their order. Dropping it closes the link.
///
/// Sending never waits: whatever carries the messages bounds them, by closing the link. A master's
/// link to itself has no carrier, and each end takes all that waits in each of its turns.
pub struct Line<Out, In> {
    pub out: Sender<Out>,
    pub incoming: Receiver<In>,
}

impl<Out, In> Line<Out, In> {
    pub fn pair() -> (Self, Line<In, Out>) {
        let ((out, taken), (given, incoming)) =
            (async_channel::unbounded(), async_channel::unbounded());
        (Self { out, incoming }, Line { out: given, incoming: taken })
    }

    pub fn send(&self, message: Out) {
        let _ = self.out.try_send(message);
    }
}

impl<Out, In> Drop for Line<Out, In> {
    /// Clones of `out` do not keep it open.
    fn drop(&mut self) {
        self.out.close();
    }
}

/// Why a master of this version cannot work with this one, if so.
pub(super) fn check_version(version: u32) -> Result<(), String> {
    if version < OLDEST_VERSION {
        return Err(format!(
            "it speaks version {version} between masters, and {OLDEST_VERSION} is the oldest that \
             will do; upgrade it"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pinch_proto::fleet::ToAgent;
    use pinch_proto::keys::PublicKey;
    use pinch_proto::{InstanceId, Jid, Lane, Status, Ticket};
    use pinch_value::map;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::messages::*;
    use crate::store::{Body, EventRow, Labels, Report};

    /// The bytes of these messages, each of which must read back as what writes the same again.
    fn written<M: Serialize + DeserializeOwned>(messages: Vec<M>) -> Vec<String> {
        let hex = |message: M| {
            let bytes = postcard::to_allocvec(&message).unwrap();
            let read: M = postcard::from_bytes(&bytes).unwrap();
            assert_eq!(postcard::to_allocvec(&read).unwrap(), bytes);
            bytes.iter().map(|byte| format!("{byte:02x}")).collect()
        };
        messages.into_iter().map(hex).collect()
    }

    /// If this fails, masters of the last version cannot read this one's messages.
    #[test]
    fn the_format_is_that_of_version_1() {
        let (id, second) = (ConnectionId { gateway: 1, serial: 2 }, Duration::from_secs(1));
        let caller = Caller {
            id: "pi".parse().unwrap(),
            key: PublicKey([0; 32]),
            address: [10, 0, 0, 1].into(),
            instance: Some(InstanceId(3)),
            capabilities: Default::default(),
            token: None,
            version: "1".into(),
            clock_skew: -1,
            grains_checksum: 4,
        };
        let earlier = Earlier { age: second, reached: Reached::Present };
        let report = Report { status: Status::returned(1), body: Body::Inline([9].into()) };
        let result = JobResult { ticket: Ticket::Local(5), durable: true, about: vec![6], report };
        let event = EventRow { tag: "t".into(), data: Some(vec![7]), ..EventRow::default() };
        let request = Question::Request { name: "r".into(), args: map! { "k" => 1 } };
        let from = |message| Up::Gateway(ToCoordinator::From(id, message));
        let up = vec![
            Up::Gateway(ToCoordinator::Announced(id, caller.into(), earlier)),
            from(FromAgent::Result(result)),
            from(FromAgent::Events { run: 1, events: Some(vec![(2, event)]) }),
            from(FromAgent::Ask(8, request)),
            from(FromAgent::Waits(Wait::Cap)),
            Up::Described(1, map! {}),
        ];
        let labels = Labels::new(&map! { "a" => "b" }).unwrap();
        let facts = Facts { grains: [1].into(), labels, ..Facts::default() };
        let (message, payload) = (ToAgent::Stop { jid: Jid(3) }, Some([4].into()));
        let to = |order| Down::Coordinator(ToGateway::ToMany(vec![id], order));
        let down = vec![
            Down::Joined { version: 1, gateway: 2 },
            Down::Coordinator(ToGateway::Answer(8, Answer::Facts(facts))),
            Down::Coordinator(ToGateway::Answer(8, Answer::Return(None))),
            to(ToConnection::Send { lane: Lane::Urgent, message, payload }),
            to(ToConnection::Close("why")),
            to(ToConnection::Allow(Allowance::default())),
            Down::Describe(1),
        ];
        let version_1 = [
            "030401020270690000000000000000000000000000000000000000000000000000000000000000000a0000010103000001310104010003",
            "0301010206010501010600020000000109",
            "030101020901010102017400000000010107",
            "030101020a08040172081c0805016b020209",
            "030101020d01",
            "060103080809",
            "000102",
            "040208020101092008050161050162090000",
            "0402080700",
            "040101010201010603010104",
            "040101010204",
            "0401010102060000",
            "0701",
        ];
        assert_eq!([written(up), written(down)].concat(), version_1);
    }
}
