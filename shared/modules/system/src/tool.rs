//! Runs the system's own tools, by argv and with a time limit.

use std::path::{Path, PathBuf};

use pinch_runtime::process::{self, Captured, Command, answers};
use pinch_runtime::{Cx, Error, Result};
use pinch_undo::{When, recording};
use pinch_value::{Value, map};

use crate::limits::TOOL_TIME;
use crate::machine;

/// A command line being put together. A tool that is missing is an error once it is run.
pub struct Tool {
    command: Command,
    missing: Option<Error>,
}

fn find(cx: &Cx, program: &str) -> Option<PathBuf> {
    let Some(root) = machine::root(cx) else {
        return process::which(cx, program);
    };
    let path = program
        .strip_prefix('/')
        .map_or_else(|| root.join("bin").join(program), |it| root.join(it));
    Some(path).filter(|path| path.is_file())
}

pub fn exists(cx: &Cx, program: &str) -> bool {
    find(cx, program).is_some()
}

/// Logs the command that puts `what` back as it is now, for a run that may be undone.
pub fn undo_by(cx: &Cx, what: &str, words: &[&str], stdin: Option<&[u8]>) -> Result<()> {
    let Some(program) = words.first().and_then(|name| find(cx, name)) else { return Ok(()) };
    let mut program = vec![Value::from(program.as_path())];
    program.extend(words[1..].iter().copied().map(Value::from));
    let action = map! { "program" => program, "stdin" => stdin.map(|it| Value::text(it.into())) };
    Ok(recording::inverse(what, When::InTurn, action)?)
}

impl Tool {
    pub fn new(cx: &Cx, program: &str) -> Self {
        let found = find(cx, program);
        let missing =
            found.is_none().then(|| Error::failed(format_args!("{program} is not installed")));
        let mut command = Command::new(cx, found.unwrap_or_default());
        command.timeout(TOOL_TIME);
        Self { command, missing }
    }

    pub fn arg(&mut self, arg: &str) -> &mut Self {
        self.path(Path::new(arg))
    }

    pub fn path(&mut self, path: &Path) -> &mut Self {
        self.command.arg(path);
        self
    }

    pub fn args(&mut self, args: &[&str]) -> &mut Self {
        args.iter().fold(self, |tool, arg| tool.arg(arg))
    }

    pub fn strings(&mut self, args: &[String]) -> &mut Self {
        args.iter().fold(self, |tool, arg| tool.arg(arg))
    }

    pub fn flag(&mut self, set: bool, flag: &str) -> &mut Self {
        if set { self.arg(flag) } else { self }
    }

    /// An option and its value, if there is a value.
    pub fn option(&mut self, option: &str, value: Option<&str>) -> &mut Self {
        value.iter().fold(self, |tool, value| tool.arg(option).arg(value))
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(&mut self, bytes: &[u8]) -> &mut Self {
        self.command.stdin(bytes);
        self
    }

    pub fn cwd(&mut self, folder: &Path) -> &mut Self {
        self.command.cwd(folder);
        self
    }

    /// Runs as a user, from a folder that anyone can enter.
    pub fn user(&mut self, user: Option<&str>) -> &mut Self {
        if let Some(user) = user {
            self.command.runas(user).cwd(Path::new("/"));
        }
        self
    }

    /// Keeps this job's folder and environment out of a daemon that will outlive it.
    pub fn starts_daemons(&mut self) -> &mut Self {
        self.command.clean_env();
        self.cwd(Path::new("/"))
    }

    /// Lets it finish even if the job is stopped.
    pub fn shelter(&mut self) -> &mut Self {
        self.command.shelter();
        self
    }

    pub fn command(&self) -> Result<&Command> {
        self.missing.clone().map_or(Ok(&self.command), Err)
    }

    /// Runs to the end, whatever the exit code.
    pub fn output(&self) -> Result<Captured> {
        self.command()?.output()
    }

    /// The output of a run that must succeed.
    pub fn run(&self) -> Result<String> {
        self.command()?.checked()
    }

    /// As [`Self::run`], for a question that a state run [asks once](answers).
    pub fn recall(&self, cx: &Cx) -> Result<String> {
        let command = self.command()?;
        command.stdout_of(answers::ask(cx, command)?)
    }

    /// The output, trimmed, if the tool succeeds.
    pub fn answer(&self) -> Result<Option<String>> {
        let done = self.output()?;
        Ok((done.code == 0).then(|| done.stdout.trim().into()))
    }
}
