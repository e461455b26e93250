//! Outputters that lay all of a job's returns out together, and so print when the last has come.
//!
//! Only the operator's commands make one, so an agent has none of this code.

mod grouped;
mod table;

use std::io::{self, Write};

use pinch_value::Value;

pub use self::grouped::Grouped;
pub use self::table::Table;
use crate::Options;

pub trait Layout {
    /// How large one return may be, and whether a larger one may be printed by itself instead.
    fn room(&self) -> (usize, bool);

    /// A runner's return has no `id`.
    fn take(
        &mut self,
        out: &mut dyn Write,
        options: &Options,
        id: Option<String>,
        value: Value,
        failed: bool,
    ) -> io::Result<()>;

    fn finish(&mut self, out: &mut dyn Write, options: &Options) -> io::Result<()>;
}
