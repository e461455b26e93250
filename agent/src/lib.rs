//! The pinch agent: Salt for edge fleets, on the device.
