//! `pinch-call`: runs one function on this device and prints its return.

mod diagnose;
mod flags;
pub(crate) mod host;
mod screen;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use pinch_config::{Config, Role, key};
use pinch_lifecycle::reboot::{self, Departure};
use pinch_os::flags::Words;
use pinch_output::{Destination, Options, Printer, harmless};
use pinch_runtime::{Args, Cx, Error, ErrorKind, Output};
use pinch_value::{Map, Value, map};

use self::flags::{Action, Flags, HELP};
use self::screen::Screen;

const FAILED: u8 = 1;
const USAGE: u8 = 64;
/// What a shell reports for SIGPIPE.
const CLOSED_PIPE: u8 = 141;
const UNAVAILABLE: u8 = 255;

/// In `state_dir`: the state run that waits for a reboot.
const PAUSE_FILE: &str = "call.pause";

/// An exit code, and what to say on stderr.
struct Stop(u8, String);

impl Stop {
    fn usage(problem: impl Display) -> Self {
        Self(USAGE, format!("pinch-call: {problem}\nSee pinch-call --help."))
    }

    fn failed(problem: impl Display) -> Self {
        Self(FAILED, format!("pinch-call: {problem}"))
    }
}

pub fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|Stop(code, message)| {
        for line in message.lines() {
            let _ = writeln!(io::stderr(), "{}", harmless(line));
        }
        code
    }))
}

fn run() -> Result<u8, Stop> {
    let flags = Flags::parse(Words::of_this_process()).map_err(Stop::usage)?;
    let (function, words) = match (flags.action, flags.words.as_slice()) {
        (Action::Help, _) => return say(HELP),
        (Action::Version, _) => {
            return say(concat!("pinch-call ", env!("CARGO_PKG_VERSION"), "\n"));
        }
        (Action::Diagnose, _) => return diagnose(&flags),
        (Action::Call, [function, words @ ..]) => (function.as_str(), words),
        (Action::Doc, words) => ("sys.doc", words),
        (Action::Grains | Action::Call, words) => ("grains.items", words),
    };
    let config = configure(&flags)?;
    let (positional, named) = pinch_yaml::parse_args(words);
    let metadata = flags.metadata.then(|| {
        map! { "id" => config.id(), "fun" => function, "fun_args" => words.to_vec() }
    });
    let mut screen = open_screen(&flags, &config, &named, metadata)?;

    let host = host::host(&config).map_err(Stop::failed)?;
    let grains = Arc::new(pinch_modules::grains::collect(&config));
    let cx = Cx::new(config, grains, pinch_catalog::REGISTRY, host, None);
    pinch_modules::grains::run_custom(&cx);
    reboot::keep_in(&cx, cx.config().state_dir().join(PAUSE_FILE));
    let result = cx
        .permitting(function)
        .and_then(|cx| cx.run(function, Args { positional, named }, &mut screen));
    match screen.finish(result.is_ok()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe && result.is_err() => {
            return Ok(CLOSED_PIPE);
        }
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(Stop::failed(error)),
        _ => result.map_err(|error| explain(&cx, function, &error))?,
    }
    depart(&cx).map_err(Stop::failed)?;
    Ok(match screen.retcode() {
        0 => 0,
        // A code such as 256 must not wrap round to success.
        code if flags.retcode_passthrough => (code as u8).max(FAILED),
        _ => FAILED,
    })
}

/// Prints sentences, or data if a flag asks for an output. It succeeds if the daemon is connected.
fn diagnose(flags: &Flags) -> Result<u8, Stop> {
    let config = configure(flags)?;
    let report =
        diagnose::Report::make(&config, flags.config_dir.as_deref()).map_err(Stop::failed)?;
    let code = if report.is_connected { 0 } else { FAILED };
    if flags.format.is_none() && flags.out_file.is_none() {
        report
            .text()
            .lines()
            .try_for_each(|line| say(&format!("{}\n", harmless(line))).map(drop))?;
    } else {
        let mut screen = open_screen(flags, &config, &Map::new(), None)?;
        let printed = screen.value(report.value().into()).and_then(|()| screen.finish(true));
        printed.map_err(Stop::failed)?;
    }
    Ok(code)
}

/// Reboots or powers off, if the function has asked for that, now that its return is printed.
fn depart(cx: &Cx) -> Result<(), Error> {
    let Some(mut departure) = Departure::take(cx) else { return Ok(()) };
    departure.prepare(cx, Default::default())?;
    if departure.pauses() {
        let _ = writeln!(
            io::stderr(),
            "pinch-call: rebooting now. The rest of this run is saved, and does not go on by \
             itself: after the boot, run `pinch-call {}` with the same options.",
            reboot::RESUME
        );
    }
    departure.go(cx)
}

fn say(text: &str) -> Result<u8, Stop> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Stop::failed(error)),
        _ => Ok(0),
    }
}

fn configure(flags: &Flags) -> Result<Config, Stop> {
    let loaded = Config::load(Role::Agent, flags.config_dir.as_deref()).map_err(Stop::failed)?;
    let mut config = loaded.config;
    config.set(key::__cli, "salt-call");
    let level = flags.log_level.as_deref().unwrap_or(config.log_level());
    pinch_os::logging::start(level).map_err(Stop::usage)?;
    loaded.warnings.iter().for_each(|warning| log::warn!("{warning}"));

    if flags.local {
        config.set(key::file_client, "local");
    }
    if let Some(id) = &flags.id {
        config.set(key::id, id);
    }
    for (flag, key, roots) in [
        ("--file-root", key::file_roots, &flags.file_roots),
        ("--pillar-root", key::pillar_roots, &flags.pillar_roots),
    ] {
        if !roots.is_empty() {
            config.set(key, map! { "base" => absolute(roots)? });
            if !config.is_masterless() {
                log::warn!("{flag} needs --local: without that, the master's tree is used");
            }
        }
    }
    Ok(config)
}

fn absolute(folders: &[PathBuf]) -> Result<Value, Stop> {
    let place = |folder: &PathBuf| match std::path::absolute(folder) {
        Ok(path) => Ok(Value::from(path.as_path())),
        Err(error) => Err(Stop::usage(format_args!("'{}': {error}", folder.display()))),
    };
    folders.iter().map(place).collect()
}

fn open_screen(
    flags: &Flags,
    config: &Config,
    named: &Map,
    metadata: Option<Map>,
) -> Result<Screen, Stop> {
    let out = Destination::open(flags.out_file.as_deref(), flags.append).map_err(Stop::failed)?;
    let on_terminal = out.is_terminal();
    let mut options = Options::from_config(config.map(), on_terminal).map_err(Stop::failed)?;
    flags.override_output(&mut options).map_err(Stop::usage)?;
    options.states.set_filter(named, "terse", "exclude");
    Ok(Screen::new(Printer::new(Box::new(out), options), on_terminal, metadata))
}

fn explain(cx: &Cx, function: &str, error: &Error) -> Stop {
    match error.kind {
        ErrorKind::Unavailable if !cx.has_function(function) => {
            Stop(UNAVAILABLE, error.to_string())
        }
        ErrorKind::Invalid => {
            let declared = cx.registry().function(function).map(|it| it.declaration.signature());
            let usage =
                declared.map(|signature| format!("\nUsage: {signature}")).unwrap_or_default();
            Stop(FAILED, format!("Passed invalid arguments to '{function}': {error}{usage}"))
        }
        _ => Stop(FAILED, format!("Error running '{function}': {error}")),
    }
}
