//! The requisite engine. It runs nothing itself.
//!
//! A [`Plan`] links chunks by their requisites and puts them in order. A [`Run`] walks the plan:
//! it says what to do next and is told how that went. Time and memory grow with the number of
//! chunks and links, and nothing recurses, however long a chain of requisites is.

mod link;
mod order;
mod plan;
mod run;
mod saved;

pub use plan::Plan;
pub use run::{Outcome, Run, Skip, Task};
