//! A device's events, which it keeps and sends again until it hears that they are stored.

use std::collections::VecDeque;

use pinch_proto::Message;
use pinch_proto::events::Sent;
use pinch_proto::fleet::ToMaster;
use pinch_value::map;
use pinch_value::pack::pack;

struct Kept {
    run: u64,
    sequence: u64,
    tag: &'static str,
    number: u64,
}

#[derive(Default)]
pub struct Events {
    unstored: VecDeque<Kept>,
    run: u64,
    sequence: u64,
    /// How many are in the batch that the master has yet to answer on this connection.
    in_flight: usize,
}

impl Events {
    pub fn begin_run(&mut self, run: u64) {
        (self.run, self.sequence) = (run, 0);
    }

    pub fn link_up(&mut self) {
        self.in_flight = 0;
    }

    pub fn fire(&mut self, tag: &'static str, number: u64) {
        self.sequence += 1;
        self.unstored.push_back(Kept { run: self.run, sequence: self.sequence, tag, number });
    }

    pub fn next_batch(&mut self) -> Option<Message> {
        let run = self.unstored.front().filter(|_| self.in_flight == 0)?.run;
        let mut payload = Vec::new();
        for Kept { sequence, tag, number, .. } in
            self.unstored.iter().take_while(|it| it.run == run)
        {
            let data = pack(&map! { "number" => *number }.into()).expect("a number packs");
            let event = Sent { sequence: *sequence, jid: None, tag, data: &data };
            payload = postcard::to_extend(&event, payload).expect("an event encodes");
            self.in_flight += 1;
        }
        Some(Message::new(&ToMaster::Events { run }).with(payload))
    }

    pub fn stored(&mut self) {
        self.unstored.drain(..std::mem::take(&mut self.in_flight));
    }

    pub fn is_empty(&self) -> bool {
        self.unstored.is_empty()
    }
}
