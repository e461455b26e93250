//! Gives the daemon a brief of a state run's return, which it may send in the place of the whole.

use std::fs::File;

use pinch_brief::limits::{BRIEF_BYTES, PACKED_RUN_BYTES};
use pinch_proto::Message;

use super::channel::Channel;
use super::protocol::{Brief, ToDaemon, ToWorker};
use crate::limits::BASE_WAIT;
use crate::outbox::spool::{self, Writer};

/// `command` is the same for jobs with the same function and arguments. Nothing is lost if this
/// fails, as it does when an older daemon hangs up on the question.
pub fn offer(writer: &Writer<File>, command: u32, channel: &mut Channel) -> Option<()> {
    let of =
        Some(writer.progress()).filter(|it| it.written <= PACKED_RUN_BYTES.min(it.capacity))?;
    channel.tell(&ToDaemon::WantsBase { command }).ok()?;
    let mut packed = vec![0; of.written as usize];
    let read = spool::read(writer.file(), of, 0, &mut packed);
    let (base, marks) = loop {
        if let ToWorker::Base { base, marks } = channel.receive(Some(BASE_WAIT), |it, _| it).ok()? {
            break (base, marks?);
        }
    };
    read.ok().filter(|_| crc32fast::hash(&packed) == of.checksum)?;
    let (mut brief, marks) = pinch_brief::run::tell(&packed, &marks).ok()?;
    // A brief also costs the ticket of its base, which takes at most 20 bytes.
    if brief.len() + 20 >= packed.len().min(BRIEF_BYTES) {
        brief.clear();
    }
    let told = ToDaemon::Brief(Brief { of, command, base, marks });
    channel.send(Message::new(&told).with(brief)).ok()
}
