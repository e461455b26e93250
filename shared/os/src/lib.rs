//! What pinch asks of Linux. This is the only crate with unsafe code.

pub mod accounts;
pub mod child;
pub mod clock;
pub mod durable;
pub mod interrupt;
pub mod limits;
pub mod logging;
pub mod memory;
pub mod session;
