//! A transport for tests, which cuts and delays at random.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::task::{Context, Poll};

use pinch_link::Transport;

/// A few of the pieces, in any order.
pub fn jumble(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

/// Clones are the same end.
#[derive(Clone)]
pub struct Mock {
    input: Rc<RefCell<Vec<u8>>>,
    output: Rc<RefCell<Vec<u8>>>,
    /// Whether the stream ends with its input.
    ends: bool,
    random: RefCell<fastrand::Rng>,
}

impl Mock {
    pub fn ending(input: &[u8], seed: u64) -> Self {
        let (input, random) = (Rc::new(input.to_vec().into()), fastrand::Rng::with_seed(seed));
        Self { input, output: Rc::default(), ends: true, random: random.into() }
    }

    pub fn pair(seed: u64) -> (Self, Self) {
        let one = Self { ends: false, ..Self::ending(&[], seed) };
        (Self { input: one.output.clone(), output: one.input.clone(), ..one.clone() }, one)
    }

    pub fn unread(&self) -> Vec<u8> {
        self.input.borrow().clone()
    }

    pub fn written(&self) -> Vec<u8> {
        self.output.borrow().clone()
    }

    fn some_of(&self, length: usize) -> io::Result<usize> {
        let mut random = self.random.borrow_mut();
        let most = [0, 1, 5, 300, 100_000][random.usize(..5)].min(length);
        if most == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(random.usize(1..=most)) }
    }

    fn soon(context: &Context<'_>) -> Poll<io::Result<()>> {
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Transport for Mock {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        let mut input = self.input.borrow_mut();
        if self.ends && input.is_empty() {
            return Ok(0);
        }
        let length = self.some_of(into.len().min(input.len()))?;
        Ok(crate::take(&mut input, &mut into[..length]))
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.some_of(bytes.len())?;
        self.output.borrow_mut().extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Self::soon(context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Self::soon(context)
    }
}
