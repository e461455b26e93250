//! Starts a session's shell or command, on a terminal or on pipes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};

use pinch_os::accounts::{self, User};
use pinch_os::child::{Identity, Placement, Setup};
use pinch_runtime::process::{DEFAULT_SHELL, session_environment, user_named};
use pinch_session::record::{Exit, Size, Terminal};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use super::{broken, failed};

/// The codes that a shell gives.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Started {
    pub child: Child,
    pub input: OwnedFd,
    pub outputs: [Option<OwnedFd>; 2],
    pub terminal: Option<OwnedFd>,
}

pub fn start(
    words: &[Vec<u8>],
    user: Option<&str>,
    terminal: Option<&Terminal>,
) -> Result<Started, Exit> {
    let chosen = user.map(user_named).transpose().map_err(|error| failed(error.into_message()))?;
    let identity = chosen.as_ref().map(identity).transpose()?.flatten();
    let mut variables = session_environment(chosen.as_ref());
    let account = chosen.or_else(|| accounts::current_user().ok().flatten());
    let mut command = match words {
        [] => login_shell(account.as_ref()),
        [program, args @ ..] => {
            let mut command = Command::new(OsStr::from_bytes(program));
            for arg in args {
                command.arg(OsStr::from_bytes(arg));
            }
            command
        }
    };
    let owner = identity.as_ref().map(|identity| identity.uid);
    let home = account.as_ref().map(|account| &*account.home).filter(|home| home.is_dir());
    command.current_dir(home.unwrap_or(Path::new("/")));
    Setup { placement: Placement::Session, identity, umask: None }.apply(&mut command);
    let (input, outputs, terminal) = match terminal {
        Some(Terminal { name, size }) => {
            variables.insert("TERM".into(), name.into());
            on_terminal(&mut command, *size, owner)
                .map_err(|error| failed(format!("cannot open a terminal: {error}")))?
        }
        None => on_pipes(&mut command, owner).map_err(broken)?,
    };
    rustix::io::ioctl_fionbio(&input, true).map_err(broken)?;
    let child = command.env_clear().envs(variables).spawn().map_err(|error| {
        let code = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE };
        Exit::failed(code, format!("cannot run {}: {error}", command.get_program().display()))
    })?;
    Ok(Started { child, input, outputs, terminal })
}

/// Whom to change to; nobody if that is who we are, which needs no privilege.
fn identity(user: &User) -> Result<Option<Identity>, Exit> {
    match rustix::process::geteuid().as_raw() {
        own if own == user.uid => Ok(None),
        0 => Ok(Some(Identity {
            uid: user.uid,
            gid: user.gid,
            groups: user.groups().map_err(broken)?,
        })),
        _ => Err(failed("only an agent that runs as root can run a shell as another user".into())),
    }
}

fn login_shell(account: Option<&User>) -> Command {
    let own = account.map(|account| &*account.shell).filter(|shell| !shell.is_empty());
    let shell = Path::new(own.unwrap_or(DEFAULT_SHELL));
    // A dash before its name is what makes a shell read its profile.
    let (mut command, mut name) = (Command::new(shell), OsString::from("-"));
    name.push(shell.file_name().unwrap_or_default());
    command.arg0(name);
    command
}

/// Our ends: the input, the outputs, and the terminal if it is one.
type Ends = (OwnedFd, [Option<OwnedFd>; 2], Option<OwnedFd>);

/// Lets a program that runs as `owner` open its own `/dev/stdout` or terminal by name.
fn hand_over(end: impl Into<OwnedFd>, owner: Option<u32>) -> OwnedFd {
    let end = end.into();
    let _ = std::os::unix::fs::fchown(&end, owner, None);
    end
}

fn on_terminal(command: &mut Command, size: Size, owner: Option<u32>) -> io::Result<Ends> {
    let (outer, inner) = pinch_os::terminal::open()?;
    resize(&outer, size);
    // It only lets backspace erase a whole character, and qemu 7 lacks the call.
    if let Ok(mut modes) = tcgetattr(&inner) {
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&inner, OptionalActions::Now, &modes)?;
    }
    let inner = hand_over(inner, owner);
    command.stdin(inner.try_clone()?).stdout(inner.try_clone()?).stderr(inner);
    pinch_os::terminal::control(command);
    Ok((outer.try_clone()?, [Some(outer.try_clone()?), None], Some(outer)))
}

fn on_pipes(command: &mut Command, owner: Option<u32>) -> io::Result<Ends> {
    let ((stdin, input), (output, stdout), (errors, stderr)) =
        (io::pipe()?, io::pipe()?, io::pipe()?);
    command.stdin(hand_over(stdin, owner));
    command.stdout(hand_over(stdout, owner)).stderr(hand_over(stderr, owner));
    Ok((input.into(), [Some(output.into()), Some(errors.into())], None))
}

pub fn resize(terminal: &OwnedFd, Size { columns, rows }: Size) {
    let _ = tcsetwinsize(
        terminal,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

pub fn wait(child: &mut Child) -> Exit {
    let status = child.wait().ok();
    let code = status.and_then(|status| status.code().or(status.signal().map(|it| 128 + it)));
    Exit::with(code.map_or(Exit::FAILED, |code| code as u8))
}
