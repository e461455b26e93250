//! Decides whether a run's changes are kept.

use std::io;
use std::time::Duration;

use crate::limits::TICKS;
use crate::log::{Log, Shelf};
use crate::record::{Record, Terms};
use crate::restore::Account;

/// What a trial asks of the device, other than its disk. Errors are words for the operator.
pub trait Device {
    /// A steady clock, which may start afresh at a boot.
    fn now(&self) -> Duration;
    fn boot(&self) -> String;
    /// Whether the master has welcomed a connection that was dialled after `since`. It may wait a
    /// moment, and is called again and again.
    fn connect(&self, since: Duration) -> Result<(), String>;
    fn check_health(&self, terms: &Terms) -> Result<(), String>;
    /// Does what a [`Call`](crate::Call) says.
    fn perform(&self, action: &[u8]) -> Result<(), String>;
}

fn unlogged(error: io::Error) -> String {
    format!("the undo log cannot be written: {error}")
}

impl Log {
    /// Says that every step has succeeded. From here on, power loss does not cost the run.
    pub fn end(&mut self, waited: Duration) {
        // The time that steps have waited for the master counts against the wait for a fresh
        // connection.
        self.add(&Record::Spent(waited));
        if let Err(error) = self.append(&Record::Ended) {
            self.condemn(&unlogged(error));
        }
    }

    /// Decides against a run that has not been decided.
    pub fn condemn(&mut self, why: &str) {
        if !self.is_confirmed && self.undoing.is_none() {
            let _ = self.append(&Record::Undoing(why.into()));
        }
    }

    /// Why the run is being undone, if it is.
    pub fn undoing(&self) -> Option<&str> {
        self.undoing.as_deref()
    }

    /// Has `job` undo a run, even one whose changes were kept. No other log may be open.
    pub fn revoke(&mut self, job: &str, why: &str) -> io::Result<()> {
        self.move_to(Shelf::Open)?;
        self.add(&Record::Undoing(why.into()));
        let _ = self.append(&Record::Begun(Terms { job: job.into(), ..self.terms.clone() }));
        Ok(())
    }

    /// For a run that has paused for a reboot, and is to go on only if it can still connect.
    pub fn after_reboot(&mut self, device: &dyn Device) {
        if self.undoing.is_none() && self.has_changes() {
            match self.await_connection(device) {
                Ok(()) => self.add(&Record::Spent(Duration::ZERO)),
                Err(why) => self.condemn(&format!("after the reboot, {why}")),
            }
        }
    }

    pub fn has_changes(&self) -> bool {
        self.can_undo || !self.lasting.is_empty() || self.is_damaged
    }

    /// Takes the run from wherever it has got to its end. `None` means that its changes are kept.
    pub fn settle(&mut self, device: &dyn Device) -> io::Result<Option<Account>> {
        if !self.is_confirmed && self.undoing.is_none() {
            match self.judge(device) {
                Ok(()) => {
                    if let Err(error) = self.append(&Record::Confirmed) {
                        let _ = self.append(&Record::Undoing(unlogged(error)));
                    }
                }
                Err(why) => self.condemn(&why),
            }
        }
        let account = if self.is_confirmed { None } else { Some(self.undo(device)?) };
        // A run that changed nothing leaves the one before it to `state.revert`.
        let is_last = self.is_confirmed && self.has_changes();
        // If the log stays open, whoever comes next finds that nothing is left to do but this.
        let _ = self.move_to(if is_last { Shelf::Last } else { Shelf::Done });
        Ok(account)
    }

    fn judge(&mut self, device: &dyn Device) -> Result<(), String> {
        if !self.has_ended {
            return Err("power loss or a crash cut the run short".into());
        }
        if self.has_changes() {
            self.await_connection(device)?;
        }
        if self.terms.health.is_empty() {
            return Ok(());
        }
        device
            .check_health(&self.terms)
            .map_err(|why| format!("the health check failed: {why}"))?;
        // A check may take long, and so may a change to take effect.
        if self.has_changes() && self.terms.began_online {
            self.spent = Duration::ZERO;
            self.await_connection(device)?;
        }
        Ok(())
    }

    /// Time is logged before it is spent, so that no series of crashes keeps a run on trial for ever.
    fn await_connection(&mut self, device: &dyn Device) -> Result<(), String> {
        let (time, since, before) = (self.terms.time, device.now(), self.spent);
        let mut fault = String::new();
        loop {
            let spent = before + device.now().saturating_sub(since);
            if spent >= time {
                let time = time.as_secs();
                return Err(match self.terms.began_online {
                    true => {
                        format!("no fresh connection to the master was made in {time} s{fault}")
                    }
                    false => "the device went down again and again after the run".into(),
                });
            }
            if spent >= self.spent {
                self.append(&Record::Spent(spent + time / TICKS)).map_err(unlogged)?;
            }
            if !self.terms.began_online {
                return Ok(());
            }
            match device.connect(since) {
                Ok(()) => return Ok(()),
                Err(why) if why.is_empty() => {}
                Err(why) => fault = format!(" ({why})"),
            }
        }
    }
}
