//! The one way to start another program.
//!
//! A child stays in its job's session, so that stopping the job stops it. Its input and output
//! move through one `poll` loop, with no thread and no buffer that grows with their size.

pub mod answers;
mod environment;
mod running;
mod words;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use pinch_os::accounts;
use pinch_os::child::{Identity, Placement, Setup};
use rustix::process::{getegid, geteuid};

pub use environment::{Environment, environment, session_environment, set_variable, which};
pub use running::{Exit, Running};
pub use words::{interpreter, split_words};

use crate::limits::{CAPTURE_BYTES, TAIL_BYTES};
use crate::{Cx, Doing, Error, Result, fail};

pub const DEFAULT_SHELL: &str = "/bin/sh";

/// A program to run. Errors name the program and never its arguments, which may be secret.
#[derive(Clone, PartialEq)]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    inherited: Environment,
    given: Environment,
    path_prefix: Option<OsString>,
    cwd: Option<PathBuf>,
    stdin: Option<Vec<u8>>,
    runas: Option<String>,
    group: Option<String>,
    umask: Option<u32>,
    timeout: Option<Duration>,
    success_codes: Vec<i32>,
    merge_stderr: bool,
    sheltered: bool,
}

/// All that a program printed. Bytes that are not UTF-8 are replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Captured {
    /// As [`Exit::code`].
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    /// A name without a slash is looked for on the child's `PATH`.
    pub fn new(cx: &Cx, program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            args: Vec::new(),
            inherited: environment(cx),
            given: Environment::new(),
            path_prefix: None,
            cwd: None,
            stdin: None,
            runas: cx.with(|default: &mut DefaultUser| default.0.clone()),
            group: None,
            umask: None,
            timeout: None,
            success_codes: Vec::new(),
            merge_stderr: false,
            sheltered: false,
        }
    }

    /// A line for `/bin/sh`. Only for a command that the user wrote as one.
    pub fn shell(cx: &Cx, line: &str) -> Self {
        let mut command = Self::new(cx, DEFAULT_SHELL);
        command.args(["-c", line]);
        command
    }

    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn cwd(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.cwd = Some(folder.into());
        self
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.given.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Inherits nothing but the standard locale and `PATH`.
    pub fn clean_env(&mut self) -> &mut Self {
        self.inherited = environment::standard();
        self
    }

    pub fn prepend_path(&mut self, folders: impl AsRef<OsStr>) -> &mut Self {
        self.path_prefix = Some(folders.as_ref().into());
        self
    }

    /// Without this the child reads `/dev/null`.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Runs as this user, with the user's groups, `HOME`, `USER`, `LOGNAME` and `SHELL`.
    pub fn runas(&mut self, user: &str) -> &mut Self {
        self.runas = Some(user.into());
        self
    }

    /// Runs as the agent's own user, whatever [`set_default_user`] has said.
    pub fn as_agent(&mut self) -> &mut Self {
        self.runas = None;
        self
    }

    pub fn group(&mut self, group: &str) -> &mut Self {
        self.group = Some(group.into());
        self
    }

    pub fn umask(&mut self, umask: u32) -> &mut Self {
        self.umask = Some(umask);
        self
    }

    /// After this long the child's process group gets TERM, and then KILL.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Exit codes that are reported as zero.
    pub fn success_codes(&mut self, codes: &[i32]) -> &mut Self {
        self.success_codes = codes.into();
        self
    }

    /// Gives the child one pipe for stdout and stderr, which keeps their order.
    pub fn merge_stderr(&mut self) -> &mut Self {
        self.merge_stderr = true;
        self
    }

    /// Lets the child finish even if its job is stopped or killed. For a package manager, which
    /// leaves the system broken if it is cut short.
    pub fn shelter(&mut self) -> &mut Self {
        self.sheltered = true;
        self
    }

    /// Runs to the end. Output is written as it comes, and flushed whenever the child pauses.
    pub fn stream(&self, stdout: &mut dyn Write, stderr: &mut dyn Write) -> Result<Exit> {
        self.finish(self.start()?, stdout, stderr)
    }

    /// The first half of [`stream`](Self::stream), after which only a writer can fail.
    pub fn start(&self) -> Result<Running> {
        if self.sheltered {
            return self.spawn(Placement::Session, false);
        }
        // Outside the terminal's foreground group, a child that asks for a password would be
        // stopped for ever. Only a timeout needs a group of its own more than that.
        let on_terminal = self.timeout.is_none() && File::open("/dev/tty").is_ok();
        self.spawn(if on_terminal { Placement::Shared } else { Placement::Group }, false)
    }

    /// The second half of [`stream`](Self::stream).
    pub fn finish(
        &self,
        running: Running,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<Exit> {
        let input = self.stdin.as_deref().unwrap_or_default();
        let finished = running.finish(input, stdout, stderr, self.timeout);
        let mut exit = finished.doing("read the output of", self.program.display())?;
        if !exit.timed_out && self.success_codes.contains(&exit.code) {
            exit.code = 0;
        }
        Ok(exit)
    }

    /// Starts a child to talk to through [`Running::exchange`].
    pub fn converse(&self) -> Result<Running> {
        self.spawn(Placement::Group, true)
    }

    /// Runs to the end, whatever the exit code. A timeout is an error.
    pub fn output(&self) -> Result<Captured> {
        let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
        let exit = self.stream(&mut stdout, &mut stderr)?;
        if let Some(timeout) = self.timeout.filter(|_| exit.timed_out) {
            fail!("{} timed out after {} seconds", self.program.display(), timeout.as_secs_f64());
        }
        Ok(Captured { code: exit.code, stdout: stdout.text(), stderr: stderr.text() })
    }

    /// The stdout of a program that must succeed. The error quotes the end of its complaint.
    pub fn checked(&self) -> Result<String> {
        self.stdout_of(self.output()?)
    }

    /// As [`Self::checked`], for a run that has ended.
    pub fn stdout_of(&self, Captured { code, stdout, stderr }: Captured) -> Result<String> {
        if code == 0 {
            return Ok(stdout);
        }
        let complaint = if stderr.trim().is_empty() { stdout.trim() } else { stderr.trim() };
        let from = complaint.ceil_char_boundary(complaint.len().saturating_sub(TAIL_BYTES));
        let colon = if complaint.is_empty() { "" } else { ": " };
        fail!("{} exited with code {code}{colon}{}", self.program.display(), &complaint[from..]);
    }

    /// Starts the program in a session of its own, with no input or output, and gives its pid.
    pub fn detach(&self) -> Result<u32> {
        let (mut command, _) = self.prepare(Placement::Session)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command.spawn().doing("run", self.program.display())?;
        Ok(running::abandon(child))
    }

    fn spawn(&self, placement: Placement, converse: bool) -> Result<Running> {
        let (command, owner) = self.prepare(placement)?;
        let pipes = running::Pipes {
            stdin: converse || self.stdin.is_some(),
            stderr: !self.merge_stderr,
            owner,
        };
        Running::spawn(command, placement, pipes).doing("run", self.program.display())
    }

    /// The command, and the id of the user it changes to.
    fn prepare(&self, placement: Placement) -> Result<(std::process::Command, Option<u32>)> {
        answers::forget();
        let user = self.runas.as_deref().map(user_named).transpose()?;
        let mut variables = self.inherited.clone();
        if let Some(user) = &user {
            environment::log_in(&mut variables, user);
            environment::join_session(&mut variables, user);
        }
        variables.extend(self.given.clone());
        if let Some(prefix) = &self.path_prefix {
            let path = variables.entry("PATH".into()).or_default();
            *path = [prefix.as_os_str(), path].join(OsStr::new(":"));
        }
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).env_clear().envs(variables);
        if let Some(cwd) = &self.cwd {
            if !cwd.is_absolute() || !cwd.is_dir() {
                fail!("Specified cwd '{}' either not absolute or does not exist", cwd.display());
            }
            command.current_dir(cwd);
        }
        let identity = self.identity(user)?;
        let owner = identity.as_ref().map(|identity| identity.uid);
        Setup { placement, identity, umask: self.umask }.apply(&mut command);
        Ok((command, owner))
    }

    /// Whom to change to; nobody if that is who we are, which needs no privilege.
    fn identity(&self, user: Option<accounts::User>) -> Result<Option<Identity>> {
        let own = (geteuid().as_raw(), getegid().as_raw());
        let (uid, mut gid) = user.as_ref().map_or(own, |user| (user.uid, user.gid));
        if let Some(name) = &self.group {
            let found = accounts::group_by_name(name).doing("look up group", name)?;
            gid =
                found.ok_or_else(|| Error::failed(format!("Group '{name}' is not available")))?.gid;
        }
        if (uid, gid) == own {
            return Ok(None);
        }
        if own.0 != 0 {
            fail!("only an agent that runs as root can run a command as another user or group");
        }
        let groups = user.map_or(Ok(vec![gid]), |user| user.groups())?;
        Ok(Some(Identity { uid, gid, groups }))
    }
}

#[derive(Default)]
struct DefaultUser(Option<String>);

/// Sets the user for this job's commands that name none, and returns the one it replaces.
pub fn set_default_user(cx: &Cx, user: Option<String>) -> Option<String> {
    cx.with(|default: &mut DefaultUser| std::mem::replace(&mut default.0, user))
}

/// The account that `runas` names.
pub fn user_named(name: &str) -> Result<accounts::User> {
    let found = accounts::user_by_name(name).doing("look up user", name)?;
    found.ok_or_else(|| Error::failed(format!("User '{name}' is not available")))
}

#[derive(Default)]
struct Capture(Vec<u8>);

impl Capture {
    fn text(self) -> String {
        String::from_utf8(self.0)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > CAPTURE_BYTES {
            return Err(io::Error::other(format!("it printed more than {CAPTURE_BYTES} bytes")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
