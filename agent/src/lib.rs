//! The pinch agent: Salt for edge fleets, on the device.

pub mod call;
