//! Any bytes, cut anywhere, give the same frames or the same fault, and no message panics.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{Fault, Incoming, Link, StreamId, control, decode, fleet};

type Arrival = (Option<StreamId>, Vec<u8>);

fn read(bytes: &[u8], piece_bytes: usize) -> (Vec<Arrival>, Option<Fault>) {
    let (mut link, mut plain, mut arrivals) = (Link::local(0), [0; FRAME_BYTES], Vec::new());
    for mut piece in bytes.chunks(piece_bytes) {
        loop {
            match link.receive(Duration::ZERO, &mut piece, &mut plain) {
                Ok(Some(Incoming::Message(bytes))) => arrivals.push((None, bytes.into())),
                Ok(Some(Incoming::Data(stream, bytes))) => {
                    arrivals.push((Some(stream), bytes.into()));
                }
                Ok(None) => break,
                Err(fault) => return (arrivals, Some(fault)),
            }
        }
    }
    (arrivals, None)
}

fuzz_target!(|input: &[u8]| {
    let [cut, bytes @ ..] = input else { return };
    let whole = read(bytes, usize::MAX);
    assert_eq!(read(bytes, 1 + usize::from(*cut)), whole);
    for (_, message) in whole.0 {
        let _ = format!(
            "{:?} {:?} {:?} {:?}",
            decode::<fleet::ToAgent>(&message),
            decode::<fleet::ToMaster>(&message),
            decode::<control::ToCommand>(&message),
            decode::<control::ToMaster>(&message),
        );
        let _ = decode::<fleet::Hello>(&message);
        // A ticket from a peer is printed, and names a file.
        if let Ok((fleet::ToMaster::Offer { ticket, .. }, _)) = decode(&message) {
            assert!(ticket.to_string().bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-'));
        }
    }
});
