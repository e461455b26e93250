//! The pool's handle on one worker process.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};

use pinch_config::Config;
use pinch_os::child::{Placement, Setup};
use pinch_value::pack::unpack;
use pinch_value::{Value, map};
use rustix::process::{Pid, Signal, kill_process_group};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::process::{Child, ChildStdin, ChildStdout, Command};

use crate::limits::{Limits, WORKER_END_WAIT};
use crate::message;

/// A longer message would hold up the daemon's thread while it is unpacked.
const UNPACKED_IN_PLACE_BYTES: usize = 16 * 1024;

/// Dropping it kills the worker.
pub(crate) struct Worker {
    child: Child,
    requests: ChildStdin,
    answers: ChildStdout,
    /// Whether it has a task that it has not answered.
    pub is_busy: bool,
    /// That of the settings which it was started with.
    pub generation: u64,
}

impl Worker {
    pub(crate) async fn start(flag: &str, config: &Config, limits: &Limits) -> io::Result<Self> {
        // Unlike its path, this is still the running program after an upgrade has replaced it.
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0("pinch-master").arg(flag);
        Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut command);
        let mut command = Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::inherit());
        let mut child = command.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, answers) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut worker = Self { child, requests, answers, is_busy: false, generation: 0 };
        let setup = map! {
            "config" => config.map().clone(),
            "log_level" => log::max_level().to_level().map(|level| level.as_str()),
            "memory_bytes" => limits.memory_bytes,
        };
        worker.requests.write_all(&message::encode(&setup.into())?).await?;
        Ok(worker)
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        matches!(self.child.try_status(), Ok(None))
    }

    /// How a worker that has closed its pipes has ended.
    pub(crate) async fn status(&mut self) -> Option<ExitStatus> {
        let overdue = async {
            smol::Timer::after(WORKER_END_WAIT).await;
            None
        };
        smol::future::or(async { self.child.status().await.ok() }, overdue).await
    }

    /// Sends a message and reads the next. After an error the worker is of no more use.
    pub(crate) async fn ask(&mut self, request: &[u8], output_bytes: usize) -> io::Result<Value> {
        self.is_busy = true;
        self.requests.write_all(request).await?;
        let mut header = message::Header::default();
        self.answers.read_exact(&mut header).await?;
        if message::length(header) > output_bytes {
            let reason = format!("it is more than {output_bytes} bytes");
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        let mut packed = vec![0; message::length(header)];
        self.answers.read_exact(&mut packed).await?;
        if packed.len() > UNPACKED_IN_PLACE_BYTES {
            return smol::unblock(move || unpack(&packed, output_bytes)).await;
        }
        unpack(&packed, output_bytes)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Once it has been reaped, its number may be another's.
        let is_alive = self.is_alive();
        if self.is_busy {
            // The programs that its task started have process groups of their own.
            pinch_os::session::signal(self.child.id(), is_alive, Signal::KILL);
        } else if is_alive && let Some(group) = Pid::from_raw(self.child.id().cast_signed()) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
