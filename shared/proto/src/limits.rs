//! Bounds that both ends of a link rely on.

use std::time::Duration;

/// One frame on the wire, after its two bytes of length. A longer one closes the connection.
pub const FRAME_BYTES: usize = 16 * 1024;

/// What encryption adds to a frame.
pub const TAG_BYTES: usize = 16;

/// The largest return that travels as one message and is stored in the database. A larger one is
/// a stream, and a file on the master.
pub const WHOLE_RETURN_BYTES: usize = 10 * 1024;

// Subject: Jobs
/// A job's arguments, or a request's, packed. Larger ones are refused where they are given.
pub const ARGUMENT_BYTES: usize = 4 * 1024 * 1024;

// Subject: Jobs
/// A job's arguments, or a request's, in memory. Larger ones are refused.
pub const UNPACKED_ARGUMENT_BYTES: usize = 32 * 1024 * 1024;

// Subject: Grains, pillar and mine
/// The master's answer to one request of a device, such as its pillar, packed. A larger one is
/// replaced by an error.
pub const ANSWER_BYTES: usize = 16 * 1024 * 1024;

/// What a message may hold beside its payload.
pub const ENVELOPE_BYTES: usize = 64 * 1024;

/// Messages waiting for a peer that does not read. One more closes the connection.
pub const BACKLOG_BYTES: usize = 3 * ANSWER_BYTES;

// Subject: Returns
/// One return, packed. The master refuses a longer one.
pub const RETURN_BYTES: u64 = 4 * 1024 * 1024 * 1024;

// Subject: Returns
/// The function, arguments and schedule that an agent reports beside a job's return, packed.
/// Arguments that do not fit are left out.
pub const ABOUT_BYTES: usize = 2048;

// Subject: Returns
/// The note that explains a job's status on a device. A longer one is cut.
pub const NOTE_BYTES: usize = 1024;

/// An agent's grains, packed. Larger ones close the connection.
pub const GRAINS_BYTES: usize = 256 * 1024;

// Subject: Enrolment
/// An agent's id. A longer one is refused.
pub const ID_BYTES: usize = 255;

/// One message of the handshake. A longer one closes the connection.
pub const HANDSHAKE_BYTES: usize = 1024;

// Subject: Enrolment
/// Master keys that an agent trusts, or that a master uses, at one time.
pub const MASTER_KEYS: usize = 16;

/// Returns that one agent streams at once: one for each job that can be running, and some over.
/// One more closes the connection.
pub const RETURN_STREAMS: usize = 96;

/// Whole results that one agent has sent and not yet had `Stored` for. Others wait in the outbox.
pub const UNSTORED_RESULTS: usize = 32;

/// Requests that one agent has open with the master. Others wait their turn.
pub const REQUEST_STREAMS: usize = 16;

/// How far a stream may run ahead of its consumer: enough for 25 Mbit/s at a 600 ms round trip.
pub const CREDIT_BYTES: u64 = 2 * 1024 * 1024;

/// Bulk data in flight when a transfer starts, and at least: 1.5 s at 64 kbit/s.
pub const PACE_FLOOR_BYTES: u64 = 12 * 1024;

/// How long bulk data may keep a control message waiting on a full link.
pub const PACE_QUEUE: Duration = Duration::from_millis(700);

/// What replaces [`PACE_FLOOR_BYTES`] and [`PACE_QUEUE`] while somebody has a terminal open on the
/// link.
pub const TERMINAL_PACE_FLOOR_BYTES: u64 = 6 * 1024;
pub const TERMINAL_PACE_QUEUE: Duration = Duration::from_millis(250);

// Subject: Shell sessions
/// Shell sessions on one device. Each forwarded connection counts as one. One more is refused.
pub const DEVICE_SESSIONS: usize = 128;

/// How far each direction of a shell session's stream may run ahead of its consumer.
pub const ATTACHMENT_BYTES: u64 = 1024 * 1024;

// Subject: Connections
/// The longest `heartbeat_interval` that the master allows for. It takes a longer one to be this.
pub const LONGEST_HEARTBEAT: Duration = Duration::from_secs(3600);

// Subject: Events and the reactor
/// An event's tag. A longer one is refused.
pub const TAG_TEXT_BYTES: usize = 4096;

// Subject: Events and the reactor
/// An event's data, packed and in memory. More is refused where the event is sent.
pub const EVENT_BYTES: usize = 1024 * 1024;

/// Events in one message from an agent. One more closes the connection.
pub const BATCH_EVENTS: usize = 4096;

const _: () = assert!(
    WHOLE_RETURN_BYTES + ABOUT_BYTES + NOTE_BYTES + 256 + TAG_BYTES <= FRAME_BYTES,
    "a whole return fits in one frame"
);
