//! Watches a job: prints each return as it comes, and works out the exit code from the outcomes.

mod brake;
mod follow;
mod outlined;
mod progress;
mod spool;
mod tagged;
mod tally;

use std::io::{self, IsTerminal};

use pinch_client::{Master, Result, Stop, unexpected, value};
use pinch_os::interrupt;
use pinch_output::{Format, Outline, Printer};
use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Jid, Outcome};
use pinch_value::{Map, Value, map};

use self::brake::Brake;
pub(crate) use self::brake::advice_to_attach;
use self::follow::Follow;
use self::outlined::Outlined;
use self::progress::Progress;
use self::tally::Tally;
use crate::exit::{DRIFT, notice};

/// What the operator asked to see.
#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    pub verbose: bool,
    pub show_jid: bool,
    pub summary: bool,
    pub fail_on_drift: bool,
    pub hide_timeout: bool,
    pub follow: bool,
    pub progress: bool,
    pub to_file: bool,
}

/// What the master says of a job that has begun.
pub(crate) struct Job {
    jid: Jid,
    function: String,
    targets: u32,
    rollout: bool,
}

impl TryFrom<ToCommand> for Job {
    type Error = Stop;

    fn try_from(message: ToCommand) -> Result<Self> {
        match message {
            ToCommand::Job { jid, function, targets, rollout } => {
                Ok(Self { jid, function, targets, rollout })
            }
            other => Err(unexpected(&other)),
        }
    }
}

/// A target's end, as the master reports it.
struct Ended {
    agent: AgentId,
    outcome: Outcome,
    retcode: i32,
    outputter: String,
    note: String,
}

/// Starts a job and watches it to its end.
pub(crate) fn run(
    master: &mut Master,
    request: Map,
    mut printer: Printer,
    view: View,
) -> Result<u8> {
    interrupt::catch_once();
    master.request("job", request)?;
    match master.next_soon() {
        Ok(message) => attach(master, message.try_into()?, printer, view),
        Err(stop @ Stop::NoMatch(_)) => printer.finish().map_err(Stop::from).and(Err(stop)),
        Err(stop) => Err(stop),
    }
}

/// Starts a job and prints its id.
pub(crate) fn detach(master: &mut Master, mut request: Map, mut printer: Printer) -> Result<u8> {
    request.insert("async", true);
    master.request("job", request)?;
    let Job { jid, .. } = master.next_soon()?.try_into()?;
    master.answer()?;
    let message = format!("Executed command with job ID: {jid}");
    if printer.format(None).is_for_programs() {
        let document = map! { "jid" => jid.to_string(), "message" => message };
        printer.print(None, None, &document.into(), false)?;
    } else {
        printer.line(&message)?;
    }
    Ok(0)
}

/// Watches a job that the master has just announced.
pub(crate) fn attach(master: &mut Master, job: Job, printer: Printer, view: View) -> Result<u8> {
    master.interruptible = true;
    let on_terminal = io::stderr().is_terminal();
    // A bar would garble what a pager or a filter prints on the same terminal.
    let has_room = view.progress || view.to_file || io::stdout().is_terminal();
    let has_bar = on_terminal && has_room && !view.follow;
    let brake = job.rollout.then(|| Brake::new(master, job.jid)).transpose()?;
    let mut watch = Watch {
        follow: view.follow.then(|| Follow::new(&job, &printer, view)),
        progress: Progress::new(has_bar),
        tally: Tally::new(job.targets),
        master,
        job,
        printer,
        view,
        on_terminal,
    };
    watch.announce();
    let ending = watch.read_to_end();
    watch.progress.hide();
    watch.conclude(ending, brake)
}

struct Watch<'a> {
    master: &'a mut Master,
    job: Job,
    printer: Printer,
    view: View,
    on_terminal: bool,
    follow: Option<Follow>,
    progress: Progress,
    tally: Tally,
}

impl Watch<'_> {
    fn announce(&self) {
        let jid = self.job.jid;
        if self.view.verbose {
            notice(&format!("Executing job with jid {jid}\n{}\n\n", "-".repeat(43)));
        } else if self.view.show_jid || self.job.rollout {
            notice(&format!("jid: {jid}"));
        }
    }

    fn say(&mut self, message: &str) {
        self.progress.hide();
        if let Some(follow) = &self.follow {
            follow.end_line();
        }
        notice(message);
    }

    fn read_to_end(&mut self) -> Result<()> {
        loop {
            match self.master.poll()? {
                None => {}
                Some(ToCommand::Finished) => return Ok(()),
                Some(ToCommand::Notice { message }) => self.say(&message),
                Some(ToCommand::Started { agent }) => self.started(agent),
                Some(ToCommand::Output { agent, offset }) => {
                    if let Some(follow) = &mut self.follow {
                        follow.output(&agent, offset, self.master.payload())?;
                    }
                }
                Some(ToCommand::Ended { agent, outcome, retcode, outputter, note, has_return }) => {
                    self.progress.hide();
                    let ended = Ended { agent, outcome, retcode, outputter, note };
                    self.tally.end(&ended, has_return);
                    if has_return { self.returned(&ended)? } else { self.absent(&ended)? }
                }
                Some(other) => return Err(unexpected(&other)),
            }
            self.progress.draw(&self.tally, self.job.rollout);
        }
    }

    fn started(&mut self, agent: AgentId) {
        let quiet = self.printer.format(None) == Format::Quiet || self.progress.is_enabled();
        if !quiet || self.view.verbose {
            self.say(&format!("Executing run on {}", Value::from(vec![agent.as_str()])));
        }
        self.tally.start(agent);
    }

    fn returned(&mut self, ended: &Ended) -> Result<()> {
        let Ended { agent, outcome, note, .. } = ended;
        let mut outline = Outline::default();
        let damage = match &mut self.follow {
            Some(follow) => follow.finish(self.master, ended, &mut self.printer, &mut outline)?,
            None => {
                let first = self.master.receive()?;
                self.printer.begin(Some(agent.as_str()), Some(&ended.outputter));
                let sink = &mut Outlined(&mut self.printer, &mut outline);
                let damage = value::read(self.master, first, sink)?;
                self.printer.end(*outcome != Outcome::Succeeded)?;
                damage
            }
        };
        self.tally.note_changes(agent, &outline);
        match outcome {
            // The note of a run that was undone says so itself.
            Outcome::Succeeded | Outcome::Failed | Outcome::Reverted => {
                if let Some(damage) = damage {
                    self.tally.note_damage(ended);
                    self.say(&format!("{agent}: its return is damaged: {damage}"));
                }
                if !note.is_empty() {
                    self.say(&format!("{agent}: {note}"));
                }
            }
            _ if note.is_empty() => self.say(&format!("{agent}: {}", tally::words(*outcome))),
            _ => self.say(&format!("{agent}: {}: {note}", tally::words(*outcome))),
        }
        Ok(())
    }

    /// Accounts for a target that gave no return.
    fn absent(&mut self, ended: &Ended) -> Result<()> {
        let Ended { agent, outcome, note, .. } = ended;
        if let Some(follow) = &mut self.follow {
            follow.forget(agent)?;
        }
        let is_announced = match outcome {
            Outcome::Unreachable if self.job.rollout => {
                self.say(&format!("Minion {agent} did not respond. No job will be sent.\n{note}"));
                true
            }
            // It says why, as for a device that is held.
            Outcome::Skipped if !note.is_empty() => false,
            // A terminal gets them on one line of the summary.
            Outcome::Skipped if self.on_terminal => true,
            Outcome::Skipped => {
                self.say(&format!("Minion {agent} was skipped. No job was sent."));
                true
            }
            _ => false,
        };
        // Whoever reads a document or a file sees no notice, and would take a target that is left
        // out for one that was not meant.
        let is_document = self.view.to_file
            || self.printer.options().one_document
            || self.printer.has_layout()
            || self.printer.format(None).is_for_programs();
        let reason = match outcome {
            _ if is_announced && !is_document => return Ok(()),
            Outcome::Unreachable | Outcome::Lost if self.view.hide_timeout => return Ok(()),
            Outcome::Skipped => "Skipped",
            Outcome::Unreachable => "Not connected",
            Outcome::Lost => "No response",
            Outcome::TimedOut => "Timed out",
            Outcome::Interrupted => "Interrupted",
            Outcome::Cancelled => "Cancelled",
            Outcome::Expired => "Expired",
            Outcome::Reverted => "Reverted",
            Outcome::Succeeded | Outcome::Failed => "No return",
        };
        let mut text = format!("Minion did not return. [{reason}]");
        if !note.is_empty() {
            text += &format!("\n{note}");
        }
        if *outcome == Outcome::Lost {
            text += &format!("\nIf it returns later: pinch-run jobs.lookup_jid {}", self.job.jid);
        }
        Ok(self.printer.print(Some(agent.as_str()), None, &text.into(), true)?)
    }

    fn conclude(mut self, ending: Result<()>, brake: Option<Brake>) -> Result<u8> {
        if let Some(follow) = &self.follow {
            follow.end_line();
        }
        let printed = self.printer.finish().map_err(Stop::from);
        // Ctrl-C also ends the rest of a pipeline, so it may first show as a closed pipe.
        if ending.is_err() && interrupt::was_caught() {
            let farewell = || brake::goes_on(self.job.jid, &self.tally);
            notice(&brake.map_or_else(farewell, Brake::finish));
            return Err(Stop::Interrupted);
        }
        match ending.and(printed) {
            Ok(()) => self.sum_up(),
            Err(Stop::ClosedPipe) if self.tally.is_complete() => {}
            Err(Stop::Disconnected(problem)) => {
                let jid = self.job.jid;
                return Err(Stop::Failed(format!(
                    "{problem}. Job {jid} goes on; watch it again with pinch-run rollout.attach {jid}"
                )));
            }
            Err(stop) => return Err(stop),
        }
        match (self.tally.exit_code(self.job.rollout), self.tally.changed()) {
            (0, count @ 1..) if self.view.fail_on_drift => {
                notice(&format!("ERROR: {count} of {} minions have drifted", self.job.targets));
                Ok(DRIFT)
            }
            (code, _) => Ok(code),
        }
    }

    fn sum_up(&self) {
        let succeeded = self.tally.exit_code(false) == 0;
        if self.view.summary {
            notice(&self.tally.salt_summary(self.view.verbose));
        } else if self.on_terminal && (self.job.rollout || !succeeded && self.job.targets > 1) {
            notice(&self.tally.by_outcome());
        }
        if !succeeded {
            notice("ERROR: Minions returned with non-zero exit code");
        }
    }
}
