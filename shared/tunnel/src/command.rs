//! A program whose stdin and stdout carry the link, as with ssh's `ProxyCommand`.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Formatter};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::task::{Context, Poll};

use async_io::Async;
use pinch_link::Transport;
use pinch_os::child::{Placement, Setup};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::Host;
use crate::limits::COMPLAINT_BYTES;

/// Inside an `io::Error`: the program has ended, after saying this on stderr.
#[derive(Debug)]
pub struct Ended(String);

impl Display for Ended {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "master_command has ended{}{}",
            if self.0.is_empty() { "" } else { ": " },
            self.0
        )
    }
}

impl std::error::Error for Ended {}

/// Dropping it ends the program, and all that the program has started.
pub struct Program {
    child: Option<Child>,
    stdin: Async<OwnedFd>,
    stdout: Async<OwnedFd>,
    stderr: Async<OwnedFd>,
    has_stderr: Cell<bool>,
    complaint: RefCell<Vec<u8>>,
}

/// Puts in the host for `%h`, the port for `%p` and a percent sign for `%%`.
fn fill(word: &str, host: &Host) -> String {
    let (mut filled, mut rest) = (String::new(), word);
    while let Some((before, after)) = rest.split_once('%') {
        let (value, length) = match after.as_bytes().first() {
            Some(b'h') => (host.name().into(), 1),
            Some(b'p') => (host.port().to_string(), 1),
            next => ("%".into(), usize::from(next == Some(&b'%'))),
        };
        filled += before;
        filled += &value;
        rest = &after[length..];
    }
    filled + rest
}

impl Program {
    /// `words` are a program and its arguments. No error repeats the arguments, which may be secret.
    pub fn start(words: &[String], host: &Host) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        for argument in arguments {
            command.arg(fill(argument, host));
        }
        Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut command);
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (stdin, stdout, stderr) = (
            Async::new(input.1.into())?,
            Async::new(output.0.into())?,
            Async::new(errors.0.into())?,
        );
        let theirs = |end: OwnedFd| Stdio::from(end);
        command.stdin(theirs(input.0.into())).stdout(theirs(output.1.into()));
        let child = command.stderr(theirs(errors.1.into())).spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run master_command: {error}"))
        })?;
        let (has_stderr, complaint) = (Cell::new(true), RefCell::default());
        Ok(Self { child: Some(child), stdin, stdout, stderr, has_stderr, complaint })
    }

    /// Keeps the end of stderr, and its pipe from filling. Returns whether there was anything.
    fn hear_stderr(&self) -> bool {
        let (mut chunk, mut complaint) = ([0; 4096], self.complaint.borrow_mut());
        let read = rustix::io::read(&self.stderr, &mut chunk);
        self.has_stderr.set(read != Ok(0));
        complaint.extend_from_slice(&chunk[..read.unwrap_or(0)]);
        let surplus = complaint.len().saturating_sub(COMPLAINT_BYTES);
        complaint.drain(..surplus);
        read.is_ok_and(|length| length > 0)
    }

    fn ended(&self) -> io::Error {
        // Enough to empty a full pipe.
        let _ = (0..16).all(|_| self.hear_stderr());
        let complaint = self.complaint.borrow();
        let text = String::from_utf8_lossy(&complaint);
        let last_line = text.trim_end().lines().last().unwrap_or_default();
        io::Error::new(ErrorKind::UnexpectedEof, Ended(last_line.into()))
    }
}

impl Transport for Program {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        match rustix::io::read(&self.stdout, into)? {
            0 => Err(self.ended()),
            length => Ok(length),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match rustix::io::write(&self.stdin, bytes) {
            Err(rustix::io::Errno::PIPE) => Err(self.ended()),
            written => Ok(written?),
        }
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.has_stderr.get() && self.stderr.poll_readable(context)?.is_ready() {
            self.hear_stderr();
        }
        self.stdout.poll_readable(context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stdin.poll_writable(context)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            // On another thread, since a program that is stuck in a driver may take long to die.
            blocking::unblock(move || drop(child.wait())).detach();
        }
    }
}

#[cfg(test)]
mod tests {
    use pinch_link::transport::{read_some, write_all};

    use super::*;

    fn start(script: &str) -> Program {
        let words = ["sh", "-c", script].map(String::from);
        Program::start(&words, &Host::parse("[fe80::1%p]:7", 1).unwrap()).unwrap()
    }

    fn next(program: &Program) -> io::Result<String> {
        let mut bytes = [0; 100];
        let length = async_io::block_on(read_some(program, &mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes[..length]).into())
    }

    #[test]
    fn the_host_and_port_are_filled_in_once() {
        assert_eq!(next(&start("echo %h %p %%h %s %")).unwrap(), "fe80::1%p 7 %h %s %\n");
    }

    #[test]
    fn a_flood_on_stderr_stops_nothing_and_its_last_line_is_the_reason() {
        let program = start("read a; seq 100000 >&2; echo $a; echo no carrier >&2");
        async_io::block_on(write_all(&program, b"hello\n")).unwrap();
        assert_eq!(next(&program).unwrap(), "hello\n");
        assert_eq!(next(&program).unwrap_err().to_string(), "master_command has ended: no carrier");
    }

    #[test]
    fn what_the_program_started_ends_with_it() {
        let program = start("sleep 600 & echo started; wait");
        next(&program).unwrap();
        // The pipe ends when the last process that holds it has.
        let output = Async::new(program.stdout.get_ref().try_clone().unwrap()).unwrap();
        drop(program);
        let ended = pinch_link::within(std::time::Duration::from_secs(120), output.readable());
        assert!(async_io::block_on(ended).is_some());
    }
}
