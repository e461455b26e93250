//! Bounds on the master.

use std::time::Duration;

/// Jobs that have not finished, calls of runners among them. One more is refused.
pub const OPEN_JOBS: usize = 100_000;

/// Their targets, together. A job that would pass it is refused.
pub const OPEN_TARGETS: usize = 2_000_000;

/// Their arguments, together. A job that would pass it is refused.
pub const OPEN_ARGUMENT_BYTES: usize = 256 * 1024 * 1024;

/// Jobs that one agent has been sent and has not answered. Further durable ones wait on the
/// master, in order; volatile ones wait at eight times as many.
pub const JOBS_PER_AGENT: usize = 64;

/// What a job that the master read from its store adds to its patience, since agents may be a
/// minute into their wait between tries.
pub const RESTART_GRACE: Duration = Duration::from_secs(90);

/// How long a rollout may stay paused. Then its waiting targets expire.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 24 * 3600);

/// A function's name. A longer one is refused.
pub const FUNCTION_NAME_BYTES: usize = 200;

/// Connections that have not finished their handshake. At this many the oldest is dropped, once it
/// has had `HANDSHAKE_GRACE`; until then no more are accepted.
pub const HANDSHAKES: usize = 1024;
pub const HANDSHAKE_GRACE: Duration = Duration::from_secs(3);

/// For the whole handshake. Then the connection is dropped.
pub const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(20);

/// Keys that wait for an operator, and denied keys, each. A further new id is refused.
pub const UNACCEPTED_KEYS: usize = 20_000;

/// Connections kept open for keys that wait. Further ones are closed, and their agents ask again.
pub const WAITING_CONNECTIONS: usize = 1024;

/// How long an agent's connection has to show that it is alive when another comes with its key
/// from a different instance id. If it does, the newcomer is a clone.
pub const CLONE_PROBE: Duration = Duration::from_secs(5);

/// `pinch-call`s that one device has connected with no daemon. One more closes the oldest.
pub const VISITORS: usize = 4;

/// Results from one connection that wait for the store. One more closes it.
pub const UNSTORED_RESULTS: usize = 1024;

/// Buffers of all incoming streams, and of all outgoing ones. Each stream gets its share, but no
/// less than `LEAST_STREAM_BUFFER_BYTES`.
pub const STREAM_BUFFER_BYTES: u64 = 16 * 1024 * 1024;
pub const LEAST_STREAM_BUFFER_BYTES: u64 = 32 * 1024;

/// Pillars being rendered or waiting for a renderer, each with its grains unpacked. Further
/// requests wait their turn.
pub const PILLARS: usize = 16;

/// An agent's grains in memory. They are unpacked for every job that targets by grain. With more,
/// the master keeps the grains that it had, and logs an error.
pub const UNPACKED_GRAINS_BYTES: usize = 16 * pinch_proto::limits::GRAINS_BYTES;

/// Answers that wait for agents' links, all together. A further one is worked out when there is room
/// for it, in turn, unless it is as small as `SMALL_ANSWER_BYTES`.
pub const WAITING_ANSWER_BYTES: usize = 128 * 1024 * 1024;
pub const SMALL_ANSWER_BYTES: usize = 2048;

/// Returners in use. A job that names a further one is refused.
pub const RETURNERS: usize = 32;

/// Events that a returner is handed at once.
pub const RETURNER_BATCH: usize = 64;

/// One batch of a returner. Past it the worker is killed, and the events are offered singly.
pub const RETURNER_TIME: Duration = Duration::from_secs(300);

/// The wait after a returner has failed, which doubles from the first to the second.
pub const RETURNER_PAUSES: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(60));

const _: () = assert!(2 * pinch_proto::limits::ANSWER_BYTES <= WAITING_ANSWER_BYTES);

/// One read of a file that is being sent.
pub const READ_BYTES: usize = 256 * 1024;

/// Between syncs of a return that is arriving.
pub const SYNC_INTERVAL: Duration = Duration::from_millis(50);

/// A return that stays in the page cache though no command waits for it. A longer one leaves the
/// cache as it reaches the disk.
pub const CACHED_RETURN_BYTES: u64 = 32 * 1024 * 1024;

/// How long a part of a return, or of a pushed file, is kept for its agent to come back.
pub const PARTIAL_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Threads for file reads, writes and syncs. Further work waits its turn.
pub const FILE_THREADS: usize = 16;

/// Of those threads: walks of the file roots, and other requests for their files. Further ones
/// wait their turn, so that returns always find a thread.
pub const FILE_WALKS: usize = 4;
pub const FILE_LOOKUPS: usize = 6;

/// Free space that returns and transfers leave to the store, or an eighth of the disk if that is
/// less. Below it the oldest finished jobs and events are pruned early, if they are what fills it.
pub const RESERVE_BYTES: u64 = 64 * 1024 * 1024;

/// Space that a running master holds on its disk, and gives up when a full store must commit in order to prune.
pub const BALLAST_BYTES: u64 = 8 * 1024 * 1024;

/// Returns of jobs that only read, held in memory because the disk is full. The oldest are
/// forgotten, and one that does not fit is reported as damaged.
pub const SPILLED_RETURN_BYTES: u64 = 64 * 1024 * 1024;

/// A store that is checked whole before the master starts. In a larger one, damage is found when
/// the page or row that has it is read.
pub const CHECKED_STORE_BYTES: u64 = 256 * 1024 * 1024;

/// Writes that wait for the store's thread. Past it, volatile jobs are not recorded and durable
/// jobs are refused.
pub const STORE_BACKLOG_BYTES: usize = 64 * 1024 * 1024;

/// How long a write that nothing waits for may wait for company.
pub const LAZY_COMMIT: Duration = Duration::from_millis(250);

/// Between tries at a commit that failed, as on a full disk.
pub const COMMIT_AGAIN: Duration = Duration::from_secs(1);

/// Between checks of the job cache's age and size.
pub const PRUNE_INTERVAL: Duration = Duration::from_secs(5);

/// Shell sessions that are open at once, each forwarded connection among them. One more is refused.
pub const SHELL_SESSIONS: usize = 1024;

/// A session's bytes that wait for its device's link. At this many its client is slowed.
pub const UNSENT_SESSION_BYTES: usize = 256 * 1024;

/// While a link carries a session, it is probed after this much silence, and dropped after
/// `SHELL_PATIENCE` more.
pub const SHELL_QUIET: Duration = Duration::from_secs(20);
pub const SHELL_PATIENCE: Duration = Duration::from_secs(30);

/// How often a session that waits for its device looks for it.
pub const SHELL_PRESENCE_POLL: Duration = Duration::from_millis(100);

/// Ended sessions of which a client that comes back is still told why they ended.
pub const ENDED_SHELLS: usize = 256;

/// Recordings of ended sessions. Past it, or past `shell_record_size`, the oldest go. One recording
/// stops at a quarter of that size.
pub const RECORDINGS: usize = 10_000;

/// Commands connected at once. Further ones wait to be accepted.
pub const COMMANDS: usize = 512;

/// Returns held in memory for one command that reads slowly. Further ones are read from the store
/// when it gets to them.
pub const WATCH_BYTES: usize = 1024 * 1024;

/// Jobs in one listing, and the memory that they take with their arguments. Past either, the newest
/// are listed and the operator is told.
pub const LISTED_JOBS: usize = 50_000;
pub const LISTED_JOB_BYTES: usize = 64 * 1024 * 1024;

/// One agent's mine: functions, and packed bytes for each. More is refused.
pub const MINE_FUNCTIONS: usize = 256;
pub const MINE_VALUE_BYTES: usize = 1024 * 1024;

/// Open files kept back from agents' connections, for the store, returns and commands.
pub const RESERVED_FILES: u64 = 256;

/// Workers at once, for each of three kinds of runner: orchestrations, users' own, and the other
/// ones that may block. Further calls of that kind wait their turn.
pub const RUNNER_WORKERS: usize = 32;

/// The heap of such a worker. Past it the worker ends and its call fails.
pub const RUNNER_MEMORY_BYTES: u64 = 2 * 1024 * 1024 * 1024;

/// Such a runner's return. A larger one fails its call.
pub const RUNNER_RETURN_BYTES: usize = 128 * 1024 * 1024;

/// One call of an orchestration or of a user's runner, and one of any other runner in a worker.
/// Past it the worker is killed and the call fails.
pub const ORCHESTRATION_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
pub const RUNNER_TIME: Duration = Duration::from_secs(24 * 3600);

/// A runner's return that is kept in the store itself. A larger one is a file.
pub const INLINE_RUNNER_RETURN_BYTES: usize = 16 * 1024;

/// One read of the event log: the rows it looks at, and the events and bytes that it gives. The
/// rest is left for the next read.
pub const PAGE_SCANNED: i64 = 4096;
pub const PAGE_EVENTS: usize = 256;
pub const PAGE_BYTES: usize = 1024 * 1024;

/// Jobs' requests that one reader of the log keeps unpacked. Past it they are read again.
pub const READER_JOB_BYTES: usize = 16 * 1024 * 1024;

/// A job's return within an event, in memory. A larger one reads `VALUE_TRIMMED` there.
pub const EVENT_RETURN_BYTES: usize = 4 * 1024 * 1024;

/// Runs of a master, or of one agent's daemon, whose last event is remembered. The one longest unused is forgotten.
pub const EVENT_MARKS: i64 = 64;

/// Enrolment tokens that have not expired. One more is refused.
pub const TOKENS: u32 = 10_000;

/// How long an expired token is remembered, so that a device can be told why it is refused.
pub const EXPIRED_TOKEN_AGE: Duration = Duration::from_secs(30 * 86_400);

/// The longest life of a token, and the longest glob of ids. More is refused.
pub const TOKEN_LIFE: Duration = Duration::from_secs(3650 * 86_400);
pub const TOKEN_GLOB_BYTES: usize = 256;

/// Pairs of a tag and a file under `reactor`. With more, the master does not start.
pub const RULES: usize = 256;

/// Jobs, and runners, that one rule has running or waiting to be tried again. Then the rule waits,
/// and its events stay in the log.
pub const RULE_JOBS: usize = 4096;
pub const RULE_RUNNERS: usize = 32;

/// How long a rule waits for a runner to end before it starts the next: when that runs alone, and
/// when others have not ended either.
pub const HEAD_START: Duration = Duration::from_millis(100);
pub const CROWDED_HEAD_START: Duration = Duration::from_millis(10);

/// How long a reaction's job is held for a target that left less than `RESTART_GRACE` ago.
pub const REACTION_QUEUE: Duration = Duration::from_secs(600);

/// Times that a rule reacts in one line of causes, and its reactions from the third round on in all
/// that one event leads to. A further one is stopped and listed as a loop.
pub const CHAIN_ROUNDS: usize = 16;
pub const CHAIN_REPEATS: usize = 1000;

/// Chains for which a rule counts its repeats. The oldest is forgotten.
pub const WATCHED_CHAINS: usize = 1024;

/// Failed reactions that are kept, and their events and arguments together. The oldest go first.
pub const FAILED_REACTIONS: i64 = 10_000;
pub const FAILED_REACTION_BYTES: i64 = 64 * 1024 * 1024;

/// A failure's reason. A longer one is cut.
pub const REASON_BYTES: usize = 2048;

/// One listing of failures, in memory. Past it, the newest are listed and the operator is told.
pub const LISTED_FAILURE_BYTES: usize = 32 * 1024 * 1024;

/// Between lines in the master's log about one rule's failures.
pub const RULE_WARNING_INTERVAL: Duration = Duration::from_secs(1);

const _: () = assert!(pinch_render::limits::REACTIONS_PER_EVENT <= RULE_JOBS);

/// Sessions in all, and of one user. The least recently used is then ended.
pub const SESSIONS: usize = 32_768;
pub const SESSIONS_OF_ONE: usize = 1024;

/// The longest session. A longer `token_expire` counts as this much.
pub const LONGEST_SESSION: Duration = Duration::from_secs(3650 * 86_400);

/// Between looks for sessions whose time is up, or whose line in the password file has changed.
pub const SESSION_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// API tokens. A further one is refused.
pub const API_TOKENS: usize = 10_000;

/// An API token's name.
pub const API_TOKEN_NAME_BYTES: usize = 64;

/// A login's name, and its password. A longer one is wrong.
pub const LOGIN_TEXT_BYTES: usize = 4096;

/// Logins that are checked at once, and of those, the ones that hash a password. Others wait.
pub const LOGIN_CHECKS: usize = 8;
pub const PASSWORD_HASHES: usize = 2;

/// The memory that one argon2 hash in the password file may ask for. With more it lets nobody in.
pub const PASSWORD_HASH_BYTES: u64 = 256 * 1024 * 1024;

/// The password file. With a larger one nobody can log in.
pub const PASSWORD_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// How long a login waits for its turn, and then for its backend. After either it is refused.
pub const LOGIN_WAIT: Duration = Duration::from_secs(15);
pub const LOGIN_CHECK_TIME: Duration = Duration::from_secs(30);

/// Failed logins of one name, or from one address, before further attempts are spaced out.
pub const FREE_LOGIN_FAILURES: u32 = 5;

/// The space between those attempts, which doubles with each failure up to the longest.
pub const FIRST_LOGIN_PAUSE: Duration = Duration::from_millis(250);
pub const LONGEST_LOGIN_PAUSE: Duration = Duration::from_secs(5);

/// How long failed logins count.
pub const LOGIN_FAILURE_AGE: Duration = Duration::from_secs(900);

/// Names and addresses whose failed logins are remembered. The older half is then forgotten.
pub const THROTTLED_KEYS: usize = 16_384;

/// How long the devices of a grant's scope by pillar are taken to stay the same.
pub const PILLAR_SCOPE_AGE: Duration = Duration::from_secs(30);

/// Functions within functions, as in `schedule.add`, that grants are checked for. More are refused.
pub const INDIRECT_CALLS: usize = 8;

/// The latest `publish.*` calls of one agent that are remembered, so that none is started twice.
pub const PEER_CALLS: usize = 128;

/// How long one request waits for such a call. The agent then asks again.
pub const PEER_WAIT: Duration = Duration::from_secs(60);

/// Between checks that an open shell or forward is still allowed.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Commands that one user of `publisher_acl`, and all of them together, have connected. Further ones are refused.
pub const COMMANDS_OF_ONE: usize = 32;
pub const COMMANDS_OF_OTHERS: usize = 256;

/// An action's arguments in the audit log. One that does not fit is replaced by its size.
pub const AUDIT_ARGUMENT_BYTES: usize = 16 * 1024;

/// Any other text of a row in the audit log. A longer one is cut.
pub const AUDIT_TEXT_BYTES: usize = 512;

/// Rows in a minute for requests with no valid token, and for agents' refused calls. Further ones are counted in the next row.
pub const ANONYMOUS_AUDIT_ROWS: u32 = 120;

/// One read of the audit log.
pub const AUDIT_PAGE_ROWS: i64 = 1000;
pub const AUDIT_PAGE_BYTES: usize = 256 * 1024;

/// One answer of `audit.search`. It then says where to go on.
pub const LISTED_AUDIT_ROWS: usize = 10_000;
pub const LISTED_AUDIT_BYTES: usize = 32 * 1024 * 1024;

/// The longest that a job may ask to be waited for while it reboots or replaces its agent. More
/// counts as this much.
pub const LONGEST_ABSENCE: Duration = Duration::from_secs(86_400);

/// How long a device has, beyond a job's `auto_revert`, to undo the run and connect again. It is
/// then lost, and its return is still stored when it comes.
pub const UNDO_AND_RETURN: Duration = Duration::from_secs(180);

/// How long after its start a job with `--window` still waits for a target's window to open. Then
/// that target expires.
pub const LONGEST_WINDOW_WAIT: Duration = Duration::from_secs(90 * 24 * 3600);

/// A device's or a token's labels, and the bytes of a label's name or value. More is refused.
pub const LABELS: usize = 64;
pub const LABEL_BYTES: usize = 128;

/// The reason for a hold, and how long one may last. More is refused.
pub const HOLD_REASON_BYTES: usize = 512;
pub const LONGEST_HOLD: Duration = Duration::from_secs(3650 * 86_400);

/// Jobs that one device's history keeps of those that it was sent, and again of those that it began
/// itself. The oldest go.
pub const HISTORY_JOBS: u32 = 100;

/// A job's arguments in a history, and what is said there or in the status of how it went. Longer
/// text is cut.
pub const HISTORY_TEXT_BYTES: usize = 200;

/// Ended targets that are taken into the history at once, and their returns and requests together.
pub const HISTORY_PAGE: u32 = 512;
pub const HISTORY_PAGE_BYTES: usize = 4 * 1024 * 1024;

/// How long an answer about the fleet waits for the newest returns to be read. Then it is given
/// without them, and says so.
pub const HISTORY_WAIT: Duration = Duration::from_secs(20);

/// SLS files of one device that are remembered as failed or drifted. Further ones count as one, which
/// only a highstate clears.
pub const TROUBLES: usize = 16;

/// The body of a request to the API, unless `max_request_body_size` is set, and the most that it can
/// be set to. Past it the answer is 413.
pub const USUAL_BODY_BYTES: usize = 1024 * 1024;
pub const LARGEST_BODY_BYTES: usize = 64 * 1024 * 1024;

/// The body of a login. Past it the answer is 413.
pub const LOGIN_BODY_BYTES: usize = 16 * 1024;

/// A longer body is decoded away from the thread that serves agents, one at a time.
pub const LIGHT_BODY_BYTES: usize = 16 * 1024;

/// How many times its own size a body may take in memory, as YAML's aliases can make it. Past it the
/// answer is 413.
pub const BODY_GROWTH: usize = 32;

/// The lowstates in one request, and the tokens that one may ask for. Past either the answer is 400.
pub const LOWSTATES: usize = 10_000;
pub const TOKENS_AT_ONCE: usize = 16;

/// What the answers to a request's earlier lowstates may hold, beside the returns that are in the
/// store. Past it the rest do not run, and the answer is 413.
pub const HELD_ANSWER_BYTES: usize = 64 * 1024 * 1024;

/// How long a request waits for its job or runner. Then the answer is 504, and that goes on.
pub const LONGEST_ANSWER_WAIT: Duration = Duration::from_secs(12 * 3600);

/// Connections of commands on other machines. Past it the answer is 503.
pub const REMOTE_COMMANDS: usize = 256;

/// Open event streams of the API. Past it the answer is 503.
pub const EVENT_STREAMS: usize = 2048;

/// The newest events, which all streams share. One that falls further behind reads from the store.
pub const FEED_BYTES: usize = 4 * 1024 * 1024;

/// The most items in a page of `/api/v1`, and how many it has unless the request says.
pub const PAGE_ITEMS: usize = 1000;
pub const USUAL_PAGE_ITEMS: usize = 100;

/// How many idempotency keys are remembered, and for how long. Past the number a job with a new key
/// is refused. A restart forgets the keys of jobs that have left the job cache.
pub const IDEMPOTENCY_KEYS: usize = 200_000;
pub const IDEMPOTENCY_KEY_AGE: Duration = Duration::from_secs(86_400);

/// How long `/readyz` waits for a read of the store. Then the master is not ready.
pub const READINESS_WAIT: Duration = Duration::from_secs(5);

/// Calls to the OpenID Connect provider at once, and how long another waits for its turn. Then the
/// answer is 503.
pub const PROVIDER_CALLS: usize = 2;
pub const PROVIDER_QUEUE_TIME: Duration = Duration::from_secs(20);

/// How long the provider's description of itself is used before it is fetched again.
pub const DISCOVERY_AGE: Duration = Duration::from_secs(300);

/// How long a person has to sign on at the provider.
pub const SIGN_ON_TIME: Duration = Duration::from_secs(600);

/// Releases. One more is refused.
pub const RELEASES: usize = 10_000;

/// Labels that have a default release, with the fleet. One more is refused.
pub const DEFAULT_RELEASES: usize = 1000;

/// A release's comment. A longer one is refused.
pub const RELEASE_COMMENT_BYTES: usize = 1024;

/// How long a lost target keeps its job's tree. If its result comes later still, that does not put
/// the device on the job's release.
pub const LOST_PIN_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// How long the last tree that was frozen for a canary is kept, so that the next one copies only what
/// has changed.
pub const SPARE_TREE_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Sets of grains, and sets of pillar keys, whose values are kept for targeting. The one longest
/// unused is forgotten.
pub const TARGET_INDEXES: usize = 8;

/// The values of one such set, as text, in all agents together. Past it they are read for each target.
pub const TARGET_INDEX_BYTES: usize = 8 * 1024 * 1024;

/// Changes of grains that an index may be behind. Past it the index is made anew.
pub const GRAIN_CHANGES: usize = 512;
