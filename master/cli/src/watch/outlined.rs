//! Notes what a state run comes to, while it is printed.

use std::io;

use pinch_output::Outline;
use pinch_value::{Sink, Token};

pub(super) struct Outlined<'a>(pub &'a mut dyn Sink, pub &'a mut Outline);

impl Sink for Outlined<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.0.token(token)?;
        self.1.token(token)
    }
}
