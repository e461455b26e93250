//! Bounds on rendering at the master.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Workers at once. Further tasks wait their turn.
    pub workers: usize,
    /// The packed arguments of all tasks that wait or run. A task that does not fit is refused.
    pub queue_bytes: usize,
    /// A worker's heap. Past it the worker ends and its task fails.
    pub memory_bytes: u64,
    /// One task, from when a worker takes it. Past it the worker is killed and the task fails.
    pub time: Duration,
    /// One result, in memory. A larger one fails its task.
    pub output_bytes: usize,
    /// A worker with nothing to do ends after this long, which gives its memory back.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // Two at least, so that one slow template holds up no other.
            workers: std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 8),
            queue_bytes: 64 * 1024 * 1024,
            memory_bytes: 512 * 1024 * 1024,
            time: Duration::from_secs(30),
            output_bytes: 16 * 1024 * 1024,
            idle: Duration::from_secs(30),
        }
    }
}

/// What a waiting task is counted as, beside its arguments.
pub const TASK_OVERHEAD_BYTES: usize = 512;

/// How long one task goes on to further events of its batch. The rest are left for the next, so
/// that the first do not wait for a slow template's last.
pub const REACTOR_SLICE: Duration = Duration::from_millis(100);

/// Reactions of one rule to one event. With more, none runs and the failure is listed.
pub const REACTIONS_PER_EVENT: usize = 1024;

/// A reaction's `retry`: its attempts, and its interval and splay. More is refused.
pub const RETRY_ATTEMPTS: u32 = 1000;
pub const RETRY_INTERVAL: Duration = Duration::from_secs(24 * 3600);
