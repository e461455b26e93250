//! Bounds on the master.

use std::time::Duration;

// Subject: Jobs
/// Unfinished jobs on the master, calls of runners among them. One more is refused.
pub const OPEN_JOBS: usize = 100_000;

// Subject: Jobs
/// The targets of all unfinished jobs together. A job that would pass it is refused.
pub const OPEN_TARGETS: usize = 2_000_000;

// Subject: Jobs
/// The arguments of all unfinished jobs together. A job that would pass it is refused.
pub const OPEN_ARGUMENT_BYTES: usize = 256 * 1024 * 1024;

// Subject: Jobs
/// Jobs that one agent has been sent and has not answered. Further durable jobs wait on the master,
/// in order. Volatile ones wait only at eight times as many.
pub const JOBS_PER_AGENT: usize = 64;

// Subject: Jobs
/// How much longer an unfinished job waits for silent targets after the master has restarted, since
/// an agent may wait a minute between its tries to connect.
pub const RESTART_GRACE: Duration = Duration::from_secs(90);

/// The grains that a master of a cluster has last passed on, and keeps for a coordinator that has not
/// stored them. An agent whose grains are needed and no longer kept is made to connect again.
pub const KEPT_GRAINS_BYTES: usize = 4 * 1024 * 1024;

// Subject: Several masters
/// How long agents have to reconnect after an election, or after their master has gone or sent them
/// away. Until then a new job waits for them. Afterwards it ends at once for those that are
/// offline.
pub const RETURN_TIME: Duration = Duration::from_secs(15);

/// The longest time between a master's renewals of the lease, or its looks at it, however long the
/// lease is.
pub const LONGEST_BEAT: Duration = Duration::from_secs(2);

// Subject: Several masters
/// How long a new coordinator may take to read the store. Then another master may take its lease.
pub const LOADING_TIME: Duration = Duration::from_secs(300);

// Subject: Several masters
/// The least `cluster_lease_time`. A shorter one is refused.
pub const SHORTEST_LEASE: Duration = Duration::from_secs(1);

/// Connections from other masters that have not finished their handshake. At this many the oldest
/// is dropped.
pub const MASTER_HANDSHAKES: usize = 256;

/// One message between masters. A longer one closes their link.
pub const MASTER_MESSAGE_BYTES: usize = 64 * 1024 * 1024;

/// Messages that wait for another master to read them. Past it the link is closed and made anew,
/// and whatever agents still wait for is sent again.
pub const UNSENT_MASTER_BYTES: usize = 256 * 1024 * 1024;

/// Messages from another master that have not been dealt with. At this many its link is not read.
pub const UNREAD_MASTER_MESSAGES: usize = 1024;

/// What has come from another master on one connection and is not taken yet. At this much the
/// connection is not read.
pub const TUNNEL_BYTES: usize = 256 * 1024;

/// Commands' keys that are remembered, so that a request and its repeat cannot both start a job.
/// The oldest is forgotten, and is then looked for in the store.
pub const RECENT_COMMAND_KEYS: usize = 4096;

/// How much older than a repeated request its job may seem, by a clock that has been set.
pub const REPEAT_MARGIN: Duration = Duration::from_secs(60);

// Subject: Several masters
/// Agents that a drained master sends to the others in a second.
pub const DRAINED_AGENTS: usize = 500;

/// What a master publishes of itself in the store, unpacked. More reads as nothing.
pub const MEMBER_CARD_BYTES: usize = 64 * 1024;

// Subject: Several masters
/// How long `cluster.status` waits for a master to hash its roots. Then it does not say what differs.
pub const DESCRIPTION_TIME: Duration = Duration::from_secs(20);

// Subject: Jobs
/// How long a rollout may stay paused. Then its waiting targets expire.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 24 * 3600);

// Subject: Jobs
/// A function's name. A longer one is refused.
pub const FUNCTION_NAME_BYTES: usize = 200;

// Subject: Connections
/// Agents' connections that are being let in at once, and the time that each is sure to have for
/// its handshake. At that many, new ones wait until the oldest has had its time. It is then dropped
/// if its handshake is not done.
pub const HANDSHAKES: usize = 1024;
pub const HANDSHAKE_GRACE: Duration = Duration::from_secs(3);

// Subject: Connections
/// How long the master gives an agent's handshake. Then the connection is dropped.
pub const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(20);

/// How long a thread works on handshakes before its connections and commands have a turn.
pub const HANDSHAKE_SLICE: Duration = Duration::from_millis(1);

/// Connections that are admitted before the store must have caught up with them, and how long the
/// next then waits for that.
pub const ADMISSIONS: usize = 256;
pub const ADMISSION_WAIT: Duration = Duration::from_millis(500);

// Subject: Configuration and storage
/// Threads that serve agents beside the master's own. A larger `gateway_threads` counts as this.
pub const GATEWAY_THREADS: usize = 32;

/// Connections that each gateway thread has before another is started, unless `gateway_threads` is
/// set.
pub const CONNECTIONS_FOR_A_THREAD: usize = 512;

/// Messages from a gateway thread that wait for the coordinator. At this many the thread waits, and
/// what its agents send stays in their sockets.
pub const GATEWAY_NEWS: usize = 4096;

/// Messages that wait for a gateway thread: two for every open target. Past it the thread is taken
/// to be stuck, and the master stops.
pub const GATEWAY_ORDERS: usize = 2 * OPEN_TARGETS;

/// Connections that one message of the coordinator names, and steps of jobs that it takes before
/// commands have a turn.
pub const FAN_OUT: usize = 4096;

// Subject: Enrolment
/// Keys that wait to be accepted. As many denied keys are kept. A further new id is refused.
pub const UNACCEPTED_KEYS: usize = 20_000;

// Subject: Enrolment
/// Connections kept open for keys that wait to be accepted. Further ones are closed, and their
/// agents ask again.
pub const WAITING_CONNECTIONS: usize = 1024;

// Subject: Enrolment
/// How long a connected agent has to show that it is alive when another connects with the same key
/// and a different instance id. If it does, the newcomer is a clone.
pub const CLONE_PROBE: Duration = Duration::from_secs(5);

// Subject: Enrolment
/// Devices with a clone that the notice of `manage.status` names. The others are counted.
pub const NAMED_CLONES: usize = 20;

// Subject: Commands and output
/// `pinch-call`s that are connected to the master from one device whose agent is not running. One
/// more closes the oldest.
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

/// An agent's grains in the master's memory, where they are unpacked for every job that targets by
/// grain. With more, the master keeps the grains that it had, and logs an error.
pub const UNPACKED_GRAINS_BYTES: usize = 16 * pinch_proto::limits::GRAINS_BYTES;

/// Answers that wait for agents' links, all together, and the size of a small answer. A further
/// answer waits its turn for room, unless it is small.
pub const WAITING_ANSWER_BYTES: usize = 128 * 1024 * 1024;
pub const SMALL_ANSWER_BYTES: usize = 2048;

// Subject: Runners and returners
/// Returners in use. A job that names a further one is refused.
pub const RETURNERS: usize = 32;

/// Events that a returner is handed at once.
pub const RETURNER_BATCH: usize = 64;

// Subject: Runners and returners
/// How long a returner may take over one batch of events. Then its worker is killed, and it is
/// offered the events one by one.
pub const RETURNER_TIME: Duration = Duration::from_secs(300);

// Subject: Runners and returners
/// The first and the longest wait before a failed returner is tried again. The wait doubles each
/// time.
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

// Subject: Returns
/// How long the master keeps a half-sent return or pushed file, for its agent to come back and
/// finish it.
pub const PARTIAL_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// With several masters: how often each looks for files that were pushed to the others, and for
/// releases that it has cached and that have been deleted.
pub const PUSHED_POLL: Duration = Duration::from_millis(500);
pub const TRIM_INTERVAL: Duration = Duration::from_secs(60);

/// With several masters: how long each assumes that the coordinator's synced modules and git
/// commits are unchanged. A runner that has changed them answers that much later.
pub const ANNOUNCEMENT_AGE: Duration = Duration::from_millis(250);

// Subject: Several masters
/// How long a request for files or pillar waits for its master to catch up with the coordinator's
/// synced modules and git commits. Then it is served from what that master has.
pub const CATCH_UP_WAIT: Duration = Duration::from_secs(20);

/// On PostgreSQL: one master's connections for blobs. Further reads and writes wait their turn.
pub const BLOB_CONNECTIONS: usize = 4;

/// On PostgreSQL: one row of a blob.
pub const CHUNK_BYTES: u64 = 64 * 1024;

/// On PostgreSQL: what a partition of returns holds before the next is begun, or an eighth of them all
/// if that is more.
pub const SHELF_BYTES: u64 = 8 * 1024 * 1024;

/// On PostgreSQL: how long a half-written file of a release is kept.
pub const DRAFT_AGE: Duration = Duration::from_secs(3600);

/// What `--move-store` sends at once, whichever is reached first.
pub const IMPORTED_ROWS: usize = 4096;
pub const IMPORTED_BYTES: usize = 4 * 1024 * 1024;

// Subject: Several masters
/// How long `--move-store` waits for one answer of the database.
pub const MOVE_PATIENCE: Duration = Duration::from_secs(300);

/// Threads for file reads, writes and syncs. Further work waits its turn.
pub const FILE_THREADS: usize = 16;

/// How many of the [`FILE_THREADS`] may walk the file roots, and how many may serve other requests
/// for their files. Further ones wait their turn, so that returns always find a thread.
pub const FILE_WALKS: usize = 4;
pub const FILE_LOOKUPS: usize = 6;

/// How long an agent waits while a delta is being made, before it is told to ask again.
pub const PLAN_WAIT: Duration = Duration::from_secs(10);

/// How long a bundle waits for the master to keep a copy of its large file. The copy is still made.
pub const KEEPING_WAIT: Duration = Duration::from_millis(250);

// Subject: Configuration and storage
/// Free space on the master's disk that returns and transfers leave to the store, or an eighth of
/// the disk if that is less. Below it the oldest finished jobs and events are pruned early, if they
/// are what fills the disk.
pub const RESERVE_BYTES: u64 = 64 * 1024 * 1024;

/// Space that a running master holds on its disk, and gives up when a full store must commit in order to prune.
pub const BALLAST_BYTES: u64 = 8 * 1024 * 1024;

// Subject: Returns
/// Returns of volatile jobs that the master holds in memory while its disk is full. The oldest are
/// forgotten, and one that does not fit is reported as damaged.
pub const SPILLED_RETURN_BYTES: u64 = 64 * 1024 * 1024;

// Subject: Configuration and storage
/// The largest store that is checked whole before the master starts. In a larger one, damage is
/// found when the damaged part is read.
pub const CHECKED_STORE_BYTES: u64 = 256 * 1024 * 1024;

// Subject: Configuration and storage
/// Writes that wait for a slow or full store. Past it, volatile jobs are not recorded and durable
/// jobs are refused.
pub const STORE_BACKLOG_BYTES: usize = 64 * 1024 * 1024;

/// How long a write that nothing waits for is held, so that it can share a commit with others.
pub const LAZY_COMMIT: Duration = Duration::from_millis(250);

/// Between tries at a commit that failed, as on a full disk.
pub const COMMIT_AGAIN: Duration = Duration::from_secs(1);

// Subject: Several masters
/// How long a master tries to reach one of PostgreSQL's hosts, unless the URL has
/// `connect_timeout`. Then it tries the next.
pub const DATABASE_DIAL_TIME: Duration = Duration::from_secs(5);

// Subject: Several masters
/// How long PostgreSQL may be silent or take over one statement, at first and at most. Then the
/// connection is made anew, and the next try has twice as long.
pub const DATABASE_SILENCE: Duration = Duration::from_secs(10);
pub const LONGEST_DATABASE_SILENCE: Duration = Duration::from_secs(160);

/// Between tries to reach a PostgreSQL that has just gone away.
pub const DATABASE_AGAIN: Duration = Duration::from_millis(200);

/// How long a master may be silent in a transaction. Then PostgreSQL ends it, so that a frozen
/// coordinator cannot hold up the next one.
pub const IDLE_TRANSACTION_TIME: Duration = Duration::from_secs(5);

/// How long an agent that offers a stored result again waits for a commit that is under way. Then
/// it keeps the result, and offers it later.
pub const COMMIT_CONFIRMATION: Duration = Duration::from_secs(1);

/// Statements that are sent to PostgreSQL together. Further ones wait for their answers.
pub const DATABASE_PIPELINE_BYTES: usize = 512 * 1024;

/// Between checks of the job cache's age and size.
pub const PRUNE_INTERVAL: Duration = Duration::from_secs(5);

// Subject: Shell sessions
/// Shell sessions that are open on the master. Each forwarded connection counts as one. One more is
/// refused.
pub const SHELL_SESSIONS: usize = 1024;

/// A session's bytes that wait for its device's link. At this many its client is slowed.
pub const UNSENT_SESSION_BYTES: usize = 256 * 1024;

// Subject: Shell sessions
/// The silence after which a link that carries a shell session is probed, and the further silence
/// after which it is dropped.
pub const SHELL_QUIET: Duration = Duration::from_secs(20);
pub const SHELL_PATIENCE: Duration = Duration::from_secs(30);

/// How often a session that waits for its device looks for it.
pub const SHELL_PRESENCE_POLL: Duration = Duration::from_millis(100);

/// Ended sessions that are remembered, so that a client which comes back can be told why its
/// session ended.
pub const ENDED_SHELLS: usize = 256;

// Subject: Shell sessions
/// Recordings of ended sessions. Past it, or past `shell_record_size`, the oldest go. One recording
/// stops at a quarter of that size.
pub const RECORDINGS: usize = 10_000;

// Subject: Commands and output
/// Commands that are connected to the master at once. Further ones wait.
pub const COMMANDS: usize = 512;

/// Returns held in memory for one command that reads slowly. Further ones are read from the store
/// when it gets to them.
pub const WATCH_BYTES: usize = 1024 * 1024;

// Subject: Commands and output
/// Jobs in one listing, and the memory that they take with their arguments. Past either, the newest
/// are listed and the operator is told.
pub const LISTED_JOBS: usize = 50_000;
pub const LISTED_JOB_BYTES: usize = 64 * 1024 * 1024;

// Subject: Grains, pillar and mine
/// The functions in one device's mine, and the packed value of each. More is refused.
pub const MINE_FUNCTIONS: usize = 256;
pub const MINE_VALUE_BYTES: usize = 1024 * 1024;

// Subject: Grains, pillar and mine
/// The entries that one `mine.get` finds, in the master's memory. With more it fails.
pub const MINE_ANSWER_BYTES: usize = 256 * 1024 * 1024;

/// How far the master's memory may grow before it gives back what is free in it, once it has stopped
/// growing.
pub const UNRETURNED_BYTES: u64 = 32 * 1024 * 1024;

// Subject: Connections
/// The part of the master's limit on open files that agents' connections cannot use. It is kept for
/// the store, returns and commands.
pub const RESERVED_FILES: u64 = 256;

/// Connections that a cluster's master takes beyond its open files' limit for agents, and how long it
/// waits to see whether one is another master's. Any other is then closed.
pub const SURPLUS_CONNECTIONS: usize = 32;
pub const SURPLUS_WAIT: Duration = Duration::from_secs(1);

// Subject: Runners and returners
/// Calls that run at once, each in a worker process, for each of three kinds of runner:
/// orchestrations, your own runners, and built-in ones that may block. Further calls of that kind
/// wait their turn.
pub const RUNNER_WORKERS: usize = 32;

// Subject: Runners and returners
/// The memory of a runner's worker process. Past it the worker ends and the call fails.
pub const RUNNER_MEMORY_BYTES: u64 = 2 * 1024 * 1024 * 1024;

// Subject: Runners and returners
/// The return of a runner that runs in a worker process. A larger one fails the call. The devices'
/// returns that an orchestration or `salt.execute` keeps in a file do not count.
pub const RUNNER_RETURN_BYTES: usize = 128 * 1024 * 1024;

// Subject: Runners and returners
/// How long an orchestration or a runner of your own may take, and how long any other runner in a
/// worker process may. Then the worker is killed and the call fails.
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

// Subject: Events and the reactor
/// A job's return within an event, in memory. A larger one reads `VALUE_TRIMMED` there.
pub const EVENT_RETURN_BYTES: usize = 4 * 1024 * 1024;

/// Runs of a master, or of one agent's daemon, whose last event is remembered. The one longest unused is forgotten.
pub const EVENT_MARKS: i64 = 64;

// Subject: Enrolment
/// Enrolment tokens that have not expired. One more is refused.
pub const TOKENS: u32 = 10_000;

// Subject: Enrolment
/// How long an expired enrolment token is remembered, so that a device can be told why it is
/// refused.
pub const EXPIRED_TOKEN_AGE: Duration = Duration::from_secs(30 * 86_400);

// Subject: Enrolment
/// The life of an enrolment token, and the length of its glob of ids. More is refused.
pub const TOKEN_LIFE: Duration = Duration::from_secs(3650 * 86_400);
pub const TOKEN_GLOB_BYTES: usize = 256;

// Subject: Events and the reactor
/// Reactor rules, which are the pairs of a tag and a file under `reactor`. With more, the master
/// does not start.
pub const RULES: usize = 256;

// Subject: Events and the reactor
/// Jobs, and runners, that one reactor rule has running or waiting to be tried again. At either the
/// rule waits, and its events stay in the log.
pub const RULE_JOBS: usize = 4096;
pub const RULE_RUNNERS: usize = 32;

/// How long a rule waits for a runner to end before it starts the next: first when that runner is
/// the only one, and second when earlier ones are still running too.
pub const HEAD_START: Duration = Duration::from_millis(100);
pub const CROWDED_HEAD_START: Duration = Duration::from_millis(10);

// Subject: Events and the reactor
/// How long a reaction's job is queued for an offline target that left within [`RESTART_GRACE`],
/// unless the reaction sets its own `queue`.
pub const REACTION_QUEUE: Duration = Duration::from_secs(600);

// Subject: Events and the reactor
/// How often one rule may react in a chain of reactions that cause one another, and how many
/// reactions it may have from its third round on, over all the chains that one event starts. A
/// further reaction is stopped and listed as a loop.
pub const CHAIN_ROUNDS: usize = 16;
pub const CHAIN_REPEATS: usize = 1000;

/// Chains for which a rule counts its repeats. The oldest is forgotten.
pub const WATCHED_CHAINS: usize = 1024;

// Subject: Events and the reactor
/// Failed reactions that are kept, and the size of all their events and arguments. The oldest go
/// first.
pub const FAILED_REACTIONS: i64 = 10_000;
pub const FAILED_REACTION_BYTES: i64 = 64 * 1024 * 1024;

// Subject: Events and the reactor
/// The reason that is kept for a failed reaction. A longer one is cut.
pub const REASON_BYTES: usize = 2048;

// Subject: Events and the reactor
/// One listing of failed reactions, in memory. Past it, the newest are listed and the operator is
/// told.
pub const LISTED_FAILURE_BYTES: usize = 32 * 1024 * 1024;

/// Between lines in the master's log about one rule's failures.
pub const RULE_WARNING_INTERVAL: Duration = Duration::from_secs(1);

const _: () = assert!(pinch_render::limits::REACTIONS_PER_EVENT <= RULE_JOBS);

// Subject: Logins and audit
/// Login sessions in all, and those of one user. One more ends the least recently used.
pub const SESSIONS: usize = 32_768;
pub const SESSIONS_OF_ONE: usize = 1024;

// Subject: Logins and audit
/// The longest login session. A longer `token_expire` counts as this.
pub const LONGEST_SESSION: Duration = Duration::from_secs(3650 * 86_400);

/// Between looks for sessions whose time is up, or whose line in the password file has changed.
pub const SESSION_CHECK_INTERVAL: Duration = Duration::from_secs(2);

// Subject: Logins and audit
/// API tokens. A further one is refused.
pub const API_TOKENS: usize = 10_000;

// Subject: Logins and audit
/// An API token's name. A longer one is refused.
pub const API_TOKEN_NAME_BYTES: usize = 64;

// Subject: Logins and audit
/// The name in a login, and likewise the password. With a longer one the login fails.
pub const LOGIN_TEXT_BYTES: usize = 4096;

// Subject: Logins and audit
/// Logins that are checked at once, and how many of those may be hashing a password. Others wait.
pub const LOGIN_CHECKS: usize = 8;
pub const PASSWORD_HASHES: usize = 2;

// Subject: Logins and audit
/// The memory that one argon2 hash in the password file may ask for. With more it lets nobody in.
pub const PASSWORD_HASH_BYTES: u64 = 256 * 1024 * 1024;

// Subject: Logins and audit
/// The password file. With a larger one nobody can log in.
pub const PASSWORD_FILE_BYTES: u64 = 16 * 1024 * 1024;

// Subject: Logins and audit
/// How long a login waits for its turn, and then for its backend. After either it is refused.
pub const LOGIN_WAIT: Duration = Duration::from_secs(15);
pub const LOGIN_CHECK_TIME: Duration = Duration::from_secs(30);

// Subject: Logins and audit
/// Failed logins of one name, or from one address, before further attempts are spaced out.
pub const FREE_LOGIN_FAILURES: u32 = 5;

// Subject: Logins and audit
/// The first and the longest pause between attempts after too many failed logins. It doubles with
/// each failure.
pub const FIRST_LOGIN_PAUSE: Duration = Duration::from_millis(250);
pub const LONGEST_LOGIN_PAUSE: Duration = Duration::from_secs(5);

// Subject: Logins and audit
/// How long a failed login counts against its name and address.
pub const LOGIN_FAILURE_AGE: Duration = Duration::from_secs(900);

/// Names and addresses whose failed logins are remembered. The older half is then forgotten.
pub const THROTTLED_KEYS: usize = 16_384;

// Subject: Logins and audit
/// How long the master remembers which devices match a grant that is scoped by pillar. A change of
/// pillar may take this long to count.
pub const PILLAR_SCOPE_AGE: Duration = Duration::from_secs(30);

// Subject: Logins and audit
/// How deep a call may name functions within functions, as `schedule.add` does, when grants are
/// checked. A deeper one is refused.
pub const INDIRECT_CALLS: usize = 8;

/// The latest `publish.*` calls of one agent that are remembered, so that none is started twice.
pub const PEER_CALLS: usize = 128;

/// How long one request of an agent waits for its `publish.*` call. The agent then asks again.
pub const PEER_WAIT: Duration = Duration::from_secs(60);

// Subject: Shell sessions
/// How often an open shell or forward is checked to be still allowed. It may outlast its permission
/// by this long.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

// Subject: Logins and audit
/// Commands that one user of `publisher_acl`, and all of them together, have connected. Further ones are refused.
pub const COMMANDS_OF_ONE: usize = 32;
pub const COMMANDS_OF_OTHERS: usize = 256;

// Subject: Logins and audit
/// An action's arguments in the audit log. One that does not fit is replaced by its size.
pub const AUDIT_ARGUMENT_BYTES: usize = 16 * 1024;

// Subject: Logins and audit
/// Each text in a row of the audit log, apart from the arguments. A longer one is cut.
pub const AUDIT_TEXT_BYTES: usize = 512;

// Subject: Logins and audit
/// Audit rows in a minute for requests with no valid token, and for agents' refused calls. Further
/// ones are only counted, in the next row.
pub const ANONYMOUS_AUDIT_ROWS: u32 = 120;

/// One read of the audit log.
pub const AUDIT_PAGE_ROWS: i64 = 1000;
pub const AUDIT_PAGE_BYTES: usize = 256 * 1024;

// Subject: Logins and audit
/// The rows and the size of one answer of `audit.search`. At either it stops, and says where to go
/// on.
pub const LISTED_AUDIT_ROWS: usize = 10_000;
pub const LISTED_AUDIT_BYTES: usize = 32 * 1024 * 1024;

// Subject: Updates and reboots
/// The longest wait that a job may ask for while it reboots a device or replaces its agent. A
/// longer one counts as this.
pub const LONGEST_ABSENCE: Duration = Duration::from_secs(86_400);

// Subject: Undo
/// How long a device has, beyond a job's `auto_revert`, to undo the run and connect again. It is
/// then lost, and its return is still stored when it comes.
pub const UNDO_AND_RETURN: Duration = Duration::from_secs(180);

// Subject: Jobs
/// How long after its start a job with `--window` still waits for a target's window to open. Then
/// that target expires.
pub const LONGEST_WINDOW_WAIT: Duration = Duration::from_secs(90 * 24 * 3600);

// Subject: Labels, holds and history
/// The labels of a device or an enrolment token, and the length of a label's name or value. More is
/// refused.
pub const LABELS: usize = 64;
pub const LABEL_BYTES: usize = 128;

// Subject: Labels, holds and history
/// The reason for a hold, and how long one may last. More is refused.
pub const HOLD_REASON_BYTES: usize = 512;
pub const LONGEST_HOLD: Duration = Duration::from_secs(3650 * 86_400);

// Subject: Labels, holds and history
/// Jobs in one device's history: this many that it was sent, and as many that it began itself. The
/// oldest go.
pub const HISTORY_JOBS: u32 = 100;

// Subject: Labels, holds and history
/// A job's arguments, and the summary of its outcome, in a device's history or status. Longer text
/// is cut.
pub const HISTORY_TEXT_BYTES: usize = 200;

/// Ended targets that are taken into the history at once, and their returns and requests together.
pub const HISTORY_PAGE: u32 = 512;
pub const HISTORY_PAGE_BYTES: usize = 4 * 1024 * 1024;

// Subject: Labels, holds and history
/// How long an answer about the fleet waits for the newest returns to be read. Then it is given
/// without them, and says so.
pub const HISTORY_WAIT: Duration = Duration::from_secs(20);

// Subject: Labels, holds and history
/// SLS files of one device that are remembered as failed or drifted. Further ones count as one, which
/// only a highstate clears.
pub const TROUBLES: usize = 16;

// Subject: The API
/// The body of a request to the API by default, and the most that `max_request_body_size` can raise
/// it to. Past it the answer is 413.
pub const USUAL_BODY_BYTES: usize = 1024 * 1024;
pub const LARGEST_BODY_BYTES: usize = 64 * 1024 * 1024;

// Subject: The API
/// The body of a login. Past it the answer is 413.
pub const LOGIN_BODY_BYTES: usize = 16 * 1024;

/// The largest request body that is decoded on the thread that serves agents. Larger ones are
/// decoded elsewhere, one at a time.
pub const LIGHT_BODY_BYTES: usize = 16 * 1024;

// Subject: The API
/// How many times its own size a request's body may take in memory, as with YAML's aliases. Past it
/// the answer is 413.
pub const BODY_GROWTH: usize = 32;

// Subject: The API
/// The lowstates in one request, and the login tokens that one request may ask for. Past either the
/// answer is 400.
pub const LOWSTATES: usize = 10_000;
pub const TOKENS_AT_ONCE: usize = 16;

// Subject: The API
/// The answers to the lowstates of one request together, not counting returns that are in the
/// store. Past it the remaining lowstates do not run, and the answer is 413.
pub const HELD_ANSWER_BYTES: usize = 64 * 1024 * 1024;

// Subject: The API
/// How long a request waits for its job or runner. Then the answer is 504, and the job or runner
/// goes on.
pub const LONGEST_ANSWER_WAIT: Duration = Duration::from_secs(12 * 3600);

// Subject: The API
/// Commands that are connected through the API from other machines. Past it the answer is 503.
pub const REMOTE_COMMANDS: usize = 256;

// Subject: The API
/// Open event streams of the API. Past it the answer is 503.
pub const EVENT_STREAMS: usize = 2048;

/// The newest events, which all streams share. One that falls further behind reads from the store.
pub const FEED_BYTES: usize = 4 * 1024 * 1024;

// Subject: The API
/// The most items in a page of `/api/v1`, and the number that a page has by default.
pub const PAGE_ITEMS: usize = 1000;
pub const USUAL_PAGE_ITEMS: usize = 100;

// Subject: The API
/// How many idempotency keys are remembered, and for how long. Past the number a job with a new key
/// is refused. A restart forgets the keys of jobs that have left the job cache.
pub const IDEMPOTENCY_KEYS: usize = 200_000;
pub const IDEMPOTENCY_KEY_AGE: Duration = Duration::from_secs(86_400);

// Subject: The API
/// How long `/readyz` waits for a read of the store. Then the master is not ready.
pub const READINESS_WAIT: Duration = Duration::from_secs(5);

// Subject: Logins and audit
/// Calls to the OpenID Connect provider at once, and how long another waits for its turn. Then the
/// answer is 503.
pub const PROVIDER_CALLS: usize = 2;
pub const PROVIDER_QUEUE_TIME: Duration = Duration::from_secs(20);

// Subject: Logins and audit
/// How long the OpenID Connect provider's discovery document is used before it is fetched again.
pub const DISCOVERY_AGE: Duration = Duration::from_secs(300);

// Subject: Logins and audit
/// How long a person has to sign on at the OpenID Connect provider.
pub const SIGN_ON_TIME: Duration = Duration::from_secs(600);

// Subject: The console
/// Administrators that `console.setup` has made. One more is refused.
pub const ADMINISTRATORS: usize = 100;

// Subject: Logins and audit
/// The API tokens that a person has made for their own use, and how long one may last. More is
/// refused.
pub const OWN_TOKENS: usize = 20;
pub const OWN_TOKEN_LIFE: Duration = Duration::from_secs(366 * 86_400);

/// How often an open page of the console gets a row in the audit log for each thing that it reads,
/// and how many such reads are remembered. A read that is not remembered gets a row each time.
pub const LOOK_AUDIT_INTERVAL: Duration = Duration::from_secs(600);
pub const REMEMBERED_LOOKS: usize = 4096;

// Subject: The console
/// How long a page of the console searches or waits for one of its parts. Then it shows what it has,
/// with a way to go on.
pub const LOOK_TIME: Duration = Duration::from_millis(100);

// Subject: The console
/// The largest packed return that the console shows, and the largest file that it compares. A
/// larger return is offered as a download.
pub const SHOWN_RETURN_BYTES: usize = 1024 * 1024;

// Subject: The console
/// One text on a page of the console, such as an answer or a diff. A longer answer is a download, and
/// any other text is cut.
pub const SHOWN_TEXT_BYTES: usize = 32 * 1024;

// Subject: The console
/// The distinct answers of one job that the console keeps, with their devices; as much again for its
/// failures. Devices with further answers are listed together.
pub const GROUPED_ANSWER_BYTES: usize = 8 * 1024 * 1024;

/// Jobs whose answers the console keeps grouped, jobs whose outcomes it keeps counted, and how long
/// it keeps them all once no page asks. What it has forgotten, it reads again.
pub const GROUPED_JOBS: usize = 8;
pub const COUNTED_JOBS: usize = 4096;
pub const CONSOLE_MEMORY_TIME: Duration = Duration::from_secs(60);

// Subject: The console
/// The columns, and the rows, of a terminal in the console. A larger one is cut to this.
pub const SCREEN_SIDE: u16 = 400;

// Subject: Releases and health checks
/// Releases. One more is refused.
pub const RELEASES: usize = 10_000;

// Subject: Releases and health checks
/// Default releases: those of labels, and the one of the whole fleet. One more is refused.
pub const DEFAULT_RELEASES: usize = 1000;

// Subject: Releases and health checks
/// A release's comment. A longer one is refused.
pub const RELEASE_COMMENT_BYTES: usize = 1024;

// Subject: Releases and health checks
/// How long a job's tree is kept for a target that was lost. A result that comes later does not put
/// the device on the job's release.
pub const LOST_PIN_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// How long the last tree that was frozen for a canary is kept, so that the next one copies only what
/// has changed.
pub const SPARE_TREE_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Sets of grains, and sets of pillar keys, whose values are kept for targeting. The one longest
/// unused is forgotten.
pub const TARGET_INDEXES: usize = 8;

/// The values in one index for targeting, as text, of all agents together. Past it they are read
/// anew for each target.
pub const TARGET_INDEX_BYTES: usize = 8 * 1024 * 1024;

/// Changes of grains that an index may be behind. Past it the index is made anew.
pub const GRAIN_CHANGES: usize = 512;

// Subject: Metered links
/// Days for which each device's daily count of bytes is kept.
pub const METERED_DAYS: i32 = 40;

// Subject: Metered links
/// Months for which each device's monthly count of bytes is kept.
pub const METERED_MONTHS: i32 = 13;

// Subject: Metered links
/// How often devices' counts of bytes are saved. A crash of the master loses what a device has used
/// in this time, or up to [`METER_SAVE_BYTES`] if that is more.
pub const METER_SAVE_INTERVAL: Duration = Duration::from_secs(60);

/// A meter that has counted this much since it was saved is saved in the next round. A crash of the
/// master loses at most this of a device's count, or a round's worth.
pub const METER_SAVE_BYTES: u64 = 64 * 1024;

/// A meter that has counted less than [`METER_SAVE_BYTES`], as an idle device's has, is saved once
/// in this many rounds.
pub const METER_SAVE_ROUNDS: usize = 360;

/// Rows of meters in one commit, so that no job waits long behind them.
pub const METER_SAVE_ROWS: usize = 2000;

// Subject: Metered links
/// Devices whose bytes `/metrics` gives one by one. Those that have used least are left out.
pub const METRIC_DEVICES: usize = 1000;

// Subject: Metered links
/// How much of each transfer still moves when a device is at its monthly cap, so that commands
/// work. A download moves only if it is no longer than this.
pub const SMALL_TRANSFER_BYTES: u64 = 64 * 1024;

// Subject: Metered links
/// Small files that a device at its cap gets in one day, each without the bundle that it belongs
/// to. Further ones wait, so that a large tree does not pass the cap file by file. A new connection
/// starts the count again.
pub const SPARED_FILES: u32 = 32;

// Subject: Metered links
/// The lowest rate limit, in bytes a second. A lower one is refused.
pub const LEAST_RATE_BYTES: u64 = 1000;

/// How much idle time a rate limit saves up, to spend as a burst.
pub const RATE_BURST: Duration = Duration::from_secs(1);

// Subject: Metered links
/// The longest `data_cap_wait` that counts. It is also the longest that a rate limit holds back a
/// bundle of files, which then goes anyway, since an agent gives up a request that stays
/// unanswered.
pub const LONGEST_RATION_WAIT: Duration = Duration::from_secs(540);

/// Briefs of state runs that are being restored at once. Others wait their turn.
pub const RESTORED_BRIEFS: usize = 4;

/// Changed pillars that are kept for the round trip in which their agents ask for a patch, and the
/// largest such, packed. Any other is rendered a second time.
pub const OFFERED_PILLARS: usize = 256;
pub const OFFERED_PILLAR_BYTES: usize = 512 * 1024;
