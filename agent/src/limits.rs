//! Bounds on the agent's daemon and its outbox.

use std::time::Duration;

use pinch_proto::limits::RETURN_STREAMS;
use pinch_runtime::limits::TAIL_BYTES;
use pinch_value::limits::{BLOCK_BYTES, PIECE_BYTES};

/// Jobs that wait, run, or have a result to deliver. One more is refused.
pub const JOBS: usize = 1024;

/// Arguments of the jobs that wait for a worker. A job that would pass it is refused.
pub const WAITING_ARGUMENT_BYTES: usize = 8 * 1024 * 1024;

/// The ceiling on `process_count_max`: durable jobs running at once. Others wait their turn.
pub const DURABLE_WORKERS: usize = 64;

/// Volatile jobs running at once. They have places of their own, so that a device busy with
/// durable jobs can still be looked at and have them stopped.
pub const VOLATILE_WORKERS: usize = 16;

/// Finished large returns being sent at once. Others wait in the outbox.
pub const BACKLOG_STREAMS: usize = 4;

/// Settled jobs that the journal remembers, to refuse them if a restored master sends them again.
/// A recovered job older than all of them is refused too.
pub const REMEMBERED_JOBS: usize = 1024;

/// Masters' stores for which the journal knows how far back it has forgotten.
pub const REMEMBERED_EPOCHS: usize = 8;

/// Growth of the journal after which it is rewritten with only what still matters.
pub const JOURNAL_SLACK_BYTES: u64 = 256 * 1024;

/// A journal this long is not one that pinch wrote, and is set aside.
pub const JOURNAL_BYTES: u64 = 16 * 1024 * 1024;

/// The least room a job has for unacknowledged output. It is set aside before the job starts.
pub const LEAST_SPOOL_BYTES: u64 = 256 * 1024;

/// The most. A job starts with an even share of what is free of `outbox_size`, which doubles as the
/// job fills it, up to this and to half of what other jobs leave.
pub const MOST_SPOOL_BYTES: u64 = 64 * 1024 * 1024;

/// The room of a job whose return is not kept on disk.
pub const MEMORY_SPOOL_BYTES: u64 = 1024 * 1024;

/// Returns held in memory. At this many, the master's jobs wait, and the device's own keep no result.
pub const MEMORY_SPOOLS: usize = 32;

/// What droppable text leaves free: the block being filled, and the tails of stdout and stderr.
pub const CLOSING_BYTES: u64 = (BLOCK_BYTES + 2 * TAIL_BYTES + 8 * 1024) as u64;

/// A string of up to this length is kept whole in a return for which room has run out. A longer one
/// keeps half as much, and a line that counts the rest.
pub const SHORT_STRING_BYTES: usize = 512;

/// How long a job with a full spool waits while the link is up and the master takes none of it,
/// unless `outbox_grace` is longer. Then it goes on, and its return is shortened.
pub const STALLED_RETURN: Duration = Duration::from_secs(300);

/// Damaged files kept in the outbox, and again among the events. One more takes the place of another.
pub const SET_ASIDE_FILES: usize = 4;

/// The most that a worker writes without a pause before it wakes the daemon to send it.
pub const STRIDE_BYTES: u64 = 512 * 1024;

/// How long a finished worker waits to hear that its result is stored before it syncs the result
/// itself. On a good link that spares the flash a write.
pub const SYNC_DELAY: Duration = Duration::from_millis(250);

/// How long a job with no journal waits for the master's leave to run. Then it is refused.
pub const PROCEED_WAIT: Duration = Duration::from_secs(60);

/// From SIGTERM to SIGKILL, for a job that is stopped.
pub const STOP_GRACE: Duration = Duration::from_secs(5);

/// Before a return that the master could not store is offered again.
pub const OFFER_AGAIN: Duration = Duration::from_secs(3);

/// The same for one that waits at the device's data cap, unless the master asks for it sooner.
pub const OFFER_AT_CAP: Duration = Duration::from_secs(24 * 3600);

/// From the last job or message until the daemon lets go of the memory that those took.
pub const SETTLING: Duration = Duration::from_secs(2);

/// Between looks at a worker that an earlier daemon started.
pub const ORPHAN_POLL: Duration = Duration::from_millis(250);

/// For the name lookup, and again for all the handshakes at each address. Then the next is tried.
pub const DIAL_DEADLINE: Duration = Duration::from_secs(45);

/// For the connection to one of a name's addresses. Then that address has failed.
pub const ADDRESS_DEADLINE: Duration = Duration::from_secs(15);

/// How long one address may be silent before the next is tried beside it.
pub const ADDRESS_HEAD_START: Duration = Duration::from_secs(2);

/// A shorter `heartbeat_interval` counts as this, or no answer could ever come in time.
pub const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(1);

/// Two silences that differ by no more than this before a tunnel closes are a proxy's idle timeout.
pub const SAME_SILENCE: Duration = Duration::from_secs(1);

/// Heartbeats at half of such a timeout. Then the configured interval is tried again.
pub const QUICKENED_HEARTBEATS: u32 = 1000;

/// An enrolment token. A longer one is not sent, since the handshake has no room for it.
pub const TOKEN_BYTES: usize = 512;

/// How long a heartbeat's answer may take, unless the interval is shorter. Then the link is dropped.
pub const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(30);

/// The heartbeat interval while something waits for the master.
pub const BUSY_HEARTBEAT: Duration = Duration::from_secs(15);

/// How long the master may have been away before a request fails as offline. A transfer that has
/// begun waits `outbox_grace`, and a state run `state_outage_wait`.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(10);

/// How long the master may have been away before a run that began on the device uses its cached
/// tree and pillar: time for a daemon that has just started to dial over a link that works.
pub const CACHE_PATIENCE: Duration = Duration::from_secs(3);

/// Between the tries of a `pinch-call` that has no daemon to keep a link for it.
pub const VISIT_AGAIN: Duration = Duration::from_secs(2);

/// How long a worker waits for the next part of an answer. Then its request fails.
pub const ANSWER_WAIT: Duration = Duration::from_secs(600);

/// An upload's bytes held in the daemon. At this many the worker is slowed.
pub const UPLOAD_BUFFER_BYTES: usize = 128 * 1024;

/// Workers and `pinch-call`s connected to the daemon. Further ones wait to be accepted.
pub const LOCAL_CONNECTIONS: usize = 128;

/// Events that wait for the master may take this part of `outbox_size`: an eighth. More are refused.
pub const EVENT_SHARE: u64 = 8;

/// A file of events, after which the next is begun. It is also about the most sent at once.
pub const EVENT_FILE_BYTES: u64 = 64 * 1024;

/// Events kept in memory while the disk takes none. More are refused.
pub const MEMORY_EVENT_BYTES: u64 = 1024 * 1024;

/// Results that the master does not have yet. At this many, or with half of [`MEMORY_SPOOLS`] taken
/// by results, scheduled jobs still run but keep no result.
pub const SCHEDULED_RESULTS: usize = JOBS * 3 / 4;

/// Before a pillar that did not come, or had errors, is fetched again. It doubles each time.
pub const PILLAR_RETRY: Duration = Duration::from_secs(5);

/// After this many, the pillar waits for a refresh or the next connection.
pub const PILLAR_RETRIES: u32 = 6;

/// The master vouches for a device's clock that is within this of its own.
pub const CLOCK_AGREEMENT_SECONDS: u64 = 120;

/// All that `environ.setenv` has set for later jobs. More is refused.
pub const ENVIRONMENT_BYTES: usize = 64 * 1024;

/// One message to or from the beacons' process or a driver's. A larger one fails its call or event.
pub const HELPER_MESSAGE_BYTES: usize = 4 * 1024 * 1024;

/// Before the beacons' process, or a proxied device that failed to connect, is tried again. It
/// doubles each time, up to [`LONGEST_RESTART`].
pub const RESTART: Duration = Duration::from_secs(1);
pub const LONGEST_RESTART: Duration = Duration::from_secs(300);

/// How long a call waits for a driver to come free, and again for its answer, unless the device's
/// `call_timeout` says otherwise. Then the call fails, and a driver that owes an answer is ended.
pub const DRIVER_CALL: Duration = Duration::from_secs(60);
pub const LONGEST_DRIVER_CALL: Duration = Duration::from_secs(290);

/// How long the process for a shell session waits to be told what it is for. Then it ends.
pub const UNOPENED_SESSION: Duration = Duration::from_secs(60);

/// How long a forward waits for one address of its destination to answer.
pub const FORWARD_DEADLINE: Duration = Duration::from_secs(20);

/// Devices that one agent fronts. Further ids are left out.
pub const PROXIED_DEVICES: usize = 2048;

/// Workers of all the fronted devices, and of one of them. Further jobs wait their turn.
pub const PROXIED_WORKERS: usize = 64;
pub const WORKERS_PER_PROXIED: usize = 4;

/// What an agent that fronts devices raises its limit of open files to, if it may.
pub const PROXIED_FILES: u64 = 32 * PROXIED_DEVICES as u64;

const _: () = assert!(2 * LONGEST_DRIVER_CALL.as_secs() < ANSWER_WAIT.as_secs());
const _: () = assert!(pinch_modules::limits::GRAINS_BYTES <= pinch_proto::limits::GRAINS_BYTES);
// A record is at least 16 bytes.
const _: () = assert!(EVENT_FILE_BYTES as usize / 16 <= pinch_proto::limits::BATCH_EVENTS);
const _: () = assert!(DURABLE_WORKERS + VOLATILE_WORKERS + BACKLOG_STREAMS <= RETURN_STREAMS);
const _: () = assert!(CLOSING_BYTES + 2 * PIECE_BYTES as u64 <= LEAST_SPOOL_BYTES);

/// Between runs of a health check that is retried, and the least in a soak.
pub const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// The most between runs in a soak. Up to this, the interval is a 300th of the soak.
pub const LONGEST_HEALTH_INTERVAL: Duration = Duration::from_secs(10);

/// One run of a health check in a soak, unless `--health-timeout` says otherwise. Then it is ended,
/// and has failed.
pub const HEALTH_CHECK_TIME: Duration = Duration::from_secs(60);

/// Workers that one daemon gives a job whose state run has yet to be kept or undone. If the last
/// ends early too, the job is interrupted, and its run is settled unseen.
pub const UNDO_WORKERS: u8 = 5;

/// Between tries at the fresh connection that a state run with `auto_revert` waits for.
pub const PROOF_AGAIN: Duration = Duration::from_secs(1);

/// How long a job whose run has been kept or undone waits for the master, if it has more to ask.
pub const RETURN_AFTER_UNDO: Duration = Duration::from_secs(120);

/// How long a job from a release that the device has not joined waits for the master, to fetch the
/// device's own modules and pillar again. Then it ends with a note, at which the master has that done.
pub const GIVE_BACK_WAIT: Duration = Duration::from_secs(30);

/// State runs, each of another command, that the daemon remembers by eight bytes a step, to send later
/// ones as what differs. The oldest is forgotten.
pub const BASES: usize = 4;
pub const BASE_MARK_BYTES: usize = 256 * 1024;

/// The briefs of state runs that wait for the master. A further run is sent whole.
pub const WAITING_BRIEF_BYTES: usize = 512 * 1024;

/// How long a worker waits for the daemon to name such a run. Then its own is sent whole.
pub const BASE_WAIT: Duration = Duration::from_secs(5);

/// Pillars, each of another `pillarenv`, that the daemon keeps in memory. The oldest is forgotten.
pub const KEPT_PILLARS: usize = 2;

/// Those of a device and of all that it fronts, packed. One that does not fit is sent whole each time.
pub const KEPT_PILLAR_BYTES: usize = 8 * 1024 * 1024;
