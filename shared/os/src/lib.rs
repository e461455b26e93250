//! What pinch asks of Linux. This is the only crate with unsafe code.

pub mod accounts;
pub mod batch;
pub mod changes;
pub mod child;
pub mod clock;
pub mod damage;
pub mod durable;
pub mod file_time;
pub mod flags;
pub mod heap;
pub mod interrupt;
pub mod limits;
pub mod logging;
pub mod memory;
pub mod notice;
pub mod place;
pub mod records;
pub mod session;
pub mod spare;
pub mod terminal;
