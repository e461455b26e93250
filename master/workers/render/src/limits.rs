//! Bounds on rendering at the master.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Workers at once. Further tasks wait their turn.
    pub workers: usize,
    /// Further workers, for when those are held up: a task that has run for [`SLOW_TASK`] moves to
    /// one of these places, and lets the next start.
    pub slow_workers: usize,
    /// The packed arguments of all tasks that wait or run. A task that does not fit is refused.
    pub queue_bytes: usize,
    // Subject: Templates, YAML and patterns
    /// The memory of one render on the master, such as a pillar's. Past it the worker ends and the
    /// render fails.
    pub memory_bytes: u64,
    // Subject: Templates, YAML and patterns
    /// How long one render on the master may take, once a worker has it. Then the worker is killed
    /// and the render fails.
    pub time: Duration,
    // Subject: Templates, YAML and patterns
    /// The result of one render on the master, in memory. With a larger one the render fails.
    pub output_bytes: usize,
    /// A worker with nothing to do ends after this long, which gives its memory back.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // Two at least, so that one slow template holds up no other.
            workers: std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 8),
            slow_workers: 0,
            queue_bytes: 64 * 1024 * 1024,
            memory_bytes: 1024 * 1024 * 1024,
            time: Duration::from_secs(30),
            // A value in memory is up to 40 times its YAML. This is as much as an agent takes.
            output_bytes: pinch_value::limits::WHOLE_BYTES,
            idle: Duration::from_secs(30),
        }
    }
}

impl Limits {
    /// For the one pool that renders for all reactor rules.
    pub fn reactor() -> Self {
        Self {
            workers: 2,
            slow_workers: SLOW_RULES,
            output_bytes: REACTIONS_BYTES,
            // A refusal would fail a reaction. Each rule has one batch at a time, which bounds them.
            queue_bytes: usize::MAX,
            ..Self::default()
        }
    }
}

/// A task that has run this long is slow, and no longer keeps another from a worker.
pub const SLOW_TASK: Duration = Duration::from_millis(500);

// Subject: Events and the reactor
/// Reactor rules that can be slow at once without delaying the others. Each has a worker meanwhile.
pub const SLOW_RULES: usize = 32;

/// The reactions to one batch of events, in memory. With more, the events go singly.
pub const REACTIONS_BYTES: usize = 16 * 1024 * 1024;

/// Decrypted secrets that the master keeps for use, in memory alone. As much again is for their
/// lines, which it masks in events until it stops. Each store is emptied at the bound.
pub const PLAINTEXTS_BYTES: usize = 64 * 1024 * 1024;

// Subject: Grains, pillar and mine
/// How long the master goes on using a decrypted secret before it runs `gpg` for it again. A key
/// that is removed from the keyring may go on working for this long.
pub const PLAINTEXTS_TIME: Duration = Duration::from_secs(3600);

// Subject: Grains, pillar and mine
/// How long the command of a `cmd_json` or `cmd_yaml` pillar may take. Then the pillar has an
/// error.
pub const PILLAR_COMMAND_TIME: Duration = Duration::from_secs(25);

// Subject: Serving files
/// Git remotes that are fetched at once, and how many more are while those are slow. Others wait
/// their turn.
pub const FETCHES: usize = 2;
pub const SLOW_FETCHES: usize = 6;

// Subject: Serving files
/// One update of a git remote, with all its commands. Past it the last good trees stay.
pub const FETCH_TIME: Duration = Duration::from_secs(1800);

// Subject: Serving files
/// How long after its start a master holds requests back for git remotes that it has never fetched.
pub const FIRST_FETCH_WAIT: Duration = Duration::from_secs(60);

// Subject: Grains, pillar and mine
/// The shortest line of a decrypted secret that is masked in events. A shorter one would match by
/// chance.
pub const MASKED_BYTES: usize = 6;

/// How long one task goes on handing returns to a returner before their cursor is moved.
pub const RETURNER_SLICE: Duration = Duration::from_secs(1);

// Subject: Runners and returners
/// How long a returner's module stays loaded. A newly synced one takes over after that.
pub const RETURNER_CONTEXT_TIME: Duration = Duration::from_secs(30);

// Subject: Runners and returners
/// One message of the `syslog` returner. In a longer one the long values are replaced by
/// `VALUE_TRIMMED`.
pub const SYSLOG_BYTES: usize = 64 * 1024;

/// What a waiting task is counted as, beside its arguments.
pub const TASK_OVERHEAD_BYTES: usize = 512;

/// How long one task goes on to further events of its batch. The rest are left for the next, so
/// that the first do not wait for a slow template's last.
pub const REACTOR_SLICE: Duration = Duration::from_millis(100);

// Subject: Events and the reactor
/// Reactions of one rule to one event. With more, none runs and the failure is listed.
pub const REACTIONS_PER_EVENT: usize = 1024;

// Subject: Events and the reactor
/// A reaction's `retry`: its attempts, and its interval and splay. More is refused.
pub const RETRY_ATTEMPTS: u32 = 1000;
pub const RETRY_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// How long a worker that has closed its pipes has to end, so that its task's error can say how it
/// did. Then it is killed.
pub const WORKER_END_WAIT: Duration = Duration::from_secs(5);
