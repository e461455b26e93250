//! What pinch asks of Linux. This is the only crate with unsafe code.

pub mod durable;
