//! Runs a command and writes the part of its outcome that the caller asked for, as it comes.

use std::io::{self, Write};

use pinch_runtime::process::{Command, Running};
use pinch_runtime::{Collector, Cx, Error, Output, Result, TextStream};
use pinch_value::{Token, Value, map};

use super::filter::Filter;
use super::held::Held;
use super::options::{Options, listed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// Stdout and stderr together.
    Text,
    Stdout,
    Stderr,
    Retcode,
    /// `pid`, `stdout`, `stderr` and `retcode`.
    All,
}

pub struct Run<'a> {
    pub cx: &'a Cx,
    pub command: Command,
    pub options: &'a Options,
    /// What to call the command if it times out.
    pub label: &'a dyn std::fmt::Display,
}

impl Run<'_> {
    pub fn reply(mut self, reply: Reply, out: &mut dyn Output) -> Result<()> {
        let options = self.options;
        if options.bg {
            return Ok(out.value(in_background(self.command.detach()?, reply))?);
        }
        if options.redirect_stderr.unwrap_or(reply == Reply::Text) {
            self.command.merge_stderr();
        }
        let code = if options.raise_err && !options.ignore_retcode {
            let mut collector = Collector::default();
            let code = self.write(reply, &mut collector)?;
            let value = collector.finish()?.value;
            if code != 0 {
                return Err(Error::failed(value));
            }
            out.value(value).map(|()| code)?
        } else {
            self.write(reply, out)?
        };
        out.set_retcode(if options.ignore_retcode { 0 } else { code });
        Ok(())
    }

    fn write(&self, reply: Reply, out: &mut dyn Output) -> Result<i32> {
        // Nothing is written until the command has started, so that a refusal is a plain error.
        let running = self.command.start()?;
        if reply == Reply::Retcode {
            let code = self.finish(running, &mut io::sink(), &mut io::sink())?;
            return Ok(out.value(code.into()).map(|()| code)?);
        }
        if reply == Reply::All {
            return self.write_all(running, out);
        }
        let mut text = TextStream::new(out);
        let code = match reply {
            Reply::Stderr => self.finish(running, &mut io::sink(), &mut text)?,
            _ => self.finish(running, &mut text, &mut io::sink())?,
        };
        Ok(text.finish().map(|()| code)?)
    }

    fn write_all(&self, running: Running, out: &mut dyn Output) -> Result<i32> {
        out.token(Token::Map)?;
        out.text("pid")?;
        out.value(running.pid().into())?;

        out.text("stdout")?;
        let mut stdout = TextStream::new(out);
        let mut held = Held::new(self.cx.config().cachedir());
        let code = self.finish(running, &mut stdout, &mut held)?;
        stdout.finish()?;

        out.text("stderr")?;
        let mut stderr = TextStream::new(out);
        held.release(&mut stderr)?;
        stderr.finish()?;

        out.text("retcode")?;
        out.value(code.into())?;
        Ok(out.token(Token::End).map(|()| code)?)
    }

    fn finish(
        &self,
        running: Running,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<i32> {
        let options = self.options;
        let mut hidden = [io::sink(); 2];
        let [stdout, stderr]: [&mut dyn Write; 2] = match &mut hidden {
            [first, second] if options.hide_output => [first, second],
            _ => [stdout, stderr],
        };
        let mut output = Filter::new(stdout, options.rstrip, listed(&options.success_stdout));
        let mut errors = Filter::new(stderr, options.rstrip, listed(&options.success_stderr));
        let exit = self.command.finish(running, &mut output, &mut errors)?;
        let Some(timeout) = options.timeout.filter(|_| exit.timed_out) else {
            return Ok(if output.found || errors.found { 0 } else { exit.code });
        };
        let gap = if output.is_empty { "" } else { "\n" };
        let label = if options.is_quiet() { &"REDACTED" } else { self.label };
        write!(stdout, "{gap}{label} : Timed out after {} seconds", timeout.as_secs_f64())?;
        Ok(exit.code)
    }
}

fn in_background(pid: u32, reply: Reply) -> Value {
    match reply {
        Reply::All => map! { "pid" => pid, "retcode" => (), "stdout" => "", "stderr" => "" }.into(),
        Reply::Retcode => Value::Null,
        _ => "".into(),
    }
}
