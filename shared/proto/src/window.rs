//! The span of each day in which a job may start.

use serde::{Deserialize, Serialize};

/// In seconds from midnight. It includes `from` but not `to`, and may run through midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub from: u32,
    pub to: u32,
}

impl Window {
    pub const DAY: u32 = 24 * 60 * 60;

    /// How many seconds after this second of the day it opens; `None` while it is open.
    pub fn opens_in(self, second: u32) -> Option<u32> {
        let after =
            |start: u32, end: u32| (end % Self::DAY + Self::DAY - start % Self::DAY) % Self::DAY;
        (after(self.from, second) >= after(self.from, self.to)).then(|| after(second, self.from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_open_from_its_start_until_its_end_and_may_span_midnight() {
        const HOUR: u32 = 3600;
        let (night, late) =
            (Window { from: 2 * HOUR, to: 5 * HOUR }, Window { from: 22 * HOUR, to: HOUR });
        let waits = |window: Window, hours: [u32; 4]| {
            hours.map(|hour| window.opens_in(hour * HOUR).map(|wait| wait / HOUR))
        };
        assert_eq!(waits(night, [1, 2, 4, 5]), [Some(1), None, None, Some(21)]);
        assert_eq!(waits(late, [21, 22, 0, 1]), [Some(1), None, None, Some(21)]);
    }
}
