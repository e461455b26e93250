//! A job's return and its status, and what gives way when there is no room for all of it.
//!
//! First long strings are shortened, each with a line that says so. The return keeps its shape, so a
//! state run still shows how each step went. If even that does not fit, the rest is lost, and the
//! job is reported as interrupted.

use std::io;

use pinch_proto::{Ending, Status};
use pinch_runtime::Output;
use pinch_value::pack::Packer;
use pinch_value::{Sink, Token, Value};

use super::outlet::{FULL, Outlet};
use super::task::reports_failure;
use crate::limits::{CLOSING_BYTES, SHORT_STRING_BYTES};

/// The outputter of a state run.
pub const STATE_RUN: &str = "highstate";

pub struct JobOutput {
    pub packer: Packer<Outlet>,
    pub status: Status,
    /// What is left of `max_return_size`.
    text_allowance: u64,
    /// Whether some string has lost a part for want of room.
    is_shortened: bool,
}

impl JobOutput {
    pub fn new(outlet: Outlet, text_allowance: u64) -> Self {
        let (packer, status) = (Packer::new(outlet), Status::returned(0));
        Self { packer, status, text_allowance, is_shortened: false }
    }

    fn fits(&mut self, bytes: usize) -> bool {
        let fits = self.packer.writer().make_room(bytes as u64 + CLOSING_BYTES);
        self.is_shortened |= !fits;
        fits
    }

    /// Has the status say what the finished return lacks. Call it when the return code is final.
    pub fn own_up(&mut self) {
        let status = &mut self.status;
        if let Some((why, bytes)) = &self.packer.writer().lost {
            status.add_note(&format!(
                "it ran to its end with code {}, but the last {bytes} bytes of its return are \
                 dropped: {why}",
                status.retcode
            ));
            (status.ending, status.retcode) = (Ending::Interrupted, 1);
        } else if self.is_shortened {
            status.add_note(&format!("long texts in its return are shortened: {FULL}"));
        }
    }
}

/// Passes a value's tokens on, but for the rest of each long string for which there is no room.
struct Shortener<'a> {
    output: &'a mut JobOutput,
    /// Of the string that is being written.
    dropped: u64,
}

impl Sink for Shortener<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        let (Token::Piece(bytes) | Token::Text(bytes) | Token::Bytes(bytes)) = token else {
            return self.output.token(token);
        };
        if self.dropped > 0 {
            self.dropped += bytes.len() as u64;
        } else if bytes.len() <= SHORT_STRING_BYTES || self.output.fits(bytes.len()) {
            return self.output.token(token);
        } else {
            let head = &bytes[..SHORT_STRING_BYTES / 2];
            self.dropped = (bytes.len() - head.len()) as u64;
            self.output.token(Token::Piece(head))?;
        }
        if let Token::Piece(_) = token {
            return Ok(());
        }
        let dropped = std::mem::take(&mut self.dropped);
        self.output.text(&format!("\n[pinch: {dropped} bytes of output dropped]\n"))
    }
}

impl Sink for JobOutput {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.packer.token(token)
    }
}

impl Output for JobOutput {
    fn value(&mut self, value: Value) -> io::Result<()> {
        if self.packer.grammar().is_empty() && self.status.retcode == 0 && reports_failure(&value) {
            self.status.retcode = 1;
        }
        value.emit(&mut Shortener { output: self, dropped: 0 })
    }

    fn set_retcode(&mut self, retcode: i32) {
        self.status.retcode = retcode;
    }

    fn set_outputter(&mut self, name: &'static str) {
        self.status.outputter = name.into();
        self.packer.writer().may_be_brief = name == STATE_RUN;
    }

    fn show_progress(&mut self) -> io::Result<()> {
        if self.packer.writer().follow {
            self.packer.flush()?;
        }
        self.packer.writer().announce(1);
        Ok(())
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        let Some(left) = self.text_allowance.checked_sub(bytes as u64) else {
            self.text_allowance = 0;
            return false;
        };
        self.text_allowance = left;
        self.fits(bytes)
    }
}
