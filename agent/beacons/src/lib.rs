//! Beacons: watch the device and raise events.
