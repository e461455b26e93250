//! What devices' links have carried, and how much they may.

use std::ops::{Add, Sub};

/// Bytes on a device's link, as the device sees them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Volume {
    pub sent: u64,
    pub received: u64,
}

impl Volume {
    pub fn total(self) -> u64 {
        self.sent + self.received
    }
}

impl Add for Volume {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self { sent: self.sent + more.sent, received: self.received + more.received }
    }
}

/// Neither direction goes below zero.
impl Sub for Volume {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        let sent = self.sent.saturating_sub(less.sent);
        Self { sent, received: self.received.saturating_sub(less.received) }
    }
}

/// Days since 1970, in UTC.
pub type Day = i32;

/// What a device has used in one day, or in one month of its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub is_month: bool,
    pub start: Day,
    pub volume: Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Bytes in a month, both ways together.
    pub cap: Option<u64>,
    /// Bytes a second, both ways together.
    pub rate: Option<u64>,
    /// The day of the month on which its plan's month begins. A shorter month has it on its last.
    pub month_starts: u8,
    /// Until then, in seconds since 1970, neither limit holds.
    pub lifted_until: i64,
}

/// That of a device which has been given none.
impl Default for Budget {
    fn default() -> Self {
        Self { cap: None, rate: None, month_starts: 1, lifted_until: 0 }
    }
}
