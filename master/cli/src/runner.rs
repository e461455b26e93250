//! `pinch-run`: calls a runner on the master.

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use pinch_os::interrupt;
use pinch_output::Printer;
use pinch_proto::control::ToCommand;

use crate::exit::{self, FAILED, Result, notice};
use crate::flags::{Call, General, OutputFlags, StateFlags};
use crate::master::Master;
use crate::watch::{self, View};
use crate::{generate, value};

const EXAMPLES: &str = "\
Examples:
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
    /// quiet, error, warning, info or debug
    #[arg(short, long, value_name = "LEVEL")]
    log_level: Option<String>,
    #[command(flatten)]
    general: General,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    states: StateFlags,
    /// Print all the returns of an attached job as one document
    #[arg(short = 's', long = "static")]
    one_document: bool,
}

pub fn main() -> ExitCode {
    exit::main("pinch-run", run)
}

fn run(flags: Flags) -> Result<u8> {
    if let Some(shell) = flags.general.completions {
        return generate::print_completions(shell, Flags::command());
    }
    let call = match &flags.runner {
        Some(runner) if !flags.doc => Call::typed(runner, &flags.arguments),
        named => Call::new("doc.runner", named.iter().map(Into::into).collect()),
    };
    let config = flags.general.load(flags.log_level.as_deref())?;
    let mut master = Master::connect(&config)?;
    let printer = flags.output.printer(&config, |options| {
        options.one_document = flags.one_document;
        flags.states.apply(options, &call)
    })?;
    let mut request = call.request();
    request.extend(flags.detach.then_some(("async", true)));
    master.request("run", request)?;
    let view = View { to_file: flags.output.out_file.is_some(), ..View::default() };
    print_answer(&mut master, printer, view)
}

fn print_answer(master: &mut Master, mut printer: Printer, view: View) -> Result<u8> {
    let (mut outputter, mut lowest_code) = (None, 0);
    loop {
        match master.next()? {
            ToCommand::Outputter { name } => outputter = Some(name),
            ToCommand::Done { retcode } => return Ok(exit::from_retcode(retcode).max(lowest_code)),
            ToCommand::Text => print_text(master.payload())?,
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

fn print_text(text: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    Ok(stdout.write_all(text).and_then(|()| stdout.flush())?)
}
