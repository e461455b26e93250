//! A session on this process's stdin, stdout and stderr.
//!
//! Those are shared with other processes, so they stay blocking. A thread writes each output, and
//! a reader that is slow holds up nothing else.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use pinch_client::{Result, Stop};
use pinch_proto::fleet::SessionKind;
use pinch_session::limits::PIECE_BYTES;
use pinch_session::record::{Channel, Exit, Purpose};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};
use rustix::stdio::{dup2_stdout, stderr, stdin, stdout};

use super::escape::{Escape, Order};
use super::process::Process;
use super::session::Session;

#[derive(Default)]
pub(super) struct Options {
    pub no_stdin: bool,
    /// Given if somebody types on a terminal, which is then made raw.
    pub escape: Option<Escape>,
}

pub(super) fn run(
    process: &Arc<Process>,
    id: &str,
    purpose: Purpose,
    options: &Options,
) -> Result<u8> {
    let (kind, mut session) = (purpose.kind(), Session::open(process, id, &purpose)?);
    if session.is_recorded && kind == SessionKind::Terminal {
        process.say("this session is recorded");
    }
    match options.escape {
        _ if options.no_stdin => session.pump.endpoint.close(Channel::Main),
        Some(escape) => session.pump.sources[0] = Some(typing(process, escape)?),
        None => session.pump.sources[0] = Some(stdin().try_clone_to_owned()?),
    }
    let (output, output_thread) = writer(stdout(), move || close_stdout(kind))?;
    let (errors, errors_thread) = writer(stderr(), || {})?;
    session.pump.sinks = [Some(output), Some(errors)];
    let ended = session.run();
    let written = [output_thread, errors_thread].map(|thread| thread.join().unwrap_or(Ok(())));
    process.restore_terminal();
    written.into_iter().collect::<io::Result<()>>().map_err(|error| match Stop::from(error) {
        Stop::Failed(why) => Stop::Failed(format!("cannot write the output: {why}")),
        stop => stop,
    })?;
    let Exit { code, problem } = ended?;
    if !problem.is_empty() {
        process.complain(&format!("{id}: {problem}"));
        if matches!(&purpose, Purpose::Program { words, .. } if words.len() == 1 && words[0].contains(&b' '))
        {
            process.complain("no shell reads a command's words; for a line, use -- sh -c 'LINE'");
        }
    }
    Ok(code)
}

/// Passes on a half-close: whoever reads stdout sees its end, while stdin goes on.
fn close_stdout(kind: SessionKind) {
    // That ends it for all who share the socket, which is right only for a proxy command.
    if kind == SessionKind::Forward {
        let _ = rustix::net::shutdown(stdout(), rustix::net::Shutdown::Write);
    }
    if let Ok(nothing) = File::options().write(true).open("/dev/null") {
        let _ = dup2_stdout(nothing);
    }
}

/// Waits as for a blocking descriptor, even if another process has changed that.
fn patiently(
    fd: BorrowedFd<'_>,
    flags: PollFlags,
    mut call: impl FnMut() -> rustix::io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match call() {
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&fd, flags)], None)),
            done => return Ok(done?),
        }
    }
}

/// A sink, and the thread that copies it to `out`.
fn writer(
    out: BorrowedFd<'static>,
    at_end: impl FnOnce() + Send + 'static,
) -> io::Result<(OwnedFd, JoinHandle<io::Result<()>>)> {
    let (mut reader, sink) = io::pipe()?;
    rustix::io::ioctl_fionbio(sink.as_fd(), true)?;
    let thread = thread::Builder::new().spawn(move || {
        let mut piece = vec![0; PIECE_BYTES];
        loop {
            let mut bytes = match reader.read(&mut piece) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                length => &piece[..length?],
            };
            while !bytes.is_empty() {
                bytes = &bytes[patiently(out, PollFlags::OUT, || rustix::io::write(out, bytes))?..];
            }
        }
        at_end();
        Ok(())
    })?;
    Ok((sink.into(), thread))
}

/// Makes the terminal raw, and gives a source of what is typed. A thread of its own looks for the
/// escape key, so that works whatever the session is waiting for.
fn typing(process: &Arc<Process>, mut escape: Escape) -> io::Result<OwnedFd> {
    let ((source, mut passing), process) = (io::pipe()?, process.clone());
    process.make_raw()?;
    thread::Builder::new().spawn(move || {
        let (mut typed, mut passed) = ([0; 4096], Vec::new());
        while let Ok(length @ 1..) =
            patiently(stdin(), PollFlags::IN, || rustix::io::read(stdin(), &mut typed))
            && process.is_raw()
        {
            for byte in &typed[..length] {
                match escape.take(*byte, &mut passed) {
                    Some(Order::Leave) => {
                        process.say("leaving; the session ends");
                        process.quit(Exit::FAILED)
                    }
                    Some(Order::Suspend) => {
                        process.restore_terminal();
                        // Sent to this thread, so that it stops before the next line.
                        let _ = kill_process(rustix::thread::gettid(), Signal::TSTP);
                        let _ = process.make_raw();
                    }
                    Some(Order::Help) => process.complain(&escape.help()),
                    None => {}
                }
            }
            if passing.write_all(&std::mem::take(&mut passed)).is_err() {
                return;
            }
        }
    })?;
    Ok(source.into())
}
