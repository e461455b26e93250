//! Outputters that print a return as it streams in.
//!
//! A [`Printer`] takes one return at a time as tokens. A small return is collected and printed as
//! Salt prints it; a large one is printed in arrival order and costs no memory. No outputter lets a
//! control character from a device through.

mod color;
mod destination;
mod highstate;
mod key;
pub mod layout;
pub mod limits;
mod nested;
mod options;
mod outline;
mod printer;
mod repr;
mod tape;
mod text;
mod txt;
mod yaml;

use std::io::{self, Write};

pub use color::{Color, Palette};
pub use destination::Destination;
pub use options::{Format, Options, StateDetail, StateOptions, parse_switch};
pub use outline::{Findings, Outline};
use pinch_value::{Sink, Token};
pub use printer::Printer;
pub use text::{Frame, Lines, harmless};

/// Prints one document token by token.
trait Render {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()>;
}

/// An outputter together with where it prints.
struct Onto<'a>(&'a mut dyn Render, &'a mut dyn Write);

impl Sink for Onto<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.0.token(self.1, token)
    }
}
