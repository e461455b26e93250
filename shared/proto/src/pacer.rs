//! Keeps bulk data from filling the path.
//!
//! Priority ends where bytes leave the process: whatever waits in a socket, a modem or a relay
//! holds up a ping behind it. So the sender keeps in flight only what the peer has lately been
//! taking in one round trip plus [`PACE_QUEUE`]. On a link with room that amount about doubles
//! each round trip; on a full one it settles where the queue is that long. While somebody types on the
//! link, the queue is kept shorter, and a transfer takes longer to reach full speed.

use std::time::Duration;

use crate::limits::{PACE_FLOOR_BYTES, PACE_QUEUE, TERMINAL_PACE_FLOOR_BYTES, TERMINAL_PACE_QUEUE};

const BUCKETS: usize = 16;

#[derive(Default)]
pub struct Pacer {
    sent: u64,
    seen: u64,
    /// Bytes that the peer took in each of the last slices of time, the newest first.
    taken: [u32; BUCKETS],
    slice_began: Duration,
    round_trip: Option<Duration>,
    /// The offset that is being timed, and when it left.
    timing: Option<(u64, Duration)>,
}

impl Pacer {
    fn advance(&mut self, now: Duration) {
        let slice = (self.round_trip.unwrap_or_default() + PACE_QUEUE) / BUCKETS as u32;
        let passed = now.saturating_sub(self.slice_began).as_micros() / slice.as_micros();
        match usize::try_from(passed) {
            Ok(passed @ ..BUCKETS) => {
                self.taken.rotate_right(passed);
                self.taken[..passed].fill(0);
                self.slice_began += slice * passed as u32;
            }
            _ => (self.taken, self.slice_began) = ([0; BUCKETS], now),
        }
    }

    /// How many bytes the next frame may carry. Frames are small while the window is, so that
    /// the peer reports often.
    pub fn allowance(&mut self, now: Duration, is_interactive: bool) -> usize {
        self.advance(now);
        let window = self.taken.iter().map(|&bytes| u64::from(bytes)).sum::<u64>();
        let window = if is_interactive {
            let trip = self.round_trip.unwrap_or_default();
            let millis = |queue: Duration| (trip + queue).as_millis() as u64;
            let shortened = window.saturating_mul(millis(TERMINAL_PACE_QUEUE)) / millis(PACE_QUEUE);
            shortened.max(TERMINAL_PACE_FLOOR_BYTES)
        } else {
            window.max(PACE_FLOOR_BYTES)
        };
        let step = (window / 6).min(1 << 20);
        if self.sent - self.seen + step <= window { step as usize } else { 0 }
    }

    pub fn sent(&mut self, bytes: usize, now: Duration) {
        self.sent += bytes as u64;
        self.timing.get_or_insert((self.sent, now));
    }

    /// The peer has had `total` bytes. False if that is more than were sent, or fewer than before.
    pub fn seen(&mut self, total: u64, now: Duration) -> bool {
        if !(self.seen..=self.sent).contains(&total) {
            return false;
        }
        if let Some((_, left)) = self.timing.take_if(|(offset, _)| *offset <= total) {
            let trip = now.saturating_sub(left);
            self.round_trip = Some(self.round_trip.map_or(trip, |least| least.min(trip)));
        }
        self.advance(now);
        let bytes = u32::try_from(total - self.seen).unwrap_or(u32::MAX);
        (self.taken[0], self.seen) = (self.taken[0].saturating_add(bytes), total);
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Sends for a minute over a link with a 600 ms round trip. Gives the share of the link used
    /// and the longest wait in its queue.
    fn saturate(bytes_per_second: f64, is_interactive: bool) -> (f64, f64) {
        let (mut pacer, mut reports) = (Pacer::default(), VecDeque::new());
        let (mut busy_until, mut longest_wait) = (0.0_f64, 0.0_f64);
        for millis in 0..60_000 {
            let (now, seconds) = (Duration::from_millis(millis), millis as f64 / 1000.0);
            while let Some((_, total)) = reports.pop_front_if(|(due, _)| *due <= seconds) {
                assert!(pacer.seen(total, now));
            }
            while let bytes @ 1.. = pacer.allowance(now, is_interactive).min(16_000) {
                pacer.sent(bytes, now);
                busy_until = busy_until.max(seconds) + bytes as f64 / bytes_per_second;
                reports.push_back((busy_until + 0.6, pacer.sent));
                longest_wait = longest_wait.max(busy_until - seconds);
            }
        }
        (pacer.seen as f64 / bytes_per_second / 60.0, longest_wait)
    }

    #[test]
    fn a_link_is_filled_and_its_queue_stays_short() {
        for bytes_per_second in [8_000.0, 125_000.0, 1_250_000.0] {
            let (used, wait) = saturate(bytes_per_second, false);
            assert!(used > 0.85 && wait < 1.6, "{bytes_per_second}: used {used}, waited {wait}");
        }
    }

    #[test]
    fn an_open_terminal_shortens_the_queue_and_the_link_is_still_used() {
        for bytes_per_second in [8_000.0, 125_000.0] {
            let (used, wait) = saturate(bytes_per_second, true);
            assert!(used > 0.7 && wait < 0.8, "{bytes_per_second}: used {used}, waited {wait}");
        }
    }
}
