//! Bounds on the agent's daemon and its outbox.

use std::time::Duration;

use pinch_proto::limits::RETURN_STREAMS;
use pinch_runtime::limits::TAIL_BYTES;
use pinch_value::limits::{BLOCK_BYTES, PIECE_BYTES};

// Subject: Jobs
/// Jobs on one device that wait, run, or have a result to deliver. One more is refused.
pub const JOBS: usize = 1024;

// Subject: Jobs
/// The arguments of all jobs that wait to run on one device. A job that would pass it is refused.
pub const WAITING_ARGUMENT_BYTES: usize = 8 * 1024 * 1024;

// Subject: Jobs
/// Durable jobs that run at once on a device, however high `process_count_max` is. Others wait
/// their turn.
pub const DURABLE_WORKERS: usize = 64;

// Subject: Jobs
/// Volatile jobs that run at once on a device. Others wait their turn. They are counted apart from
/// durable jobs, so a busy device can still be looked at and have its jobs stopped.
pub const VOLATILE_WORKERS: usize = 16;

// Subject: Returns
/// Large returns of finished jobs that a device sends at once. Others wait in its outbox.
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

// Subject: Returns
/// The least room in the outbox that a job has for output that the master has not stored. It is set
/// aside before the job starts.
pub const LEAST_SPOOL_BYTES: u64 = 256 * 1024;

// Subject: Returns
/// The most room in the outbox that a job has for output that the master has not stored. A job
/// starts with an even share of what is free of `outbox_size`. That doubles as the job fills it, up
/// to this and to half of what other jobs leave.
pub const MOST_SPOOL_BYTES: u64 = 64 * 1024 * 1024;

// Subject: Returns
/// The room for output that the master has not stored, for a job whose return is not kept on the
/// device's disk.
pub const MEMORY_SPOOL_BYTES: u64 = 1024 * 1024;

// Subject: Returns
/// Returns that a device holds in memory. At this many, jobs from the master wait, and the device's
/// own jobs keep no result.
pub const MEMORY_SPOOLS: usize = 32;

/// The room that is kept free for ending a return when its text has to be dropped: the block being
/// filled, and the tails of stdout and stderr.
pub const CLOSING_BYTES: u64 = (BLOCK_BYTES + 2 * TAIL_BYTES + 8 * 1024) as u64;

// Subject: Returns
/// The longest string that is kept whole in a return for which room has run out. A longer one is
/// cut to half this length, with a line that counts the rest.
pub const SHORT_STRING_BYTES: usize = 512;

// Subject: Returns
/// How long a job that has no more room for output waits for a connected master to take some,
/// unless `outbox_grace` is longer. Then the job goes on, and its return is shortened.
pub const STALLED_RETURN: Duration = Duration::from_secs(300);

/// Damaged files kept in the outbox, and again among the events. One more takes the place of another.
pub const SET_ASIDE_FILES: usize = 4;

/// The most that a worker writes without a pause before it wakes the daemon to send it.
pub const STRIDE_BYTES: u64 = 512 * 1024;

/// How long a finished worker waits to hear that its result is stored before it syncs the result
/// itself. On a good link that spares the flash a write.
pub const SYNC_DELAY: Duration = Duration::from_millis(250);

// Subject: Jobs
/// How long a job that the device cannot record on its disk waits for the master's permission to
/// run. Then it is refused.
pub const PROCEED_WAIT: Duration = Duration::from_secs(60);

// Subject: Jobs
/// How long a job that is stopped has between SIGTERM and SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(5);

/// Before a return that the master could not store is offered again.
pub const OFFER_AGAIN: Duration = Duration::from_secs(3);

/// Before a return that waits at the device's data cap is offered again, unless the master asks for
/// it sooner.
pub const OFFER_AT_CAP: Duration = Duration::from_secs(24 * 3600);

/// From the last job or message until the daemon lets go of the memory that those took.
pub const SETTLING: Duration = Duration::from_secs(2);

/// Between looks at a worker that an earlier daemon started.
pub const ORPHAN_POLL: Duration = Duration::from_millis(250);

// Subject: Connections
/// How long an agent gives the lookup of a master's name, and then the handshakes at each address.
/// Then it tries the next.
pub const DIAL_DEADLINE: Duration = Duration::from_secs(45);

// Subject: Connections
/// How long an agent waits for one of a master's addresses to accept a connection. Then that
/// address has failed.
pub const ADDRESS_DEADLINE: Duration = Duration::from_secs(15);

/// How long one address may be silent before the next is tried beside it.
pub const ADDRESS_HEAD_START: Duration = Duration::from_secs(2);

// Subject: Connections
/// The shortest `heartbeat_interval`. A shorter one counts as this.
pub const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(1);

/// If a tunnel closes twice after silences that differ by no more than this, the agent takes that
/// for a proxy's idle timeout.
pub const SAME_SILENCE: Duration = Duration::from_secs(1);

// Subject: Connections
/// Heartbeats that an agent sends at half of a proxy's idle timeout, once it has noticed one. Then
/// it tries the configured interval again.
pub const QUICKENED_HEARTBEATS: u32 = 1000;

// Subject: Enrolment
/// An enrolment token. A longer one is not sent, since the handshake has no room for it.
pub const TOKEN_BYTES: usize = 512;

// Subject: Connections
/// How long an agent waits for the answer to a heartbeat, unless `heartbeat_interval` is shorter.
/// Then it drops the link.
pub const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(30);

/// The heartbeat interval while something waits for the master.
pub const BUSY_HEARTBEAT: Duration = Duration::from_secs(15);

// Subject: Connections
/// How long the master may have been away before a job's request to it fails as offline. A transfer
/// that has begun waits for `outbox_grace` instead, and a state run for `state_outage_wait`.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(10);

// Subject: States
/// How long the master may have been away before a state run that began on the device uses its
/// cached tree and pillar. It gives an agent that has just started time to connect.
pub const CACHE_PATIENCE: Duration = Duration::from_secs(3);

/// Between the tries of a `pinch-call` that has no daemon to keep a link for it.
pub const VISIT_AGAIN: Duration = Duration::from_secs(2);

// Subject: Connections
/// How long a job waits for the next part of the master's answer to its request. Then the request
/// fails.
pub const ANSWER_WAIT: Duration = Duration::from_secs(600);

/// An upload's bytes held in the daemon. At this many the worker is slowed.
pub const UPLOAD_BUFFER_BYTES: usize = 128 * 1024;

/// Workers and `pinch-call`s connected to the daemon. Further ones wait to be accepted.
pub const LOCAL_CONNECTIONS: usize = 128;

// Subject: Events and the reactor
/// Events that wait on a device for the master may take `outbox_size` divided by this. More are
/// refused.
pub const EVENT_SHARE: u64 = 8;

/// A file of events, after which the next is begun. It is also about the most sent at once.
pub const EVENT_FILE_BYTES: u64 = 64 * 1024;

// Subject: Events and the reactor
/// Events that a device keeps in memory while it cannot write them to disk. More are refused.
pub const MEMORY_EVENT_BYTES: u64 = 1024 * 1024;

// Subject: Schedules and beacons
/// Results that wait on a device for the master. At this many, or when results take half of
/// [`MEMORY_SPOOLS`], scheduled jobs still run but keep no result.
pub const SCHEDULED_RESULTS: usize = JOBS * 3 / 4;

// Subject: Grains, pillar and mine
/// The first wait before an agent asks again for a pillar that did not come or had errors. It
/// doubles each time.
pub const PILLAR_RETRY: Duration = Duration::from_secs(5);

// Subject: Grains, pillar and mine
/// Times that an agent asks again for a pillar that did not come or had errors. Then it waits for a
/// refresh or its next connection.
pub const PILLAR_RETRIES: u32 = 6;

// Subject: Schedules and beacons
/// How far a device's clock may be from the master's for the master to vouch that it is set.
pub const CLOCK_AGREEMENT_SECONDS: u64 = 120;

// Subject: Functions
/// All that `environ.setenv` has set for later jobs. More is refused.
pub const ENVIRONMENT_BYTES: usize = 64 * 1024;

// Subject: Your own modules
/// One message between the agent and its beacons, or the driver of a proxied device. A larger one
/// fails its call or event.
pub const HELPER_MESSAGE_BYTES: usize = 4 * 1024 * 1024;

// Subject: Schedules and beacons
/// The first and the longest wait before the beacons' process is started again, or a proxied device
/// that failed to connect is tried again. The wait doubles each time.
pub const RESTART: Duration = Duration::from_secs(1);
pub const LONGEST_RESTART: Duration = Duration::from_secs(300);

// Subject: Devices with no agent
/// A proxied device's `call_timeout`, by default and at most. A call waits that long for a free
/// driver, and as long again for its answer. Then the call fails, and a driver that owes an answer
/// is ended.
pub const DRIVER_CALL: Duration = Duration::from_secs(60);
pub const LONGEST_DRIVER_CALL: Duration = Duration::from_secs(290);

/// How long the process for a shell session waits to be told what it is for. Then it ends.
pub const UNOPENED_SESSION: Duration = Duration::from_secs(60);

// Subject: Shell sessions
/// How long a forwarded connection waits for one address of its destination to answer.
pub const FORWARD_DEADLINE: Duration = Duration::from_secs(20);

// Subject: Devices with no agent
/// Devices that one agent fronts. Further ids are left out.
pub const PROXIED_DEVICES: usize = 2048;

// Subject: Devices with no agent
/// Jobs that run at once for all the devices that an agent fronts, and for one of them. Further
/// jobs wait their turn.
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

// Subject: Releases and health checks
/// The time between runs of a health check that is retried, and the least time between its runs in
/// a soak.
pub const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

// Subject: Releases and health checks
/// The most time between runs of a health check in a soak. Up to this, the interval is a 300th of
/// the soak.
pub const LONGEST_HEALTH_INTERVAL: Duration = Duration::from_secs(10);

// Subject: Releases and health checks
/// One run of a health check in a soak, unless `--health-timeout` says otherwise. Then it is ended,
/// and has failed.
pub const HEALTH_CHECK_TIME: Duration = Duration::from_secs(60);

// Subject: Undo
/// Processes that an agent starts, one after another, for a job whose state run has yet to be kept
/// or undone. If the last dies too, the job ends as interrupted, and its run is kept or undone with
/// no report.
pub const UNDO_WORKERS: u8 = 5;

/// Between tries at the fresh connection that a state run with `auto_revert` waits for.
pub const PROOF_AGAIN: Duration = Duration::from_secs(1);

// Subject: Undo
/// How long a job whose run has been kept or undone waits for the master, if it still needs
/// something from it.
pub const RETURN_AFTER_UNDO: Duration = Duration::from_secs(120);

// Subject: Releases and health checks
/// After a job from a release that the device has not joined, how long the device waits for the
/// master to fetch its usual modules and pillar again. Then the job ends with a note, and the
/// master has them fetched later.
pub const GIVE_BACK_WAIT: Duration = Duration::from_secs(30);

/// State runs, each of a different command, that the daemon remembers in order to send later runs
/// as differences, and the memory for them, at eight bytes a step. The oldest is forgotten.
pub const BASES: usize = 4;
pub const BASE_MARK_BYTES: usize = 256 * 1024;

/// The briefs of state runs that wait for the master. A further run is sent whole.
pub const WAITING_BRIEF_BYTES: usize = 512 * 1024;

/// How long a worker waits for the daemon to name an earlier state run to compare with. Then its
/// run is sent whole.
pub const BASE_WAIT: Duration = Duration::from_secs(5);

/// Pillars, each of another `pillarenv`, that the daemon keeps in memory. The oldest is forgotten.
pub const KEPT_PILLARS: usize = 2;

/// The packed pillars that the daemon keeps for its device and all that it fronts. One that does
/// not fit is sent whole each time.
pub const KEPT_PILLAR_BYTES: usize = 8 * 1024 * 1024;
