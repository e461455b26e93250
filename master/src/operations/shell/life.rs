//! A session from its opening to its end, whether or not a client is attached.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use event_listener::Event;
use pinch_session::record::{Exit, Purpose, Record};

use super::privilege;
use super::recordings::Recording;
use crate::agents::{Attachment, Detached};
use crate::limits::{ENDED_SHELLS, SHELL_PRESENCE_POLL};
use crate::operations::{Action, Operations, Principal};
use crate::store::{AuditRow, ShellRow};

pub(super) struct Shell {
    pub row: ShellRow,
    pub purpose: Purpose,
    pub recording: Option<Recording>,
    /// What the device has said of the end of its work.
    pub exit: Cell<Option<Exit>>,
    /// Counts its attachments. Only the newest goes on.
    turn: Cell<u64>,
    /// When it counts as abandoned; `None` while it is joined to its device.
    deadline: Cell<Option<Duration>>,
    /// For the audit log, once it has ended.
    outcome: RefCell<Option<Result<String, String>>>,
    changed: Event,
}

impl Shell {
    pub fn belongs_to(&self, principal: &Principal) -> bool {
        principal.is_owner() || principal.account_name() == self.row.account
    }

    pub fn action(&self) -> Action<'_> {
        let targets = std::slice::from_ref(&self.row.agent);
        Action::Use { privilege: privilege(&self.purpose), targets, detail: &self.row.what }
    }

    pub fn is_joined(&self) -> bool {
        self.deadline.get().is_none()
    }

    fn has_ended(&self) -> bool {
        self.outcome.borrow().is_some()
    }

    pub fn set_deadline(&self, deadline: Option<Duration>) {
        self.deadline.set(deadline);
        self.changed.notify(usize::MAX);
    }

    /// Ends the attachment that there is, and gives the next its number.
    pub fn next_turn(&self) -> u64 {
        self.turn.update(|turn| turn + 1);
        self.changed.notify(usize::MAX);
        self.turn.get()
    }

    pub fn is_turn_of(&self, turn: u64) -> bool {
        self.turn.get() == turn && !self.has_ended()
    }

    pub async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.listen().await;
        }
    }
}

impl Operations {
    /// Takes up the sessions that were open when the master stopped.
    pub fn keep_shells(self: &Rc<Self>, rows: Vec<ShellRow>) {
        for row in rows {
            match Purpose::unpack(&row.purpose) {
                Some(purpose) => drop(self.keep_shell(row, purpose, self.config.shell_linger())),
                None => self.file_shell(row, None),
            }
        }
    }

    /// It is abandoned unless it is joined within `patience`.
    pub(super) fn keep_shell(
        self: &Rc<Self>,
        row: ShellRow,
        purpose: Purpose,
        patience: Duration,
    ) -> Rc<Shell> {
        let shell = Rc::new(Shell {
            recording: row.recorded.map(|_| self.recording_of(&row, &purpose)),
            row,
            purpose,
            exit: Cell::new(None),
            turn: Cell::new(0),
            deadline: Some(self.runtime.now().saturating_add(patience)).into(),
            outcome: RefCell::new(None),
            changed: Event::new(),
        });
        self.shells.open.borrow_mut().insert(shell.row.id, shell.clone());
        self.runtime.spawn(self.clone().see_out(shell.clone()));
        shell
    }

    /// Only the first outcome counts.
    pub(super) fn end_shell(&self, shell: &Shell, outcome: Result<String, String>) {
        if self.shells.open.borrow_mut().remove(&shell.row.id).is_some() {
            let (Ok(why) | Err(why)) = &outcome;
            let mut ended = self.shells.ended.borrow_mut();
            ended.truncate(ENDED_SHELLS - 1);
            ended.push_front((shell.row.id, why.clone()));
            shell.outcome.replace(Some(outcome));
            shell.changed.notify(usize::MAX);
        }
    }

    async fn see_out(self: Rc<Self>, shell: Rc<Shell>) {
        let runtime = &self.runtime;
        while !shell.has_ended() {
            let deadline = shell.deadline.get();
            let changed = shell.until(|| shell.has_ended() || shell.deadline.get() != deadline);
            let left = deadline.map_or(Duration::MAX, |at| at.saturating_sub(runtime.now()));
            if runtime.within(left, changed).await.is_none() {
                self.end_shell(&shell, Ok("its client or its link was away for too long".into()));
            }
        }
        self.close_books(&shell).await;
        // After that time the device ends the session by itself.
        runtime.within(self.config.shell_linger(), self.hang_up(&shell)).await;
    }

    /// The link may be dead and not known to be, so this goes on until the device has let go.
    async fn hang_up(&self, shell: &Shell) {
        while let Ok(attachment) = self.reach(shell, false).await {
            attachment.send(opening(&[Record::HangUp])).await;
            let detached = loop {
                if let Err(detached) = attachment.receive(&mut Vec::new()).await {
                    break detached;
                }
            };
            if !matches!(detached, Detached::Cut) {
                return;
            }
        }
    }

    async fn close_books(self: &Rc<Self>, shell: &Shell) {
        let (mut row, outcome) = (shell.row.clone(), shell.outcome.borrow().clone());
        let outcome = outcome.unwrap_or(Ok(String::new()));
        let recorded = self.finish_recording(shell).await;
        let (Ok(why) | Err(why)) = &outcome;
        let remark = match recorded {
            Some((_, true)) => "; recorded",
            Some((_, false)) => "; its recording is not whole",
            None => "",
        };
        let seconds = self.runtime.unix_micros().saturating_sub(row.started).max(0) / 1_000_000;
        row.outcome = format!("{why}{remark}");
        log::info!("session {} on {} has ended: {}", row.id, row.agent, row.outcome);
        // The stamp makes it the row of the opening, which keeps all but the outcome.
        let audited = AuditRow {
            stamp: row.started,
            user: row.user.clone(),
            via: row.account.split(':').next().unwrap_or_default().into(),
            action: privilege(&shell.purpose).into(),
            function: row.what.clone(),
            ids: row.agent.to_string(),
            ..AuditRow::default()
        };
        let detail = format!("session {}, after {seconds} s: {}", row.id, row.outcome);
        self.audit.write(audited, if outcome.is_ok() { "succeeded" } else { "failed" }, &detail);
        self.file_shell(row, recorded.map(|(bytes, _)| bytes));
    }

    /// Waits for the session's device, and opens a stream to it.
    pub(super) async fn reach(&self, shell: &Shell, may_start: bool) -> Result<Attachment, String> {
        loop {
            if let Some(way) = self.way_to(&shell.row.agent)? {
                return Ok(self.agents.attach(
                    way,
                    shell.row.id.0,
                    shell.purpose.kind(),
                    may_start,
                ));
            }
            self.runtime.sleep(SHELL_PRESENCE_POLL).await;
        }
    }
}

/// The master's own records, which come first in an attachment.
pub(super) fn opening(records: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    records.iter().for_each(|record| record.write(&mut bytes));
    bytes
}
