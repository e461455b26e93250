//! A command on a pseudo-terminal of its own, as a person would run it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::Instant;

use pinch_os::child::{Placement, Setup};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::{PATIENCE, wait_for};

/// Its command is killed when it is dropped.
pub struct Terminal {
    child: Child,
    screen: File,
    /// What has been shown since the last text that was expected.
    unread: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let (outer, inner) = pinch_os::terminal::open().expect("a terminal opens");
        command.stdin(inner.try_clone().unwrap()).stdout(inner.try_clone().unwrap()).stderr(inner);
        Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut command);
        pinch_os::terminal::control(&mut command);
        Self {
            child: command.spawn().expect("it starts"),
            screen: outer.into(),
            unread: Vec::new(),
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.screen.write_all(keys.as_bytes()).expect("the terminal takes keys");
        self
    }

    /// Waits until `text` is shown, and gives what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let (began, mut piece, mut searched) = (Instant::now(), [0; 4096], 0);
        loop {
            let found =
                self.unread[searched..].windows(text.len()).position(|it| it == text.as_bytes());
            if let Some(at) = found.map(|at| searched + at) {
                let shown: Vec<_> = self.unread.drain(..at + text.len()).take(at).collect();
                return String::from_utf8_lossy(&shown).into_owned();
            }
            searched = self.unread.len().saturating_sub(text.len());
            let left = Timespec::try_from(PATIENCE.saturating_sub(began.elapsed())).unwrap();
            let ready = poll(&mut [PollFd::new(&self.screen, PollFlags::IN)], Some(&left));
            let length = if ready == Ok(0) { 0 } else { self.screen.read(&mut piece).unwrap_or(0) };
            let last = &self.unread[self.unread.len().saturating_sub(2000)..];
            assert!(length > 0, "no {text:?} in {:?}", String::from_utf8_lossy(last));
            self.unread.extend(&piece[..length]);
        }
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.screen, size).expect("the size is set");
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.screen).expect("it is a terminal").local_modes.contains(LocalModes::ICANON)
    }

    /// The command's exit code.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        wait_for("a command to end", || self.child.try_wait().expect("it is our child")).code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
