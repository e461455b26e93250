use std::time::Duration;

use pinch_proto::control::ToMaster;
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{Incoming, Lane, Link, Message, NoBulk, decode};

#[test]
fn a_frame_is_read_wherever_the_reads_cut_it() {
    // Any two of these bytes would be too long a length.
    let payload = [0xff; 40];
    let (mut sender, mut plain) = (Link::local(0), Box::new([0; _]));
    sender.send(Lane::Ordered, Message::new(&ToMaster::Bytes).with(payload)).unwrap();
    let mut wire = vec![0; FRAME_BYTES + 2];
    let length = sender.transmit(Duration::ZERO, &mut NoBulk, &mut plain, &mut wire).unwrap();
    for cut in 1..length {
        let (mut receiver, (mut head, mut tail)) = (Link::local(0), wire[..length].split_at(cut));
        assert!(receiver.receive(Duration::ZERO, &mut head, &mut plain).unwrap().is_none());
        let incoming = receiver.receive(Duration::ZERO, &mut tail, &mut plain).unwrap();
        let Some(Incoming::Message(bytes)) = incoming else { panic!("nothing at {cut}") };
        assert_eq!(decode(bytes).unwrap(), (ToMaster::Bytes, &payload[..]));
    }
}
