//! `pinch`: runs a function on the agents that a target matches.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueHint};
use pinch_client::{Result, Stop};
use pinch_config::parse_duration;
use pinch_value::{Value, map};

use crate::exit;
use crate::flags::{Call, Logged, ReturnFlags, RolloutFlags, TargetFlags, given, seconds};
use crate::generate;
use crate::watch::{self, View};

const EXAMPLES: &str = "\
Examples:
  pinch '*' test.ping
  pinch -G os:Debian cmd.run 'df -h /' --out=json --static
  pinch 'kiosk*' state.apply --follow
  pinch --label site:lobby state.apply test=True --out=grouped --fail-on-drift
  pinch '*' state.apply -b 10% --canary 2 --max-failures 3 --health-check 'systemctl is-active app'
  pinch '*' state.apply --release v2 --canary 5% --health-check 'curl -sf localhost' --soak 10m
  pinch 'boat*' state.apply --queue=7d --async
  pinch web1 sys.doc cmd.run

A TIME is seconds, or has units: 90, 10m, 1h30m, 7d.
Exits 0 if every target succeeded, 1 if not (in a rollout, the job's highest code), 2 if nothing
matched, 3 for drift with --fail-on-drift, and 64 for bad usage.";

/// Runs a function on the agents that a target matches
#[derive(Parser)]
#[command(name = "pinch", version, after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "pinch [OPTIONS] TARGET FUNCTION [ARGUMENTS]...")]
pub(crate) struct Flags {
    /// Which agents; quote a glob, so that the shell leaves it alone
    #[arg(required_unless_present_any = ["doc", "generate", "completions"])]
    target: Option<String>,
    /// Such as test.ping; sys.list_functions names them all
    #[arg(required_unless_present_any = ["doc", "generate", "completions", "preview_target"])]
    function: Option<String>,
    /// Values and name=value pairs, read as YAML; put -- before any that start with a dash
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// Print the job's id and do not wait
    #[arg(long = "async", conflicts_with_all = ["follow", "summary", "fail_on_drift"])]
    detach: bool,
    /// Hold the job this long for targets that are offline
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    queue: Option<Duration>,
    /// Check on a target that has been silent this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Stop the job on a target where it has run this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// A mapping to keep with the job, for jobs.list_jobs and its returns' events
    #[arg(long, value_name = "MAPPING", value_parser = mapping)]
    metadata: Option<Value>,
    /// Also hand the returns to these returners, on the master
    #[arg(long = "return", value_name = "NAME,...")]
    returners: Option<String>,
    /// Print the help of FUNCTION, or of every function
    #[arg(short, long, alias = "documentation")]
    doc: bool,
    /// Write man pages and completions for all the commands into DIR
    #[arg(long, value_name = "DIR", exclusive = true, value_hint = ValueHint::DirPath)]
    generate: Option<PathBuf>,
    #[command(flatten)]
    general: Logged,

    #[command(flatten)]
    targets: TargetFlags,
    /// An expression: 'G@os:Debian and not web1'
    #[arg(short = 'C', long, conflicts_with = "TargetKind")]
    compound: bool,
    /// List the matching agents and run nothing
    #[arg(long, conflicts_with = "subset")]
    preview_target: bool,

    #[command(flatten)]
    rollout: RolloutFlags,
    /// Take files and pillar from this release; a device whose highstate succeeds stays on it
    #[arg(long, value_name = "NAME", help_heading = "Rollouts")]
    release: Option<String>,

    #[command(flatten)]
    returns: ReturnFlags,
    /// Show output while it is being written
    #[arg(long)]
    follow: bool,
    /// Count who returned, who failed and, in a state run, who changed
    #[arg(long)]
    summary: bool,
    /// Exit 3 if a state run changed anything or, with test=True, would
    #[arg(long)]
    fail_on_drift: bool,
    /// Print the job's id
    #[arg(long)]
    show_jid: bool,
    /// Print the job's id, and name targets in the summary
    #[arg(short, long)]
    verbose: bool,
    /// Print nothing for targets that are offline or lost
    #[arg(long)]
    hide_timeout: bool,
    /// Show the progress bar even when stdout is piped
    #[arg(short, long, conflicts_with = "follow")]
    progress: bool,
}

fn mapping(text: &str) -> Result<Value, &'static str> {
    let value = Some(pinch_yaml::parse_arg(text)).filter(|value| value.as_map().is_some());
    value.ok_or("it must be a mapping, such as '{ticket: 4711}'")
}

pub fn main() -> ExitCode {
    exit::main("pinch", run)
}

fn run(flags: Flags) -> Result<u8> {
    if let Some(folder) = &flags.generate {
        return generate::write_all(folder);
    }
    let call = flags.call()?;
    let (config, mut master) = flags.general.connect()?;
    let mut printer = flags.returns.printer(&config, &call)?;
    let mut request = flags.targets.request(flags.target.as_deref().unwrap_or("*"), flags.compound);
    if flags.preview_target {
        let ids = master.targets(request)?;
        printer.print(None, None, &ids, false)?;
        return if ids.truthy() { Ok(0) } else { Err(Stop::no_match()) };
    }
    request.extend(call.request());
    request.extend(flags.rollout.request());
    request.extend(given(map! {
        "timeout" => seconds(flags.timeout),
        "deadline" => seconds(flags.deadline),
        "queue" => seconds(flags.queue),
        "release" => flags.release.as_ref(),
        "ret" => flags.returners.as_ref(),
        "metadata" => flags.metadata.clone(),
        "follow" => flags.follow.then_some(true),
    }));
    if flags.detach {
        return watch::detach(&mut master, request, printer);
    }
    watch::run(&mut master, request, printer, flags.view())
}

impl Flags {
    fn call(&self) -> Result<Call> {
        match self.function.as_deref() {
            named if self.doc => {
                let named = named.filter(|name| *name != "sys.doc").map(str::to_owned);
                let names: Vec<_> = named.into_iter().chain(self.arguments.clone()).collect();
                Ok(Call::typed("sys.doc", &names))
            }
            Some(function) if function.contains(',') => Err(Stop::Usage(format!(
                "'{function}' names several functions; run them one after another"
            ))),
            function => Ok(Call::typed(function.unwrap_or_default(), &self.arguments)),
        }
    }

    fn view(&self) -> View {
        let Self { verbose, show_jid, summary, hide_timeout, follow, progress, .. } = *self;
        let to_file = self.returns.output.view().to_file;
        let fail_on_drift = self.fail_on_drift;
        View { verbose, show_jid, summary, fail_on_drift, hide_timeout, follow, progress, to_file }
    }
}
