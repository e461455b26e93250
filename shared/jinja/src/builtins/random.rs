//! Randomness from the kernel, since templates make passwords with it.

use crate::error::{Result, fault, refuse};
use crate::object::Object;

pub fn fill(bytes: &mut [u8]) -> Result<()> {
    crate::outside::note();
    getrandom::fill(bytes).map_err(|error| fault!("no random numbers: {error}"))
}

/// A number from 0 up to, and without, `bound`.
pub fn below(bound: u64) -> Result<u64> {
    let mut bytes = [0; 16];
    fill(&mut bytes)?;
    let number = u128::from_ne_bytes(bytes).checked_rem(bound.into());
    number.map(|number| number as u64).ok_or_else(|| fault!("there is nothing to choose from"))
}

pub fn sample(mut items: Vec<Object>, count: usize) -> Result<Vec<Object>> {
    if count > items.len() {
        refuse!("cannot choose {count} of {} items", items.len());
    }
    (0..count).map(|_| Ok(items.swap_remove(below(items.len() as u64)? as usize))).collect()
}
