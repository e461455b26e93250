//! Carries a session's bytes between one client and the device, and looks at them as they pass.

use std::rc::Rc;
use std::time::Duration;

use pinch_session::limits::{PIECE_BYTES, PROBLEM_BYTES};
use pinch_session::record::{Decoder, Exit, Piece, Record};
use smol::future::or;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::life::{Shell, opening};
use super::recorder::Shown;
use crate::agents::{Attachment, Detached};
use crate::operations::{Operations, Principal};
use crate::store::ShellId;

/// `Ok` if only this attachment is over. An error ends the session.
type Carried = Result<(), String>;

/// A client's turn at a session. It ends any earlier one.
pub struct Attached {
    operations: Rc<Operations>,
    principal: Principal,
    shell: Rc<Shell>,
    turn: u64,
    may_start: bool,
}

impl Attached {
    pub(super) fn new(
        operations: &Rc<Operations>,
        principal: &Principal,
        shell: Rc<Shell>,
        may_start: bool,
    ) -> Self {
        let (operations, principal) = (operations.clone(), principal.clone());
        let attached = Self { operations, principal, turn: shell.next_turn(), shell, may_start };
        attached.let_go();
        attached
    }

    pub fn id(&self) -> ShellId {
        self.shell.row.id
    }

    pub fn is_recorded(&self) -> bool {
        self.shell.recording.is_some()
    }

    /// How long the session lasts without an attachment.
    pub fn linger(&self) -> Duration {
        self.operations.config.shell_linger()
    }

    /// The time until the session is abandoned starts, unless it is running already.
    fn let_go(&self) {
        if self.shell.is_joined() {
            self.shell
                .set_deadline(Some(self.operations.runtime.now().saturating_add(self.linger())));
        }
    }

    /// Carries the records of a client's `Endpoint` both ways, waiting for the device if it is away.
    /// When this returns the client should resume, and is then told if the session is over.
    pub async fn join(
        self,
        from_client: impl AsyncRead + Unpin,
        to_client: impl AsyncWrite + Unpin,
    ) {
        let Self { operations, principal, shell, .. } = &self;
        let replaced = async {
            shell.until(|| !shell.is_turn_of(self.turn)).await;
            Ok(())
        };
        let withdrawn = async {
            operations.withdrawn(principal, shell.action()).await;
            Err("its user's login has ended, or has lost the grant".into())
        };
        if let Err(why) = or(replaced, or(withdrawn, self.carry(from_client, to_client))).await {
            operations.end_shell(shell, Err(why));
        }
    }

    async fn carry(
        &self,
        mut from_client: impl AsyncRead + Unpin,
        to_client: impl AsyncWrite + Unpin,
    ) -> Carried {
        let Self { operations, shell, .. } = self;
        // Output that started again at offset 0 would pass for what is recorded already.
        let may_start = self.may_start && !operations.has_recorded(shell).await;
        let (mut piece, mut early) = (vec![0; PIECE_BYTES], 0);
        // While the device is awaited, keep what the client sends, and notice if it leaves.
        let has_left = async {
            while let Ok(length @ 1..) = from_client.read(&mut piece[early..]).await {
                early += length;
            }
            None
        };
        let reached = or(async { Some(operations.reach(shell, may_start).await) }, has_left).await;
        let Some(attachment) = reached.transpose()? else { return Ok(()) };
        let linger_millis = self.linger().as_millis().try_into().unwrap_or(u64::MAX);
        let open = Record::Open { purpose: shell.purpose.clone(), linger_millis };
        let down = async {
            attachment.send(opening(&[open])).await;
            let (mut decoder, mut length) = (Decoder::default(), early);
            loop {
                self.look_at_input(&mut decoder, &piece[..length]).await?;
                attachment.send(piece[..length].into()).await;
                length = from_client.read(&mut piece).await.unwrap_or_default();
                if length == 0 {
                    return Ok(());
                }
            }
        };
        or(down, self.carry_up(&attachment, to_client)).await
    }

    async fn look_at_input(&self, decoder: &mut Decoder, mut wire: &[u8]) -> Carried {
        let mut resized = None;
        while let Some(piece) =
            decoder.next(&mut wire).map_err(|it| format!("from its client, {it}"))?
        {
            if let Piece::Record(Record::Size(size)) = piece {
                resized = Some(Shown::Size(size));
            }
        }
        let Some(resized) = resized else { return Ok(()) };
        self.operations.record(&self.shell, vec![resized]).await
    }

    async fn carry_up(
        &self,
        attachment: &Attachment,
        mut to_client: impl AsyncWrite + Unpin,
    ) -> Carried {
        let Self { operations, shell, .. } = self;
        let (mut decoder, mut bytes) = (Decoder::default(), Vec::new());
        loop {
            match attachment.receive(&mut bytes).await {
                Ok(()) if !shell.is_joined() => shell.set_deadline(None),
                Ok(()) => {}
                Err(Detached::Cut | Detached::Released) => return Ok(()),
                Err(Detached::Refused(why)) => {
                    return Err(format!("{} says: {why:.PROBLEM_BYTES$}", shell.row.agent));
                }
            }
            let (mut wire, mut shown) = (&bytes[..], Vec::new());
            while let Some(piece) =
                decoder.next(&mut wire).map_err(|it| format!("from its device, {it}"))?
            {
                match piece {
                    Piece::Bytes { channel, offset, bytes } if self.is_recorded() => {
                        shown.push(Shown::Bytes { channel, offset, bytes: bytes.into() });
                    }
                    Piece::Record(Record::Exit(Exit { code, problem })) => {
                        shell.exit.set(Some(Exit::failed(code, problem)));
                    }
                    _ => {}
                }
            }
            // Nothing is shown before it is recorded.
            if !shown.is_empty() {
                operations.record(shell, shown).await?;
            }
            if to_client.write_all(&bytes).await.is_err() {
                return Ok(());
            }
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if self.shell.is_turn_of(self.turn) {
            self.let_go();
        }
    }
}
