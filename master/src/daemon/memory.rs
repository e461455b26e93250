//! Gives the kernel back the memory that starting up, or a burst of work, has left free.
//!
//! The allocator keeps what is freed. After one listing of a large fleet that is as much as the
//! fleet itself takes.

use std::time::Duration;

use smol::Timer;

use crate::limits::UNRETURNED_BYTES;

const STARTING: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_secs(5);

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let kibibytes = line.and_then(|it| it.trim().trim_end_matches(" kB").parse::<u64>().ok());
    kibibytes.unwrap_or_default() * 1024
}

pub async fn give_back() {
    Timer::after(STARTING).await;
    pinch_os::memory::shed();
    let (mut kept, mut last) = (resident_bytes(), 0);
    loop {
        Timer::after(LOOK_INTERVAL).await;
        let now = resident_bytes();
        // While it still grows, what is freed is about to be used again.
        if now > kept + UNRETURNED_BYTES && now < last + UNRETURNED_BYTES / 8 {
            smol::unblock(pinch_os::memory::shed).await;
            kept = resident_bytes();
        }
        (kept, last) = (kept.min(now), now);
    }
}
