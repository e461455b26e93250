//! The master's end of the streamed returns on one connection, and its return files.

use std::collections::BTreeMap;

use pinch_master::jobs::{Body, JobResult, Report};
use pinch_master::store::returns;
use pinch_proto::fleet::{Setback, ToAgent};
use pinch_proto::{AgentId, Status, StreamId, Ticket};

use crate::scene::{Scene, Verdict, ensure};

const WINDOW_BYTES: u64 = 128 * 1024;

/// The durable part of each file.
pub type Files = BTreeMap<String, Vec<u8>>;

pub struct End {
    pub length: u64,
    pub checksum: u32,
    pub status: Status,
}

struct Stream {
    ticket: Ticket,
    durable: bool,
    name: String,
    unsynced: Vec<u8>,
    arrived: u64,
    credit: u64,
    end: Option<End>,
}

#[derive(Default)]
pub struct Intake {
    streams: BTreeMap<StreamId, Stream>,
    pub replies: Vec<ToAgent>,
}

impl Intake {
    pub fn open(
        &mut self,
        stream: StreamId,
        (agent, ticket, attempt): (&AgentId, Ticket, u32),
        durable: bool,
        files: &mut Files,
        scene: &mut Scene,
    ) {
        let name = returns::name(agent, ticket, attempt);
        let offset = files.entry(name.clone()).or_default().len() as u64;
        if offset > 0 {
            scene.count("resumed streams", agent);
        }
        let (unsynced, credit) = (Vec::new(), offset + WINDOW_BYTES);
        let open = Stream { ticket, durable, name, unsynced, arrived: offset, credit, end: None };
        self.streams.insert(stream, open);
        self.replies.push(ToAgent::Resume { stream, offset });
        self.replies.push(ToAgent::Credit { stream, offset: credit });
    }

    pub fn data(&mut self, stream: StreamId, bytes: &[u8]) -> Verdict {
        let Some(open) = self.streams.get_mut(&stream) else { return Ok(()) };
        open.arrived += bytes.len() as u64;
        ensure!(open.arrived <= open.credit, "a bound is exceeded: data is past its credit");
        open.unsynced.extend_from_slice(bytes);
        Ok(())
    }

    pub fn end(&mut self, stream: StreamId, end: End) {
        if let Some(open) = self.streams.get_mut(&stream) {
            open.end = Some(end);
        }
    }

    pub fn close(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
    }

    /// The disk has no room for what has arrived.
    pub fn put_off(&mut self) {
        let waiting = self.streams.extract_if(.., |_, open| !open.unsynced.is_empty());
        self.replies
            .extend(waiting.map(|(stream, _)| ToAgent::Reset { stream, why: Setback::Later }));
    }

    /// Makes what has arrived durable, and gives the returns that are now whole.
    pub fn sync(&mut self, files: &mut Files, scene: &mut Scene) -> Vec<JobResult> {
        for (&stream, open) in self.streams.iter_mut().filter(|(_, it)| !it.unsynced.is_empty()) {
            files.entry(open.name.clone()).or_default().append(&mut open.unsynced);
            open.credit = open.arrived + WINDOW_BYTES;
            self.replies.push(ToAgent::Ack { stream, offset: open.arrived });
            self.replies.push(ToAgent::Credit { stream, offset: open.credit });
        }
        let mut results = Vec::new();
        for (stream, open) in self.streams.extract_if(.., |_, open| open.end.is_some()) {
            let Stream { ticket, durable, name, end: Some(end), .. } = open else { continue };
            let (length, file) = (end.length, &files[&name]);
            if (length, end.checksum) == (file.len() as u64, crc32fast::hash(file)) {
                let report = Report { status: end.status, body: Body::File { name, length } };
                results.push(JobResult { ticket, durable, about: Vec::new(), report });
            } else {
                scene.count("damaged streams", &ticket);
                files.remove(&name);
                self.replies.push(ToAgent::Reset { stream, why: Setback::Damaged });
            }
        }
        results
    }
}
