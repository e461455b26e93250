//! Which sessions are recorded, how long their recordings are kept, and who may replay them.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pinch_proto::fleet::SessionKind;
use pinch_session::record::{Purpose, Size};
use pinch_value::map;

use super::casts::Place;
use super::life::Shell;
use super::recorder::{Recorder, Shown};
use crate::limits::RECORDINGS;
use crate::operations::{Action, Operations, Principal, Refusal, Request};
use crate::store::{ShellId, ShellRow, Write};

pub(super) struct Recording {
    recorder: Arc<Mutex<Recorder>>,
    has_failed: Cell<bool>,
}

/// The request for a session's recording, as far as it has got. Reading the answer blocks.
pub struct ReplayShell(pub ShellId);

impl Request for ReplayShell {
    type Response = Box<dyn Read + Send>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Self::Response, Refusal> {
        let Self(id) = self;
        let found = operations.recordings().await?.into_iter().find(|row| row.id == id);
        let row = found.filter(|row| principal.sees(&row.agent));
        let row = row.ok_or_else(|| format!("there is no recording of session {id}"))?;
        let (targets, detail) = (std::slice::from_ref(&row.agent), &id.to_string());
        operations.pass(principal, Action::Use { privilege: "recordings", targets, detail })?;
        let place = operations.place_of_cast(id);
        let opened = operations.runtime.unblock(move || place.read()).await;
        Ok(opened.map_err(|error| format!("cannot read the recording: {error}"))?)
    }
}

impl Operations {
    pub(super) fn records(&self, kind: SessionKind) -> bool {
        match kind {
            SessionKind::Terminal => {
                self.config.shell_record() || self.config.shell_record_required()
            }
            // Otherwise `sh -i` on pipes would be a shell that is not recorded.
            SessionKind::Command => self.config.shell_record_required(),
            SessionKind::Forward | SessionKind::Pull => false,
        }
    }

    pub(super) fn must_record(&self, shell: &Shell) -> bool {
        self.config.shell_record_required() && self.records(shell.purpose.kind())
    }

    fn place_of_cast(&self, id: ShellId) -> Place {
        Place::of(id, &self.config.state_dir(), self.blobs.shared())
    }

    pub(super) fn recording_of(&self, row: &ShellRow, purpose: &Purpose) -> Recording {
        let terminal =
            if let Purpose::Program { terminal, .. } = purpose { terminal.as_ref() } else { None };
        let size = terminal.map_or(Size { columns: 80, rows: 24 }, |terminal| terminal.size);
        let header = map! {
            "version" => 2,
            "width" => u32::from(size.columns),
            "height" => u32::from(size.rows),
            "timestamp" => row.started / 1_000_000,
            "title" => format!("{} on {}, {}", row.user, row.agent, row.what),
            "env" => map! { "TERM" => terminal.map_or("dumb", |terminal| &terminal.name) },
        };
        let most_bytes = self.config.shell_record_size() / 4;
        let recorder =
            Recorder::new(self.place_of_cast(row.id), header, terminal.is_none(), most_bytes);
        Recording { recorder: Arc::new(recorder.into()), has_failed: Cell::new(false) }
    }

    /// `None` for a session that is not recorded.
    async fn with_recorder<T: Send + 'static>(
        &self,
        shell: &Shell,
        work: impl FnOnce(&mut Recorder) -> T + Send + 'static,
    ) -> Option<T> {
        let recorder = shell.recording.as_ref()?.recorder.clone();
        let work = move || work(&mut recorder.lock().unwrap_or_else(PoisonError::into_inner));
        Some(self.runtime.unblock(work).await)
    }

    /// An error means that the session must not go on.
    pub(super) async fn record(&self, shell: &Shell, shown: Vec<Shown>) -> Result<(), String> {
        let is_required = self.must_record(shell);
        let Some(recording) =
            shell.recording.as_ref().filter(|it| is_required || !it.has_failed.get())
        else {
            return Ok(());
        };
        let micros = self.runtime.unix_micros().saturating_sub(shell.row.started).max(0);
        let (time, blobs) = (Duration::from_micros(micros.unsigned_abs()), self.blobs.clone());
        let add = move |recorder: &mut Recorder| {
            let room = blobs.room().map_or(u64::MAX, |room| room.free.saturating_sub(room.reserve));
            recorder.add(time, &shown, room)
        };
        let Some(Err(error)) = self.with_recorder(shell, add).await else { return Ok(()) };
        log::warn!("session {} cannot be recorded: {error}", shell.row.id);
        recording.has_failed.set(true);
        match is_required {
            true => Err(format!("the master must record it, and cannot: {error}")),
            false => Ok(()),
        }
    }

    pub(super) async fn has_recorded(&self, shell: &Shell) -> bool {
        self.with_recorder(shell, Recorder::has_output).await.unwrap_or_default()
    }

    /// Gives the recording's size, and whether it is whole.
    pub(super) async fn finish_recording(&self, shell: &Shell) -> Option<(u64, bool)> {
        self.with_recorder(shell, Recorder::finish).await
    }

    /// Stores that a session has ended. Its row stays only for as long as its recording does.
    pub(super) fn file_shell(self: &Rc<Self>, row: ShellRow, recorded: Option<u64>) {
        if recorded.is_none() {
            return drop(self.store.write([Write::DeleteShell(row.id)]));
        }
        let ended = Some(self.runtime.unix_micros());
        let row = ShellRow { purpose: Vec::new(), ended, recorded, ..row };
        self.store.write([Write::PutShell(row.into())]);
        self.runtime.spawn(self.clone().prune_recordings());
    }

    async fn prune_recordings(self: Rc<Self>) {
        let mut ended = self.store.current().await.shells(true).await.unwrap_or_default();
        ended.sort_by_key(|row| row.ended);
        let mut bytes = 0;
        for (count, row) in ended.into_iter().rev().enumerate() {
            bytes += row.recorded.unwrap_or_default();
            if bytes > self.config.shell_record_size()
                || count >= RECORDINGS
                || row.recorded == Some(0)
            {
                let place = self.place_of_cast(row.id);
                self.runtime.unblock(move || place.remove()).await;
                self.store.write([Write::DeleteShell(row.id)]);
            }
        }
    }

    /// Of open and of ended sessions, oldest first.
    pub(in crate::operations) async fn recordings(&self) -> Result<Vec<ShellRow>, String> {
        let store = self.store.current().await;
        // In this order, one that ends meanwhile is read twice and not missed.
        let (open, mut all) = (store.shells(false).await?, store.shells(true).await?);
        all.extend(open.into_iter().filter(|row| row.recorded.is_some()));
        all.sort_by_key(|row| row.started);
        all.dedup_by_key(|row| row.id);
        Ok(all)
    }
}
