//! Takes in a file that `pinch-cp` is sending.

use pinch_proto::control::ToMaster;

use super::Inbox;
use super::answer::Reply;
use crate::limits::READ_BYTES;
use crate::operations::{Lease, Principal, Refusal, Stage};

pub(super) async fn receive(
    reply: &mut Reply<'_>,
    principal: &Principal,
    inbox: &Inbox,
) -> Result<Lease, Refusal> {
    let mut upload = reply.control.operations.execute(principal, Stage).await;
    let (mut buffer, mut more) = (Vec::new(), true);
    // After a failure the rest is still read, so that the command gets to hear of it.
    while more {
        let (message, bytes) = inbox.next(reply.connection).await;
        more = message == ToMaster::Bytes;
        buffer.extend(bytes);
        if buffer.len() >= 4 * READ_BYTES || !more {
            let bytes = std::mem::take(&mut buffer);
            if let Ok(sound) = upload {
                upload = sound.append(bytes).await;
            }
        }
    }
    let (lease, staged) = upload?.finish();
    reply.answer(staged.into()).await.map(|()| lease)
}
