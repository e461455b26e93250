//! `pinch-shell`: a terminal, a piped command or forwarded ports on one device, with ssh's habits.

mod escape;
mod forward;
mod manage;
mod process;
pub(crate) mod session;
mod stdio;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgAction, ArgGroup, Parser};
use pinch_client::{Result, Stop};
use pinch_session::record::{Exit, Purpose, Terminal};

use self::escape::Escape;
use self::forward::{Destination, Forward};
pub(crate) use self::process::Process;
use crate::exit;
use crate::flags::General;

const EXAMPLES: &str = "\
Examples:
  pinch-shell kiosk-7
  pinch-shell pi@kiosk-7 -- tar -C /var/log -c . > logs.tar
  pinch-shell -N -L 8080:localhost:80 kiosk-7
  ssh -o ProxyCommand='pinch-shell -W localhost:22 %n' pi@kiosk-7

A session goes on after a cut link, and after a restart of the agent or the master. On a terminal,
type Enter ~ . to leave, and Enter ~ ? for the other escapes. The exit code is the command's, or 255
if the session failed.";

/// Opens a shell, runs a command or forwards ports on one device
#[derive(Parser)]
#[command(name = "pinch-shell", version, after_help = EXAMPLES)]
#[command(override_usage = "pinch-shell [OPTIONS] [USER@]ID [-- COMMAND...]")]
#[command(group = ArgGroup::new("manage").conflicts_with_all(["command", "forwards", "stdio"]))]
pub(crate) struct Flags {
    /// The device
    #[arg(value_name = "[USER@]ID", required_unless_present_any = ["completions", "manage"])]
    id: Option<String>,
    /// A program and its arguments, which no shell reads; the login shell unless given
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run as this user, and not as the agent's own
    #[arg(short = 'l', long, short_alias = 'u', value_name = "USER")]
    user: Option<String>,
    /// Use a terminal, even for a command or when stdin is none
    #[arg(short = 't', long = "tty", action = ArgAction::Count)]
    terminal: u8,
    /// Use no terminal
    #[arg(short = 'T', long = "no-tty", conflicts_with = "terminal")]
    no_terminal: bool,
    /// Give the command no input, and leave stdin unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// The escape key: a character, ^ and a letter, or none
    #[arg(short, long, value_name = "KEY", default_value = "~")]
    escape: Escape,
    /// Forward connections to a port here to one that the device can reach; may be repeated
    #[arg(short = 'L', long = "forward", value_name = "[ADDRESS:]PORT:HOST:PORT")]
    forwards: Vec<Forward>,
    /// Only forward; open no shell
    #[arg(short = 'N', long, requires = "forwards", conflicts_with = "command")]
    no_shell: bool,
    /// Join stdin and stdout to a port that the device can reach
    #[arg(short = 'W', long, value_name = "HOST:PORT", conflicts_with_all = ["command", "forwards"])]
    stdio: Option<Destination>,
    /// Say nothing of the link
    #[arg(short, long)]
    quiet: bool,
    /// List the open sessions, or those of ID
    #[arg(long, group = "manage", help_heading = "Sessions")]
    list: bool,
    /// End a session
    #[arg(long, group = "manage", value_name = "SESSION", help_heading = "Sessions")]
    #[arg(conflicts_with = "id")]
    end: Option<String>,
    /// List the recordings, or those of ID
    #[arg(long, group = "manage", help_heading = "Sessions")]
    recordings: bool,
    /// Print a recording, for `asciinema play`
    #[arg(long, group = "manage", value_name = "SESSION", help_heading = "Sessions")]
    #[arg(conflicts_with = "id")]
    recording: Option<String>,
    #[command(flatten)]
    general: General,
}

const NAME: &str = "pinch-shell";

pub fn main() -> ExitCode {
    exit::main(NAME, run)
}

fn run(flags: Flags) -> Result<u8> {
    let master = || flags.general.connect(None).map(|(_, master)| master);
    if flags.list || flags.recordings {
        return manage::list(&mut master()?, flags.id.as_deref(), flags.recordings);
    } else if let Some(session) = &flags.end {
        return manage::end(&mut master()?, session);
    } else if let Some(session) = &flags.recording {
        return manage::print_recording(&mut master()?, session);
    }
    let process = Process::start(NAME, flags.general.clone(), flags.quiet)?;
    let ended = reach(&process, flags);
    match process.finish(ended) {
        // Any other code could be the command's own.
        Err(
            stop @ (Stop::Failed(_) | Stop::NoMatch(_) | Stop::Disconnected(_) | Stop::Refused(_)),
        ) => {
            exit::notice(&format!("{NAME}: {stop}"));
            Ok(Exit::FAILED)
        }
        ended => ended,
    }
}

fn reach(process: &Arc<Process>, flags: Flags) -> Result<u8> {
    let target = flags.id.unwrap_or_default();
    let (user, id) = match target.split_once('@').filter(|_| flags.user.is_none()) {
        Some((user, id)) => (Some(user.to_owned()).filter(|user| !user.is_empty()), id),
        None => (flags.user, &*target),
    };
    if let Some(destination) = flags.stdio {
        return stdio::run(process, id, destination.purpose(), &stdio::Options::default());
    }
    let is_typed = io::stdin().is_terminal() && !flags.no_stdin;
    // With nothing to run and nobody typing, as in a service, a shell would end at once.
    let only_forwards = flags.no_shell
        || !flags.forwards.is_empty()
            && flags.command.is_empty()
            && !is_typed
            && flags.terminal == 0;
    let connections = forward::listen(process, id, flags.forwards)?;
    if only_forwards {
        loop {
            std::thread::park();
        }
    }
    let wants_terminal =
        flags.terminal > 0 || is_typed && flags.command.is_empty() && !flags.no_terminal;
    let terminal = wants_terminal.then(|| Terminal {
        name: std::env::var("TERM").ok().filter(|it| !it.is_empty()).unwrap_or("xterm".into()),
        size: process::terminal_size(),
    });
    let words = flags.command.into_iter().map(OsString::into_vec).collect();
    let options = stdio::Options {
        no_stdin: flags.no_stdin,
        escape: (wants_terminal && is_typed).then_some(flags.escape),
    };
    let code = stdio::run(process, id, Purpose::Program { words, user, terminal }, &options)?;
    connections.wait(process);
    Ok(code)
}
