//! `pinch-key`: lists, accepts, rejects and deletes agents' keys.

mod signing;
mod token;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use pinch_client::request::UNKNOWN_KEY_STATE;
use pinch_client::{Master, Result, Stop};
use pinch_output::{Format, Options, Printer};
use pinch_value::{Map, Value};

use crate::exit;
use crate::flags::{Call, General, OutputFlags};

const ACCEPTED: &str = "minions";
const PENDING: &str = "minions_pre";
const REJECTED: &str = "minions_rejected";
const DENIED: &str = "minions_denied";

const EXAMPLES: &str = "\
Examples:
  pinch-key                  list every key
  pinch-key -f pi-kitchen    print a fingerprint, to compare with the device's
  pinch-key -a 'pi-*'        accept the pending keys that match
  pinch-key -y -d old-kiosk  delete a key and close its connection
  pinch-key -f master.pub    print the fingerprint for the agents' master_finger
  pinch-key --create-token --uses 100 --expires 30d --ids 'pi-*'

A MATCH is an id, a glob, or a comma-separated list of them.";

/// Lists, accepts, rejects and deletes agents' keys
#[derive(Parser)]
#[command(name = "pinch-key", version, after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Also accept rejected keys, or reject accepted ones
    #[arg(long)]
    include_all: bool,
    /// Also accept rejected keys
    #[arg(long)]
    include_rejected: bool,
    /// Also reject accepted keys
    #[arg(long)]
    include_accepted: bool,
    /// Also accept or reject denied keys
    #[arg(long)]
    include_denied: bool,
    /// Do not ask before a change
    #[arg(short, long)]
    yes: bool,
    /// Print nothing but questions and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    general: General,
    #[command(flatten)]
    action: Action,
    #[command(flatten)]
    token: token::Terms,
    #[command(flatten)]
    signing: signing::Signing,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Actions")]
struct Action {
    /// List the keys in one state: accepted, unaccepted, rejected, denied or all
    #[arg(short, long, value_name = "STATE")]
    list: Option<String>,
    /// List every key; the default
    #[arg(short = 'L', long)]
    list_all: bool,
    /// Accept the pending keys that match
    #[arg(short, long, value_name = "MATCH")]
    accept: Option<String>,
    /// Accept every pending key
    #[arg(short = 'A', long)]
    accept_all: bool,
    /// Reject the pending keys that match
    #[arg(short, long, value_name = "MATCH")]
    reject: Option<String>,
    /// Reject every pending key
    #[arg(short = 'R', long)]
    reject_all: bool,
    /// Delete the keys that match
    #[arg(short, long, value_name = "MATCH")]
    delete: Option<String>,
    /// Delete every key
    #[arg(short = 'D', long)]
    delete_all: bool,
    /// Print the fingerprints of the keys that match
    #[arg(short, long, value_name = "MATCH")]
    finger: Option<String>,
    /// Print every fingerprint, the master's too
    #[arg(short = 'F', long)]
    finger_all: bool,
    /// Print the public keys that match
    #[arg(short, long, value_name = "MATCH")]
    print: Option<String>,
    /// Print every public key
    #[arg(short = 'P', long)]
    print_all: bool,
    /// Make an enrolment token, and print it this once
    #[arg(long)]
    create_token: bool,
    /// List the enrolment tokens
    #[arg(long)]
    list_tokens: bool,
    /// Delete an enrolment token; the keys that it has let in stay
    #[arg(long, value_name = "NAME")]
    delete_token: Option<String>,
    /// Make a key for signing agent binaries, and print the line for the agents' config
    #[arg(long, value_name = "FILE")]
    gen_update_key: Option<PathBuf>,
    /// Sign agent binaries for agent.update; each is at TRIPLE/pinch-agent
    #[arg(long, value_name = "BINARY", num_args = 1..)]
    sign_update: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Accept,
    Reject,
    Delete,
}

impl Change {
    /// The runner that makes it, and its past tense.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Accept => ("key.accept_dict", "accepted"),
            Self::Reject => ("key.reject_dict", "rejected"),
            Self::Delete => ("key.delete_dict", "deleted"),
        }
    }
}

pub fn main() -> ExitCode {
    exit::main("pinch-key", run)
}

fn run(flags: Flags) -> Result<u8> {
    if flags.token.are_given() && !flags.action.create_token {
        return Err(Stop::usage("--expires, --uses, --ids and --label go with --create-token"));
    }
    if !flags.action.sign_update.is_empty() {
        return flags.signing.sign(&flags.action.sign_update).map(|()| 0);
    } else if flags.signing.is_given() {
        return Err(Stop::usage("--update-key and --update-version go with --sign-update"));
    } else if let Some(file) = &flags.action.gen_update_key {
        return signing::generate(file).map(|()| 0);
    }
    let (config, master) = flags.general.connect(None)?;
    let printer = flags.output.printer(&config, |options| {
        options.format = if flags.quiet { Some(Format::Quiet) } else { options.format };
        Ok(())
    })?;
    let mut keys = Keys { master, printer, flags: &flags };
    let action = &flags.action;
    let chosen = |one: &Option<String>, all: bool| one.clone().or(all.then(|| "*".into()));
    if let Some(pattern) = chosen(&action.accept, action.accept_all) {
        keys.change(Change::Accept, &pattern)?;
    } else if let Some(pattern) = chosen(&action.reject, action.reject_all) {
        keys.change(Change::Reject, &pattern)?;
    } else if let Some(pattern) = chosen(&action.delete, action.delete_all) {
        keys.change(Change::Delete, &pattern)?;
    } else if let Some(pattern) = chosen(&action.finger, action.finger_all) {
        keys.show("key.finger", &pattern)?;
    } else if let Some(pattern) = chosen(&action.print, action.print_all) {
        keys.show("key.print", &pattern)?;
    } else if action.create_token {
        keys.create_token(&config)?;
    } else if action.list_tokens {
        keys.list_tokens()?;
    } else if let Some(name) = &action.delete_token {
        keys.delete_token(name)?;
    } else {
        keys.list(action.list.as_deref().unwrap_or("all"))?;
    }
    Ok(0)
}

struct Keys<'a> {
    master: Master,
    printer: Printer,
    flags: &'a Flags,
}

impl Keys<'_> {
    fn call(&mut self, runner: &str, argument: Option<Value>) -> Result<Map> {
        let request = Call::new(runner, argument.into_iter().collect()).request();
        Ok(self.master.ask("run", request)?.into_map().unwrap_or_default())
    }

    fn print(&mut self, keys: Map) -> Result<()> {
        Ok(self.printer.print(None, Some("key"), &keys.into(), false)?)
    }

    fn list(&mut self, state: &str) -> Result<()> {
        let keys = self.call("key.list", Some(state.into())).map_err(|stop| match stop {
            Stop::Failed(problem) if problem.contains(UNKNOWN_KEY_STATE) => Stop::Usage(problem),
            other => other,
        })?;
        self.print(keys)
    }

    fn show(&mut self, runner: &str, pattern: &str) -> Result<()> {
        let keys = self.call(runner, Some(pattern.into()))?;
        if keys.is_empty() {
            exit::notice(&format!("The key glob '{pattern}' does not match any keys."));
        }
        self.print(keys)
    }

    /// The states that a change applies to, each with its name for people.
    fn scope(&self, change: Change) -> Vec<(&'static str, &'static str)> {
        let (flags, all) = (self.flags, change == Change::Delete);
        let accepted = change == Change::Reject && (flags.include_accepted || flags.include_all);
        let rejected = change == Change::Accept && (flags.include_rejected || flags.include_all);
        let states = [
            (true, (PENDING, "unaccepted")),
            (all || accepted, (ACCEPTED, "accepted")),
            (all || rejected, (REJECTED, "rejected")),
            (all || flags.include_denied, (DENIED, "denied")),
        ];
        states.into_iter().filter_map(|(included, state)| included.then_some(state)).collect()
    }

    /// Changes exactly the keys that were shown, whatever has arrived while the operator read them.
    fn change(&mut self, change: Change, pattern: &str) -> Result<()> {
        let (scope, (runner, done)) = (self.scope(change), change.words());
        let mut keys = self.call("key.name_match", Some(pattern.into()))?;
        keys.retain(|state, _| scope.iter().any(|(wanted, _)| state.as_str() == Some(wanted)));
        let mut talk = self.conversation();
        let changed = if keys.is_empty() {
            let states = either(&scope.iter().map(|(_, name)| *name).collect::<Vec<_>>());
            talk.line(&format!("The key glob '{pattern}' does not match any {states} keys."))?;
            keys
        } else {
            talk.line(&format!("The following keys are going to be {done}:"))?;
            talk.print(None, None, &keys.clone().into(), false)?;
            if !self.flags.yes && !confirm(change != Change::Delete)? {
                return Ok(());
            }
            self.call(runner, Some(keys.into()))?
        };
        for id in changed.values().filter_map(Value::as_list).flatten() {
            talk.line(&format!("Key for minion {id} {done}."))?;
        }
        if self.wants_document() { self.print(changed) } else { Ok(()) }
    }

    fn wants_document(&self) -> bool {
        self.printer.format(None).is_for_programs() || self.flags.output.out_file.is_some()
    }

    /// Where the words around a change go: stdout as in Salt, unless a program reads that.
    fn conversation(&self) -> Printer {
        let out: Box<dyn Write> = match () {
            () if self.flags.quiet && self.flags.yes => Box::new(io::sink()),
            () if self.flags.quiet || self.wants_document() => Box::new(io::stderr()),
            () => Box::new(io::stdout()),
        };
        let palette = self.printer.options().palette;
        Printer::new(out, Options { format: Some(Format::Key), palette, ..Options::default() })
    }
}

/// "a", "a or b", "a, b or c".
fn either(names: &[&str]) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// Asks whether to go on. Enter alone gives `default`; the end of the input is no answer.
fn confirm(default: bool) -> Result<bool> {
    write!(io::stderr(), "Proceed? {} ", if default { "[n/Y]" } else { "[N/y]" })?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(io::stderr())?;
        return Err(Stop::failed("no answer, so nothing was changed; -y skips the question"));
    }
    Ok(answer.trim().chars().next().map_or(default, |first| first.eq_ignore_ascii_case(&'y')))
}
