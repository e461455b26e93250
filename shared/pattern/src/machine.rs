//! Runs a program over a text, with its choices on a stack of its own.

use std::ops::Range;

use crate::class::{Case, Category, Class, first_letter, last_letter};
use crate::limits::{
    BACKTRACK_FRAMES, BASE_STEPS, LONG_LINE_STEPS_PER_BYTE, STEPS_PER_BYTE, TEXT_BYTES,
};
use crate::program::{Anchor, Apart, Op, Repeat, UNBOUNDED};
use crate::{Error, Regex};

/// A register that holds no position.
pub(crate) const UNSET: u32 = u32::MAX;

/// Where a match may end.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Anywhere,
    TextEnd,
    /// After an empty match, the next must get further.
    NotAt(usize),
}

/// An instruction, and the position in the text at which to run it.
type Thread = (usize, usize);

/// What to do on the way back from a failure.
enum Frame {
    Restore {
        register: u32,
        value: u32,
    },
    Resume {
        op: u32,
        at: u32,
    },
    /// A greedy run that may give back letters, down to `floor`.
    Shorten {
        op: u32,
        at: u32,
        floor: u32,
    },
    /// A lazy run that may take up to `room` more.
    Lengthen {
        op: u32,
        at: u32,
        room: u32,
    },
    /// A lazy run with a slot, which began at `floor`.
    Extend {
        op: u32,
        at: u32,
        floor: u32,
    },
}

/// The positions from which all that follows a run has been tried. The run's letters fill the
/// stretch between them, and it cannot go past the last.
#[derive(Clone, Copy)]
struct Tried {
    first: u32,
    last: u32,
}

const NOT_TRIED: Tried = Tried { first: UNSET, last: UNSET };

pub(crate) struct Machine<'a> {
    program: &'a [Op],
    text: &'a [u8],
    pub(crate) registers: Vec<u32>,
    tried: Vec<Tried>,
    stack: Vec<Frame>,
    steps: u64,
    /// What long lines add to the limit, counted when the rest has run out.
    more_steps: Option<u64>,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(regex: &'a Regex, text: &'a [u8]) -> Self {
        let registers = vec![UNSET; regex.registers];
        let tried = vec![NOT_TRIED; regex.slots];
        Self {
            program: &regex.program,
            text,
            registers,
            tried,
            stack: Vec::new(),
            steps: 0,
            more_steps: None,
        }
    }

    /// Looks for a match at `start` and, unless `anchored`, further on. The registers then hold it.
    pub(crate) fn find(
        &mut self,
        mut start: usize,
        anchored: bool,
        ending: Ending,
    ) -> Result<bool, Error> {
        if self.text.len() > TEXT_BYTES {
            return Err(Error(format!(
                "a text of more than {TEXT_BYTES} bytes cannot be searched"
            )));
        }
        self.registers.fill(UNSET);
        self.tried.fill(NOT_TRIED);
        self.stack.clear();
        self.steps += (self.registers.len() + self.tried.len()) as u64 / 16;
        let first = self.program.iter().find(|op| !matches!(op, Op::Mark(_)));
        let anchored = anchored || matches!(first, Some(Op::Assert(Anchor::TextStart)));
        loop {
            if !anchored && let Some(first) = first {
                start = self.next_candidate(first, start);
            }
            if let Some(end) = self.run((0, start), ending)? {
                (self.registers[0], self.registers[1]) = (start as u32, end as u32);
                return Ok(true);
            }
            match first_letter(&self.text[start..]) {
                Some((_, length)) if !anchored => start += length,
                _ => return Ok(false),
            }
        }
    }

    /// Skips the positions at which the program's first instruction is sure to fail.
    fn next_candidate(&self, first: &Op, start: usize) -> usize {
        let rest = &self.text[start..];
        let skipped = match *first {
            Op::One(Class::Letter(letter @ 0..0x80, Case::Exact)) => {
                rest.iter().position(|byte| u32::from(*byte) == letter)
            }
            Op::Assert(Anchor::LineStart) if !self.holds(Anchor::LineStart, start) => {
                rest.iter().position(|byte| *byte == b'\n').map(|newline| newline + 1)
            }
            _ => Some(0),
        };
        start + skipped.unwrap_or(rest.len())
    }

    /// Runs to an `Accept` and returns the position there. Failing, it leaves all as it was.
    fn run(&mut self, (mut op, mut at): Thread, ending: Ending) -> Result<Option<usize>, Error> {
        let base = self.stack.len();
        let most_steps = BASE_STEPS + STEPS_PER_BYTE * self.text.len() as u64;
        loop {
            self.steps += 1;
            if self.steps > most_steps && self.steps > most_steps + self.steps_for_long_lines()
                || self.stack.len() > BACKTRACK_FRAMES
            {
                return Err(Error(
                    "a regular expression backtracks too much on this text; \
                     avoid a repeat inside a repeat, such as (a+)*"
                        .into(),
                ));
            }
            let next = match (&self.program[op], ending) {
                (Op::Accept, Ending::TextEnd) if at != self.text.len() => None,
                (Op::Accept, Ending::NotAt(barred)) if at == barred => None,
                (Op::Accept, _) => return Ok(Some(at)),
                (&Op::Apart(how, jump), _) => {
                    self.apart(how, (op + 1, at))?.map(|at| (op.wrapping_add_signed(jump), at))
                }
                _ => self.step(op, at),
            };
            let Some(thread) = next.or_else(|| self.backtrack(base)) else { return Ok(None) };
            (op, at) = thread;
        }
    }

    fn steps_for_long_lines(&mut self) -> u64 {
        let lengths = self.text.split(|byte| *byte == b'\n').map(|line| line.len() as u64);
        let steps = lengths.map(|length| length * (2 * length).min(LONG_LINE_STEPS_PER_BYTE));
        *self.more_steps.get_or_insert_with(|| steps.sum())
    }

    fn step(&mut self, op: usize, at: usize) -> Option<Thread> {
        let to = |jump| op.wrapping_add_signed(jump);
        match self.program[op] {
            Op::One(ref class) => return Some((op + 1, at + class.take(&self.text[at..])?)),
            Op::Run(ref class, repeat, slot) => {
                let (floor, count) = self.take(class, at..self.text.len(), repeat.least);
                return match slot {
                    _ if count < repeat.least => None,
                    Some(slot) => self.run_once(class, repeat.lazy, slot, (op, floor)),
                    None => Some(self.run_of(class, repeat, (op, floor))),
                };
            }
            Op::Assert(anchor) if !self.holds(anchor, at) => return None,
            Op::Mark(register) => self.set(register, at as u32),
            Op::Backreference(group, case) => return Some((op + 1, self.again(group, case, at)?)),
            Op::Fork(jump) => self.offer((to(jump), at)),
            Op::Jump(jump) => return Some((to(jump), at)),
            Op::UnlessGroup(group, jump) if self.span(group).is_none() => {
                return Some((to(jump), at));
            }
            Op::BeginLoop(count) => {
                self.set(count, 0);
                self.set(count + 1, UNSET);
            }
            Op::Loop(count, repeat, exit) if self.registers[count] >= repeat.least => {
                let (round, exit) = ((op + 1, at), (to(exit), at));
                // A round that matched nothing is the last.
                if self.registers[count] == repeat.most || self.registers[count + 1] == at as u32 {
                    return Some(exit);
                }
                self.offer(if repeat.lazy { round } else { exit });
                return Some(if repeat.lazy { exit } else { round });
            }
            Op::Round(count, repeat) => {
                let done = self.registers[count];
                if done >= repeat.least {
                    self.set(count + 1, at as u32);
                }
                if done < repeat.least || repeat.most != UNBOUNDED {
                    self.set(count, done + 1);
                }
            }
            _ => {}
        }
        Some((op + 1, at))
    }

    fn set(&mut self, register: usize, value: u32) {
        let old = std::mem::replace(&mut self.registers[register], value);
        if old != value {
            self.stack.push(Frame::Restore { register: register as u32, value: old });
        }
    }

    fn offer(&mut self, (op, at): Thread) {
        self.stack.push(Frame::Resume { op: op as u32, at: at as u32 });
    }

    /// Takes up to `most` letters of a class, and returns where they end and how many they are.
    fn take(&mut self, class: &Class, within: Range<usize>, most: u32) -> (usize, u32) {
        let (mut at, mut count) = (within.start, 0);
        while count < most
            && at < within.end
            && let Some(length) = class.take(&self.text[at..])
        {
            (at, count) = (at + length, count + 1);
        }
        self.steps += u64::from(count);
        (at, count)
    }

    /// The optional part of a run that has a slot.
    fn run_once(
        &mut self,
        class: &Class,
        lazy: bool,
        slot: usize,
        (op, at): Thread,
    ) -> Option<Thread> {
        let (Tried { first, last }, floor) = (self.tried[slot], at as u32);
        if (first..=last).contains(&floor) {
            return None;
        }
        if lazy {
            self.stack.push(Frame::Extend { op: op as u32, at: floor, floor });
            return Some((op + 1, at));
        }
        let stop =
            if floor < first { self.text.len().min(first as usize) } else { self.text.len() };
        let mut end = self.take(class, at..stop, UNBOUNDED).0;
        // It is not entered again until all of these have failed.
        self.tried[slot] = Tried { first: floor, last: end as u32 };
        if end as u32 == first {
            self.tried[slot].last = last;
            end -= last_letter(&self.text[..end])?.1;
        }
        if end > at {
            self.stack.push(Frame::Shorten { op: op as u32, at: end as u32, floor });
        }
        Some((op + 1, end))
    }

    /// The optional part of any other run.
    fn run_of(&mut self, class: &Class, repeat: Repeat, (op, floor): Thread) -> Thread {
        let (room, rest) = (repeat.most - repeat.least, floor..self.text.len());
        let end = if repeat.lazy { floor } else { self.take(class, rest, room).0 };
        if repeat.lazy && room > 0 {
            self.stack.push(Frame::Lengthen { op: op as u32, at: end as u32, room });
        } else if end > floor {
            self.stack.push(Frame::Shorten { op: op as u32, at: end as u32, floor: floor as u32 });
        }
        (op + 1, end)
    }

    /// Undoes everything back to the latest choice above `base`, and takes its other way.
    fn backtrack(&mut self, base: usize) -> Option<Thread> {
        while self.stack.len() > base {
            match self.stack.pop()? {
                Frame::Restore { register, value } => self.registers[register as usize] = value,
                Frame::Resume { op, at } => return Some((op as usize, at as usize)),
                Frame::Shorten { op, at, floor } => {
                    let at = at - last_letter(&self.text[..at as usize])?.1 as u32;
                    self.stack.extend((at > floor).then_some(Frame::Shorten { op, at, floor }));
                    return Some((op as usize + 1, at as usize));
                }
                Frame::Extend { op, at, floor } => {
                    let Op::Run(class, _, Some(slot)) = &self.program[op as usize] else {
                        continue;
                    };
                    let tried = &mut self.tried[*slot];
                    match class.take(&self.text[at as usize..]).map(|length| at + length as u32) {
                        None => *tried = Tried { first: floor, last: at },
                        Some(next) if next == tried.first => tried.first = floor,
                        Some(at) => {
                            self.stack.push(Frame::Extend { op, at, floor });
                            return Some((op as usize + 1, at as usize));
                        }
                    }
                }
                Frame::Lengthen { op, at, room } => {
                    if let Op::Run(class, ..) = &self.program[op as usize]
                        && let Some(length) = class.take(&self.text[at as usize..])
                    {
                        let (at, room) = (at + length as u32, room - 1);
                        self.stack.extend((room > 0).then_some(Frame::Lengthen { op, at, room }));
                        return Some((op as usize + 1, at as usize));
                    }
                }
            }
        }
        None
    }

    /// Matches a part on its own, and returns where the whole goes on.
    fn apart(&mut self, how: Apart, (op, at): Thread) -> Result<Option<usize>, Error> {
        let base = self.stack.len();
        let behind = if let Apart::Look { behind, .. } = how { behind } else { 0 };
        self.steps += u64::from(behind).min(at as u64);
        let start = (0..behind).try_fold(at, |at, _| Some(at - last_letter(&self.text[..at])?.1));
        let end = start.map_or(Ok(None), |start| self.run((op, start), Ending::Anywhere))?;
        // Its choices are dropped, but its groups must still be undone on the way back.
        let mut frames = self.stack.split_off(base);
        frames.retain(|frame| matches!(frame, Frame::Restore { .. }));
        self.stack.append(&mut frames);
        Ok(match how {
            Apart::Atomic => end,
            Apart::Look { wanted, .. } => (end.is_some() == wanted).then_some(at),
        })
    }

    fn span(&self, group: usize) -> Option<&'a [u8]> {
        self.text.get(self.registers[group] as usize..self.registers[group + 1] as usize)
    }

    /// Matches what a group matched, and returns where that ends.
    fn again(&mut self, group: usize, case: Case, mut at: usize) -> Option<usize> {
        let mut wanted = self.span(group)?;
        while let Some((letter, length)) = first_letter(wanted) {
            self.steps += 1;
            at += Class::Letter(letter, case).take(&self.text[at..])?;
            wanted = &wanted[length..];
        }
        Some(at)
    }

    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        let (before, after) = self.text.split_at(at);
        match anchor {
            Anchor::TextStart => before.is_empty(),
            Anchor::TextEnd => after.is_empty(),
            Anchor::LastLineEnd => matches!(after, [] | [b'\n']),
            Anchor::LineStart => matches!(before, [] | [.., b'\n']),
            Anchor::LineEnd => matches!(after, [] | [b'\n', ..]),
            Anchor::WordEdge { wanted, ascii } => {
                let word = Category { name: 'w', ascii };
                let is_word = |letter: Option<_>| letter.is_some_and(|(it, _)| word.has(it));
                let is_edge = is_word(last_letter(before)) != is_word(first_letter(after));
                is_edge == wanted && !self.text.is_empty()
            }
        }
    }
}
