//! Picks the protocol's messages out of whatever a module prints.

use std::collections::VecDeque;
use std::io::{self, Write};

use pinch_value::{Map, Value, json};

use crate::limits::{LAST_WORDS_BYTES, MESSAGE_BYTES, STRAY_BYTES};

const OPENING: &str = "{\"pinch\"";

/// A module's stdout.
#[derive(Default)]
pub struct Inbox {
    line: Vec<u8>,
    pub messages: VecDeque<Map>,
    pub stray: Stray,
}

/// Output that is no message: it is counted, and only its end is kept.
#[derive(Default)]
pub struct Stray {
    count: usize,
    last: VecDeque<u8>,
}

impl Inbox {
    /// Also takes a last line that has no newline.
    pub fn end_line(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.line);
        let text = String::from_utf8_lossy(&line);
        // Something printed with no newline may stand before a message.
        let starts = [Some(0), text.find(OPENING).filter(|at| *at > 0)];
        let parse = |at: usize| json::parse(&text[at..]).ok().and_then(Value::into_map);
        match starts.into_iter().flatten().filter_map(parse).find(|it| it.contains("pinch")) {
            Some(message) => self.messages.push_back(message),
            None if text.starts_with(OPENING) => {
                let problem = json::parse(&text).err().map(|it| it.message).unwrap_or_default();
                return Err(io::Error::other(format!(
                    "sent a message that is not JSON: {problem}"
                )));
            }
            None => self.stray.write_all(&line)?,
        }
        Ok(())
    }
}

impl Write for Inbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() + piece.len() > MESSAGE_BYTES {
                return Err(io::Error::other(format!(
                    "printed a line of more than {MESSAGE_BYTES} bytes"
                )));
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stray {
    pub fn last_words(&mut self) -> String {
        String::from_utf8_lossy(self.last.make_contiguous()).trim().into()
    }
}

impl Write for Stray {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.count += bytes.len();
        if self.count > STRAY_BYTES {
            return Err(io::Error::other(format!(
                "printed more than {STRAY_BYTES} bytes that are no return"
            )));
        }
        self.last.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
        self.last.drain(..self.last.len().saturating_sub(LAST_WORDS_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_among_noise_wherever_the_reads_fall() {
        let mut random = fastrand::Rng::with_seed(5);
        let noise: [&[u8]; 6] =
            [b"", b"no newline", b"{\"return\": 0}\n", b"\xff\r\n", b"[[\n", b"{"];
        for _ in 0..300 {
            let mut printed = Vec::new();
            for number in 0..4 {
                printed.extend(noise[random.usize(..noise.len())]);
                printed.extend(format!("{{\"pinch\": 1, \"return\": {number}}}\r\n").bytes());
            }
            let mut inbox = Inbox::default();
            printed.chunks(random.usize(1..40)).for_each(|piece| inbox.write_all(piece).unwrap());
            let returns: Value = inbox.messages.iter().map(|it| it.get("return")).collect();
            assert_eq!(returns, vec![0, 1, 2, 3].into());
        }
    }

    #[test]
    fn stray_output_is_taken_up_to_its_limit() {
        let mut stray = Stray::default();
        stray.write_all(&vec![b'x'; STRAY_BYTES]).unwrap();
        assert_eq!(stray.last_words().len(), LAST_WORDS_BYTES);
        assert!(stray.write_all(b"x").is_err());
    }

    #[test]
    fn a_line_is_taken_up_to_its_limit() {
        let mut inbox = Inbox { line: vec![0; MESSAGE_BYTES - 1], ..Inbox::default() };
        inbox.write_all(b"x").unwrap();
        assert!(inbox.write_all(b"x").is_err());
    }
}
