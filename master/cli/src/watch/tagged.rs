//! Lets several agents print to one stream at once, each line under its agent's tag.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct Shared(Rc<RefCell<Stream>>);

struct Stream {
    out: Box<dyn Write>,
    /// Ends the colour of a line that is broken off.
    reset: &'static str,
    /// The tag of the line that is open.
    open: Option<Rc<str>>,
}

impl Stream {
    fn end_line(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| writeln!(self.out, "{}", self.reset))
    }
}

impl Shared {
    pub(super) fn new(out: Box<dyn Write>, reset: &'static str) -> Self {
        Self(Rc::new(RefCell::new(Stream { out, reset, open: None })))
    }

    pub(super) fn writer(&self, tag: &str) -> Tagged {
        Tagged { shared: self.clone(), tag: tag.into(), in_line: false }
    }

    pub(super) fn end_line(&self) -> io::Result<()> {
        let mut stream = self.0.borrow_mut();
        stream.end_line()?;
        stream.out.flush()
    }
}

pub(super) struct Tagged {
    shared: Shared,
    tag: Rc<str>,
    in_line: bool,
}

impl Write for Tagged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stream = &mut *self.shared.0.borrow_mut();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let was_in_line = std::mem::replace(&mut self.in_line, !line.ends_with(b"\n"));
            if stream.open.as_ref() != Some(&self.tag) {
                // Another agent has ended this line already.
                if was_in_line && line.strip_prefix(stream.reset.as_bytes()) == Some(b"\n") {
                    continue;
                }
                stream.end_line()?;
                stream.out.write_all(self.tag.as_bytes())?;
            }
            stream.out.write_all(line)?;
            stream.open = self.in_line.then(|| self.tag.clone());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.shared.0.borrow_mut().out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_holds_two_agents_text() {
        let (mut reader, writer) = io::pipe().unwrap();
        let shared = Shared::new(Box::new(writer), "");
        let mut agents = ["a: ", "b: "].map(|tag| shared.writer(tag));
        for (agent, text) in [(0, "1"), (0, "2"), (1, "x"), (0, "\n3\n4"), (1, "y\n")] {
            agents[agent].write_all(text.as_bytes()).unwrap();
        }
        drop((shared, agents));
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "a: 12\nb: x\na: 3\na: 4\nb: y\n");
    }
}
