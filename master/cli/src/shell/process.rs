//! What a command's sessions share: the way to the master, the terminal, signals, and the end.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_signal::{Signal, Signals};
use pinch_client::{Dial, Master, Result};
use pinch_output::harmless;
use pinch_session::record::Size;
use pinch_value::map;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::flags::{General, user};
use crate::limits::HANG_UP_WAIT;

#[derive(Default)]
struct State {
    sessions: BTreeSet<String>,
    /// How the terminal was, while it is raw.
    modes: Option<Termios>,
    /// The temporary name of the last file that a pull has begun.
    unfinished: Option<PathBuf>,
}

pub(crate) struct Process {
    name: &'static str,
    general: General,
    /// Kept from the first connection, since a token's file may be a pipe that can be read once.
    dial: OnceLock<Dial>,
    is_quiet: bool,
    /// A thread that ends the process keeps it locked, so the others say nothing more.
    state: Mutex<State>,
    /// Has a byte whenever the terminal's size may have changed.
    pub(super) resized: PipeReader,
}

/// A terminal that does not know its size is taken to have the usual one.
pub(super) fn terminal_size() -> Size {
    let size = tcgetwinsize(stdin()).or_else(|_| tcgetwinsize(stdout()));
    let size = size.ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or(Size { columns: 80, rows: 24 }, |it| Size { columns: it.ws_col, rows: it.ws_row })
}

impl Process {
    /// From now on, a signal that ends the process first ends its sessions.
    pub fn start(name: &'static str, general: General, is_quiet: bool) -> Result<Arc<Self>> {
        let (resized, mut resize) = io::pipe()?;
        rustix::io::ioctl_fionbio(&resize, true).map_err(io::Error::from)?;
        let hangup = (!pinch_os::interrupt::ignores_hangup()).then_some(Signal::Hup);
        let caught = [Signal::Winch, Signal::Cont, Signal::Int, Signal::Term, Signal::Quit];
        let signals = Signals::new(caught.into_iter().chain(hangup))?;
        let process = Arc::new(Self {
            name,
            general,
            dial: OnceLock::new(),
            is_quiet,
            state: Mutex::default(),
            resized,
        });
        let watched = process.clone();
        std::thread::Builder::new().spawn(move || {
            for signal in smol::stream::block_on(signals).flatten() {
                match signal {
                    Signal::Winch | Signal::Cont => drop(resize.write(&[0])),
                    signal => watched.quit(128 + signal as u8),
                }
            }
        })?;
        Ok(process)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connect(&self) -> Result<Master> {
        if let Some(dial) = self.dial.get() {
            return Master::by(dial.clone(), crate::exit::notice);
        }
        let (_, master) = self.general.connect(None)?;
        self.dial.get_or_init(|| master.dial());
        Ok(master)
    }

    /// Tells the operator something that may quote a device.
    pub fn complain(&self, text: &str) {
        let is_raw = self.state().modes.is_some() && io::stderr().is_terminal();
        let (before, after) = if is_raw { ("\r\n", "\r\n") } else { ("", "\n") };
        let line = format!("{before}{}: {}{after}", self.name, harmless(text));
        let _ = io::stderr().write_all(line.as_bytes());
    }

    /// The same, for what `-q` leaves out.
    pub(super) fn say(&self, text: &str) {
        if !self.is_quiet {
            self.complain(text);
        }
    }

    /// What has been typed ahead is kept.
    pub(super) fn make_raw(&self) -> io::Result<()> {
        let (mut state, modes) = (self.state(), tcgetattr(stdin())?);
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        state.modes = Some(modes);
        Ok(())
    }

    /// Says whether the terminal was raw.
    pub(super) fn restore_terminal(&self) -> bool {
        restore(&mut self.state())
    }

    pub(super) fn is_raw(&self) -> bool {
        self.state().modes.is_some()
    }

    /// Makes a file that is removed if a signal ends the process while it still has this name.
    pub fn begin_file(&self, temporary: &Path, options: &OpenOptions) -> io::Result<File> {
        let mut state = self.state();
        options.open(temporary).inspect(|_| state.unfinished = Some(temporary.into()))
    }

    pub(super) fn opened(&self, session: &str) {
        self.state().sessions.insert(session.into());
    }

    pub(super) fn close(&self, session: &str) {
        self.hang_up(session);
        self.state().sessions.remove(session);
    }

    /// If the master cannot be told, the session ends as an abandoned one.
    fn hang_up(&self, session: &str) {
        let request = map! { "session" => session, "user" => user() };
        let _ = self.connect().and_then(|mut master| master.ask("shell.end", request));
    }

    fn wind_up(&self, state: &mut State) {
        restore(state);
        std::mem::take(&mut state.sessions).iter().for_each(|session| self.hang_up(session));
    }

    /// Ends the sessions and the process, from any thread.
    pub(super) fn quit(&self, code: u8) -> ! {
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(HANG_UP_WAIT);
            std::process::exit(code.into());
        });
        let mut state = self.state();
        let _ = state.unfinished.take().map(fs::remove_file);
        self.wind_up(&mut state);
        std::process::exit(code.into())
    }

    /// For the main thread, when its work has `ended`.
    pub fn finish(&self, ended: Result<u8>) -> Result<u8> {
        let mut state = self.state();
        self.wind_up(&mut state);
        ended
    }
}

fn restore(state: &mut State) -> bool {
    state.modes.take().map(|modes| tcsetattr(stdin(), OptionalActions::Now, &modes)).is_some()
}
