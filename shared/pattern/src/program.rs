//! The instructions that a pattern becomes, and how pieces of a pattern are put together.
//!
//! Every jump is relative, so a piece can be moved as it is.

use crate::class::{Case, Class};

/// The most that a repeat may have where it has no most.
pub(crate) const UNBOUNDED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Anchor {
    TextStart,
    TextEnd,
    /// At the end, or before a newline there.
    LastLineEnd,
    LineStart,
    LineEnd,
    WordEdge {
        wanted: bool,
        ascii: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Repeat {
    pub(crate) least: u32,
    pub(crate) most: u32,
    pub(crate) lazy: bool,
}

/// A part that is matched apart, and never gone back into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Apart {
    Atomic,
    /// Lookaround, from so many letters back.
    Look {
        behind: u32,
        wanted: bool,
    },
}

/// A `usize` in an instruction names a register: one half of a group's span, or a loop's count,
/// which is followed by where its last round began.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    One(Class),
    /// A repeat of one letter, which needs one choice however long it runs.
    /// The number is its slot among the runs that remember where they have failed.
    Run(Class, Repeat, Option<usize>),
    Assert(Anchor),
    Mark(usize),
    Backreference(usize, Case),
    /// Goes on, and if that fails jumps.
    Fork(isize),
    Jump(isize),
    /// Jumps if the group has not matched.
    UnlessGroup(usize, isize),
    BeginLoop(usize),
    /// Goes on to `Round`, or jumps out of the loop.
    Loop(usize, Repeat, isize),
    Round(usize, Repeat),
    /// The part follows and ends in `Accept`; then it jumps.
    Apart(Apart, isize),
    Accept,
}

#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) ops: Vec<Op>,
    /// The fewest and the most letters that it can match.
    pub(crate) width: (u32, u32),
}

impl Piece {
    pub(crate) fn of(op: Op, width: (u32, u32)) -> Self {
        Self { ops: vec![op], width }
    }

    pub(crate) fn letter(class: Class) -> Self {
        Self::of(Op::One(class), (1, 1))
    }

    /// The jump from just before this piece to `extra` instructions past its end.
    fn over(&self, extra: isize) -> isize {
        self.ops.len().cast_signed() + 1 + extra
    }

    fn between(mut self, before: Vec<Op>, after: Op) -> Self {
        self.ops.splice(..0, before);
        self.ops.push(after);
        self
    }

    pub(crate) fn append(&mut self, mut next: Self) {
        self.ops.append(&mut next.ops);
        let (least, most) = self.width;
        self.width = (least.saturating_add(next.width.0), most.saturating_add(next.width.1));
    }

    /// The first of `branches` that leads to a match. `test` sends a branch on to the next.
    pub(crate) fn either(branches: Vec<Self>, test: &dyn Fn(isize) -> Op) -> Self {
        let length = branches.iter().map(|branch| branch.ops.len() + 2).sum::<usize>() - 2;
        let mut whole = Self { ops: Vec::with_capacity(length), width: (UNBOUNDED, 0) };
        let last = branches.len() - 1;
        for (index, mut branch) in branches.into_iter().enumerate() {
            whole.width = (whole.width.0.min(branch.width.0), whole.width.1.max(branch.width.1));
            whole.ops.extend((index < last).then(|| test(branch.over(1))));
            whole.ops.append(&mut branch.ops);
            let to_end = (length - whole.ops.len()).cast_signed();
            whole.ops.extend((index < last).then_some(Op::Jump(to_end)));
        }
        whole
    }

    pub(crate) fn captured(self, register: usize) -> Self {
        self.between(vec![Op::Mark(register)], Op::Mark(register + 1))
    }

    pub(crate) fn apart(self, how: Apart) -> Self {
        let width = if how == Apart::Atomic { self.width } else { (0, 0) };
        let opening = Op::Apart(how, self.over(1));
        Self { width, ..self.between(vec![opening], Op::Accept) }
    }

    /// `new_registers` gives the first of two, if the repeat needs them.
    pub(crate) fn repeated(self, repeat: Repeat, new_registers: impl FnOnce() -> usize) -> Self {
        let (least, most) = self.width;
        let width = (least.saturating_mul(repeat.least), most.saturating_mul(repeat.most));
        if let [Op::One(class)] = self.ops.as_slice() {
            return Self::of(Op::Run(class.clone(), repeat, None), width);
        }
        let count = new_registers();
        let head = Op::Loop(count, repeat, self.over(2));
        let back = Op::Jump(-self.over(1));
        Self {
            width,
            ..self.between(vec![Op::BeginLoop(count), head, Op::Round(count, repeat)], back)
        }
    }
}

/// Gives a slot to each endless run after which only the position decides whether the rest matches,
/// and returns how many there are. Such a run never tries a position twice, which makes `.*a.*b`
/// linear. That rules out runs in a loop or in lookaround, and before a reference to a group.
pub(crate) fn assign_slots(program: &mut [Op]) -> usize {
    let refers = |op: &Op| matches!(op, Op::Backreference(..) | Op::UnlessGroup(..));
    let (mut slots, mut barred_to) = (0, program.iter().rposition(refers).unwrap_or(0));
    for (at, op) in program.iter_mut().enumerate() {
        match op {
            Op::Loop(_, Repeat { most: 2.., .. }, jump) | Op::Apart(_, jump) => {
                barred_to = barred_to.max(at.wrapping_add_signed(*jump));
            }
            Op::Run(_, Repeat { most: UNBOUNDED, .. }, slot) if at >= barred_to => {
                *slot = Some(slots);
                slots += 1;
            }
            _ => {}
        }
    }
    slots
}
