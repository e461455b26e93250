//! `pinch-run`: calls a runner on the master.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use pinch_client::{Master, Result, Stop, value};
use pinch_os::interrupt;
use pinch_output::Printer;
use pinch_output::layout::Table;
use pinch_proto::Jid;
use pinch_proto::control::ToCommand;

use crate::exit::{self, FAILED, notice};
use crate::flags::{Call, Logged, ReturnFlags};
use crate::watch::{self, View};

const EXAMPLES: &str = "\
Examples:
  pinch-run fleet.status
  pinch-run manage.status
  pinch-run jobs.list_jobs
  pinch-run jobs.lookup_jid 20261225130755000123 --out=json
  pinch-run rollout.attach 20261225130755000123
  pinch-run state.orchestrate deploy --async
  pinch-run -d jobs";

/// Calls a runner on the master
#[derive(Parser)]
#[command(name = "pinch-run", version, after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "pinch-run [OPTIONS] RUNNER [ARGUMENTS]...")]
pub(crate) struct Flags {
    /// Such as manage.up; -d describes them all
    #[arg(required_unless_present_any = ["doc", "completions"])]
    runner: Option<String>,
    /// Values and name=value pairs, read as YAML
    #[arg(allow_negative_numbers = true, conflicts_with = "doc")]
    arguments: Vec<String>,
    /// Print the help of RUNNER, of a module, or of every runner
    #[arg(short, long, alias = "documentation")]
    doc: bool,
    /// Print the call's jid and do not wait; jobs.lookup_jid gives its return
    #[arg(long = "async", conflicts_with = "doc")]
    detach: bool,
    #[command(flatten)]
    general: Logged,
    #[command(flatten)]
    returns: ReturnFlags,
}

pub fn main() -> ExitCode {
    exit::main("pinch-run", run)
}

fn run(flags: Flags) -> Result<u8> {
    let call = match &flags.runner {
        Some(runner) if !flags.doc => Call::of_runner(runner, &flags.arguments),
        named => Call::new("doc.runner", named.iter().map(Into::into).collect()),
    };
    let (config, mut master) = flags.general.connect()?;
    let printer = flags.returns.printer(&config, &call)?;
    let mut request = call.request();
    request.extend(flags.detach.then_some(("async", true)));
    master.request("run", request)?;
    print_answer(&mut master, printer, flags.returns.output.view())
}

fn print_answer(master: &mut Master, mut printer: Printer, view: View) -> Result<u8> {
    let (mut outputter, mut lowest_code, mut recorded) = (None, 0, None);
    loop {
        let message = match (master.receive(), recorded) {
            (Err(stop), Some(jid)) => Err(left_behind(stop, jid)),
            (message, _) => message,
        };
        match message? {
            ToCommand::Recorded { jid } => {
                interrupt::catch_once();
                (recorded, master.interruptible) = (Some(jid), true);
            }
            ToCommand::Outputter { name } => {
                let is_for_a_person = !view.to_file && io::stdout().is_terminal();
                let columns = name.strip_prefix("table:").filter(|_| is_for_a_person);
                if let (Some(columns), None) = (columns, printer.options().format) {
                    let columns = columns.split(',').map(Into::into).collect();
                    printer.lay_out(Box::new(Table::aligned(columns)));
                }
                outputter = Some(name);
            }
            ToCommand::Done { retcode } => return Ok(exit::from_retcode(retcode).max(lowest_code)),
            ToCommand::Text => printer.verbatim(master.payload())?,
            job @ ToCommand::Job { .. } => {
                interrupt::catch_once();
                return watch::attach(master, job.try_into()?, printer, view);
            }
            first => {
                printer.begin(None, outputter.as_deref());
                let read = value::read(master, first, &mut printer);
                printer.end(false)?;
                if let Some(damage) = read? {
                    notice(&format!("A return is not whole: {damage}"));
                    lowest_code = FAILED;
                }
            }
        }
    }
}

/// Ending this command does not end a stored call, so the operator is told how to find it again.
fn left_behind(stop: Stop, jid: Jid) -> Stop {
    match stop {
        Stop::Interrupted => {
            notice(&format!("\nJob {jid} goes on.{}", watch::advice_to_attach(jid)));
            stop
        }
        Stop::Disconnected(problem) => Stop::Failed(format!(
            "{problem}; pinch-run jobs.lookup_jid {jid} says how the call ended"
        )),
        other => other,
    }
}
