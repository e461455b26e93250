//! The state compiler: from rendered SLS files to the chunks that are run.
//!
//! A [`Gatherer`] follows includes and gives Salt's high data. [`High::settle`] applies what one state
//! says about another (`extend`, `use`, the `_in` requisites, `exclude`), and a plan then
//! holds one chunk for each name. Every fault names the file and line that the user wrote.

mod chunk;
mod extend;
mod fault;
mod gather;
mod high;
mod names;
mod requisite;
mod reverse;

pub use chunk::{Chunk, is_engine_argument};
pub use fault::{Fault, Faults, Locate};
pub use gather::{Document, Gatherer, RenderError, Tree, sls_paths};
pub use high::High;
pub use requisite::Kind;
pub(crate) use requisite::{Index, Target};
