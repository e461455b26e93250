//! The meter that stops a runaway template.
//!
//! It belongs to the thread rather than to a render, so that every operation on a value can charge
//! it, and so that a template that renders another through a function cannot get a fresh one.

use std::cell::Cell;

use crate::error::{Result, refuse};
use crate::limits::{
    BYTES_PER_UNIT, COPIED_BYTES_PER_UNIT, FUEL, RUN_DEPTH, TEXT_BYTES, VALUE_DEPTH,
};

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Records work that is already done. The next [`spend`] fails if it was too much.
pub fn charge(units: usize) {
    SPENT.set(SPENT.get().saturating_add(units));
}

/// Records text that was made or read through.
pub fn charge_text(bytes: usize) {
    charge(bytes / BYTES_PER_UNIT);
}

/// Records text that was copied or hashed, which is far quicker than reading it.
pub fn charge_copy(bytes: usize) {
    charge(bytes / COPIED_BYTES_PER_UNIT);
}

/// Pays for work before it is done.
pub fn spend(units: usize) -> Result<()> {
    charge(units);
    if SPENT.get() > FUEL {
        refuse!("the template does too much work (over {FUEL} steps): look for a runaway loop");
    }
    Ok(())
}

/// Refuses a string of this length before it is made.
pub fn allow_text(bytes: usize) -> Result<()> {
    if bytes > TEXT_BYTES {
        refuse!("the template makes a text of over {} MiB", TEXT_BYTES >> 20);
    }
    Ok(())
}

/// Pays for visiting a value at `depth` inside another, and gives the depth of its items.
pub fn visit(depth: usize) -> Result<usize> {
    if depth > VALUE_DEPTH {
        refuse!("a list or dict contains itself, or is nested more than {VALUE_DEPTH} deep");
    }
    spend(1)?;
    Ok(depth + 1)
}

/// One level of evaluation, left when this is dropped. Leaving the outermost refills the meter.
pub struct Level(());

impl Level {
    pub fn enter() -> Result<Self> {
        let depth = DEPTH.replace(DEPTH.get() + 1);
        let level = Self(());
        if depth >= RUN_DEPTH {
            refuse!("macros, imports or includes are nested too deep: look for endless recursion");
        }
        spend(1)?;
        Ok(level)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            SPENT.set(0);
        }
    }
}

/// Adds to a string that is being built, unless it would grow too long.
pub fn append(text: &mut String, more: &str) -> Result<()> {
    allow_text(text.len() + more.len())?;
    spend(more.len() / BYTES_PER_UNIT)?;
    text.push_str(more);
    Ok(())
}
