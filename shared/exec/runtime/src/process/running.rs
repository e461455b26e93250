//! A started child: its pipes, its exit and its end.
//!
//! The child is reaped last of all, so its pid cannot pass to another process while it may still
//! be signalled.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pinch_os::child::{Placement, Relay, Setup};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use crate::limits::{KILL_GRACE, LINGER, LINGER_BYTES};

/// What a pipe holds, and what it is widened to once it has been found full, so that a child with
/// much to print and its reader need not take turns.
const READ_BYTES: usize = 64 * 1024;
const WIDE_PIPE_BYTES: usize = 1024 * 1024;

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub pid: u32,
    /// The exit code, or minus the signal that ended it; 1 after a timeout.
    pub code: i32,
    pub timed_out: bool,
}

/// Which pipes a child gets beside stdout, and the user who must be able to reopen them.
pub(super) struct Pipes {
    pub stdin: bool,
    pub stderr: bool,
    pub owner: Option<u32>,
}

/// A child that is killed, with its process group, if this is dropped before it has finished.
pub struct Running {
    pid: Pid,
    /// Taken when the child is no longer ours to kill.
    child: Option<Child>,
    /// Readable once the child has exited. Linux before 5.3 has none.
    pidfd: Option<OwnedFd>,
    /// There if the child leads a process group.
    relay: Option<Relay>,
    started: Instant,
    code: Option<i32>,
    stdin: Option<PipeWriter>,
    /// Stdout and stderr, until each ends.
    outputs: [Option<PipeReader>; 2],
    is_wide: [bool; 2],
    buffer: Vec<u8>,
    /// Its closing tells the stand-ins of a sheltered child to take over.
    _lifeline: Option<PipeWriter>,
}

impl Running {
    pub(super) fn spawn(
        mut command: Command,
        placement: Placement,
        pipes: Pipes,
    ) -> io::Result<Self> {
        let pipe = || {
            let (reader, writer) = io::pipe()?;
            if pipes.owner.is_some() {
                // Or `> /dev/stderr` would be refused to the child; little else is lost.
                let _ = fchown(&reader, pipes.owner, None);
            }
            io::Result::Ok((reader, writer))
        };
        let (stdout, their_stdout) = pipe()?;
        let (stderr, their_stderr) = pipes.stderr.then(pipe).transpose()?.unzip();
        let (their_stdin, stdin) = pipes.stdin.then(pipe).transpose()?.unzip();
        if let Some(stdin) = &stdin {
            ioctl_fionbio(stdin, true)?;
        }
        let outputs = [Some(stdout), stderr];
        let lifeline = (placement == Placement::Session).then(|| stand_by(&outputs)).transpose()?;
        command.stdin(their_stdin.map_or_else(Stdio::null, Stdio::from));
        command.stderr(their_stderr.map_or_else(|| their_stdout.try_clone(), Ok)?);
        let child = command.stdout(their_stdout).spawn()?;
        let pid = Pid::from_child(&child);
        Ok(Self {
            pid,
            child: Some(child),
            relay: (placement == Placement::Group).then(|| Relay::to_group(pid.as_raw_pid())),
            pidfd: process::pidfd_open(pid, PidfdFlags::empty()).ok(),
            started: Instant::now(),
            code: None,
            stdin,
            outputs,
            _lifeline: lifeline,
            is_wide: [false; 2],
            buffer: vec![0; READ_BYTES],
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    /// Whether an exchange has seen the child exit. Some of its output may still be unread.
    pub fn has_exited(&self) -> bool {
        self.code.is_some()
    }

    /// Waits at most `patience` for the child to print, to take some of `input` or to exit, and
    /// deals with that. Input that it will never read is dropped. Returns how much it printed.
    pub fn exchange(
        &mut self,
        input: &mut &[u8],
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        patience: Duration,
    ) -> io::Result<usize> {
        let ready = self.wait(!input.is_empty(), patience)?;
        self.deal_with(ready, input, [stdout, stderr])
    }

    /// Feeds the child `input` and collects its output until it has exited.
    pub fn finish(
        mut self,
        mut input: &[u8],
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        timeout: Option<Duration>,
    ) -> io::Result<Exit> {
        let mut deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut signals = [Signal::TERM, Signal::KILL].into_iter();
        let mut timed_out = false;
        while !self.has_exited() {
            if input.is_empty() {
                self.stdin = None;
            }
            let patience =
                deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            self.exchange(&mut input, stdout, stderr, patience)?;
            if patience.is_zero() && !self.has_exited() {
                timed_out = true;
                let Some(signal) = signals.next() else { break };
                self.signal(signal);
                // A stopped process acts on TERM only once it runs.
                self.signal(Signal::CONT);
                deadline = Some(Instant::now() + KILL_GRACE);
            }
        }
        self.stdin = None;
        self.linger(stdout, stderr)?;
        if timed_out {
            self.signal(Signal::KILL);
        } else {
            self.outputs.iter_mut().filter_map(Option::take).for_each(discard);
        }
        self.child.take().map(abandon);
        let code = self.code.filter(|_| !timed_out).unwrap_or(1);
        Ok(Exit { pid: self.pid(), code, timed_out })
    }

    /// Reads what is left after the exit. Time that a slow writer takes does not count.
    fn linger(&mut self, stdout: &mut dyn Write, stderr: &mut dyn Write) -> io::Result<()> {
        let (mut patience, mut read) = (LINGER, 0);
        while self.outputs.iter().any(Option::is_some) && read < LINGER_BYTES {
            let began = Instant::now();
            let ready = self.wait(false, patience)?;
            patience = patience.saturating_sub(began.elapsed());
            if patience.is_zero() && !ready.contains(&true) {
                break;
            }
            read += self.deal_with(ready, &mut &[][..], [stdout, stderr])?;
        }
        Ok(())
    }

    /// Which of stdout, stderr, stdin and the pidfd are ready.
    fn wait(&self, has_input: bool, mut patience: Duration) -> io::Result<[bool; 4]> {
        if self.pidfd.is_none() && !self.has_exited() {
            // Look for the exit often at first, when a short command would notice the delay.
            let interval = self.started.elapsed() / 8;
            patience = patience.min(interval.clamp(Duration::from_millis(1), LINGER));
        }
        let watched = [
            self.outputs[0].as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN)),
            self.outputs[1].as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN)),
            self.stdin.as_ref().filter(|_| has_input).map(|pipe| (pipe.as_fd(), PollFlags::OUT)),
            self.pidfd.as_ref().map(|pidfd| (pidfd.as_fd(), PollFlags::IN)),
        ];
        let mut polled: Vec<_> =
            watched.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
        // An old 32-bit kernel cannot wait for much longer at once.
        let timeout = Timespec::try_from(patience.min(Duration::from_secs(86_400))).ok();
        match poll(&mut polled, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut events = polled.iter().map(|polled| !polled.revents().is_empty());
        Ok(watched.map(|entry| entry.is_some() && events.next() == Some(true)))
    }

    fn deal_with(
        &mut self,
        [stdout_ready, stderr_ready, stdin_ready, exit_ready]: [bool; 4],
        input: &mut &[u8],
        [stdout, stderr]: [&mut dyn Write; 2],
    ) -> io::Result<usize> {
        if let Some(stdin) = self.stdin.as_mut().filter(|_| stdin_ready) {
            match stdin.write(input) {
                Ok(written) => *input = &input[written..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(_) => self.stdin = None,
            }
        }
        if self.stdin.is_none() {
            *input = &[];
        }
        let mut printed = 0;
        if stdout_ready {
            printed += self.copy(0, stdout)?;
        }
        if stderr_ready {
            printed += self.copy(1, stderr)?;
        }
        if !self.has_exited() && (exit_ready || self.pidfd.is_none()) {
            self.look_for_exit()?;
        }
        Ok(printed)
    }

    fn copy(&mut self, output: usize, to: &mut dyn Write) -> io::Result<usize> {
        let Some(pipe) = &mut self.outputs[output] else { return Ok(0) };
        let count = pipe.read(&mut self.buffer)?;
        if count == 0 {
            self.outputs[output] = None;
            return Ok(0);
        }
        if count == READ_BYTES && !std::mem::replace(&mut self.is_wide[output], true) {
            // A user whose pipes are over the kernel's allowance keeps the narrow one.
            let _ = rustix::pipe::fcntl_setpipe_size(&pipe, WIDE_PIPE_BYTES);
        }
        to.write_all(&self.buffer[..count])?;
        if rustix::io::ioctl_fionread(pipe)? == 0 {
            to.flush()?;
        }
        Ok(count)
    }

    fn look_for_exit(&mut self) -> io::Result<()> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let Some(status) = process::waitid(WaitId::Pid(self.pid), options)? {
            self.code = status.exit_status().or(status.terminating_signal().map(|signal| -signal));
            self.pidfd = None;
        }
        Ok(())
    }

    fn signal(&self, signal: Signal) {
        let _ = match self.relay {
            Some(_) => process::kill_process_group(self.pid, signal),
            None => process::kill_process(self.pid, signal),
        };
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = self.child.take() {
            self.signal(Signal::KILL);
            abandon(child);
        }
    }
}

/// Hands a pipe that a background process still holds to a `cat` that ends when it does. If the
/// pipe were closed, the process would die of SIGPIPE at its next line of output.
fn discard(pipe: PipeReader) {
    let mut cat = Command::new("/bin/cat");
    cat.stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/");
    Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut cat);
    let _ = cat.spawn().map(abandon);
}

/// Starts for each pipe a process that empties it once the returned end is closed. A child that
/// outlives this process then neither dies of SIGPIPE nor blocks.
fn stand_by(outputs: &[Option<PipeReader>]) -> io::Result<PipeWriter> {
    let (signal, lifeline) = io::pipe()?;
    for pipe in outputs.iter().flatten() {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _ <&2; exec cat"]).current_dir("/");
        shell.stdin(pipe.try_clone()?).stdout(Stdio::null()).stderr(signal.try_clone()?);
        Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut shell);
        abandon(shell.spawn()?);
    }
    Ok(lifeline)
}

/// Reaps a child now if it has exited, or else at some later call. Returns its pid.
pub(super) fn abandon(child: Child) -> u32 {
    static UNREAPED: Mutex<Vec<Child>> = Mutex::new(Vec::new());
    let pid = child.id();
    let mut unreaped = UNREAPED.lock().unwrap_or_else(PoisonError::into_inner);
    unreaped.push(child);
    unreaped.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    pid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_is_seen_on_a_kernel_without_pidfds() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "read -r line; exec >&- 2>&-; sleep 0.05; exit \"$line\""]);
        let pipes = Pipes { stdin: true, stderr: true, owner: None };
        let mut running = Running::spawn(command, Placement::Shared, pipes).unwrap();
        running.pidfd = None;
        let exit = running.finish(b"7\n", &mut io::sink(), &mut io::sink(), None).unwrap();
        assert_eq!(exit.code, 7);
    }
}
