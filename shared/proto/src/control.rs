//! What the operator's commands and the master say to each other, over the Unix socket
//! [`SOCKET_NAME`] in the master's `sock_dir`.
//!
//! The command sends a [`ToMaster::Request`] with a packed map as payload, and reads messages until
//! [`ToCommand::Finished`], [`ToCommand::Done`] or [`ToCommand::Error`]. It may then send another.
//! Closing the connection never stops a job. An unknown key in a request is an error.
//!
//! Any request may name its `user`. A worker of the master's gives its `credential` instead, and then
//! acts as whoever made the call that it is running.
//!
//! # Requests
//!
//! **`job`** starts a job. Only `tgt` and `fun` are required.
//!
//! | Key | Meaning |
//! |---|---|
//! | `tgt`, `tgt_type`, `delimiter` | the target, as Salt has it; `glob` and `:` by default |
//! | `fun`, `arg` | the function, and Salt's list of arguments with its `__kwarg__` map |
//! | `timeout`, `batch`, `canary`, `queue`, ... | the options of `pinch_client::request::Options`; a time is in seconds, and a count may be a string such as `"10%"` |
//! | `follow` | send `Output` while returns are being written |
//! | `async` | answer `Job` and `Done` once the job is stored, and do not watch |
//! | `metadata` | a mapping of the caller's, for the job cache |
//!
//! The answer is `Job`, then for each target `Started` (only in a rollout) and `Ended`, then
//! `Finished`. An id that the target lists and that has no accepted key ends as unreachable. If
//! nothing matches it is `Error` with [`Problem::NoMatch`].
//!
//! **`targets`** takes `tgt`, `tgt_type` and `delimiter`, and answers with the list of matching ids.
//!
//! **`run`** takes `fun` and `arg`, and calls a runner. With `async` it answers
//! `{jid, tag}` once the call is stored. Otherwise most runners answer with one *value* and
//! `Done`. `rollout.attach` and `rollout.retry` answer as `job` does, from the job's start.
//! `rollout.pause JID` gives `{jid, state, done, running, not_started, outcomes}`. Keys are
//! runners too. A match is a glob or a comma-separated list of them, and the states are `minions`,
//! `minions_pre`, `minions_rejected` and `minions_denied`:
//!
//! | Runner | Value |
//! |---|---|
//! | `key.list_all` | `{STATE: [ID]}` with all four states |
//! | `key.name_match MATCH` | the same, with only the states that have a match |
//! | `key.accept MATCH include_rejected= include_denied=` | `{minions: [ID]}` of those changed, or `{}` |
//! | `key.reject MATCH include_accepted= include_denied=` | `{minions_rejected: [ID]}` or `{}` |
//! | `key.delete MATCH` | `{STATE: [ID]}` of those deleted |
//! | `key.finger MATCH`, `key.print MATCH` | `{STATE: {ID: TEXT}}`, and the master's own keys under `local` if `master.pub` or `master` matches |
//! | `key.accept_dict`, `key.reject_dict`, `key.delete_dict` | as above for exactly `{STATE: [ID]}`: what the operator was shown |
//!
//! **`nested`** takes `fun` and `arg`, and answers true if a worker may run that runner itself.
//!
//! **`stage`** is followed by a file's bytes as `Bytes` and then `End`. It answers with
//! `{token, size, sha256}`; agents can fetch the file by its token while this connection is open, or
//! a `cp.receive` job that names it is.
//!
//! **`shell.open`** takes `id`, a packed `purpose`, and `wait` if a device that is away is to be
//! waited for. **`shell.resume`** takes `session` and `begun`. Each answers with `{session, linger,
//! recorded}`. From then on the connection has no frames: it carries the records of
//! `pinch_session`, and the command speaks first. **`shell.check`** takes what `shell.open` does,
//! and opens nothing. **`shell.end`** takes `session`, and `from_outside` if the command is not its
//! client. **`shell.replay`** takes `session`, and answers with `Text`.
//!
//! # Values
//!
//! A *value* is either `Bytes`… `End`, which carry one packed value, or `Open`, any number of
//! `Key` each followed by a *value*, and `Close`, which make a map. Give each packed value an
//! `Unpacker` of its own and `close` it at `End`: a return comes from a device, so it may be cut
//! short or damaged, and it must not reach into its neighbours. No bytes at all is null.

use serde::{Deserialize, Serialize};

use crate::{AgentId, Body, Jid, Outcome};

pub const SOCKET_NAME: &str = "master.sock";

/// The order of the variants is the wire format: only add at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToMaster {
    Request {
        name: String,
    },
    /// The payload is the next part of a file.
    Bytes,
    End,
}

impl Body for ToMaster {}
impl Body for ToCommand {}

/// The order of the variants is the wire format: only add at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToCommand {
    /// The request failed; nothing more comes of it.
    Error {
        problem: Problem,
        message: String,
    },
    /// Something to tell the operator on stderr.
    Notice {
        message: String,
    },
    /// The job exists. The payload is the packed list of its targets' ids.
    Job {
        jid: Jid,
        function: String,
        targets: u32,
        rollout: bool,
    },
    /// A rollout has sent the job to this target.
    Started {
        agent: AgentId,
    },
    /// For `follow`: the payload is this target's packed return from `offset` on. Offset 0 a
    /// second time means that the return starts afresh.
    Output {
        agent: AgentId,
        offset: u64,
    },
    /// A target's outcome. If `has_return`, a *value* follows. After `Output` for this target, that
    /// value's bytes go on from where `Output` stopped.
    Ended {
        agent: AgentId,
        outcome: Outcome,
        retcode: i32,
        outputter: String,
        note: String,
        has_return: bool,
    },
    /// Every target has ended.
    Finished,
    /// Comes before a runner's value if an outputter suits it.
    Outputter {
        name: String,
    },
    Open,
    Key {
        name: String,
    },
    Close,
    /// The payload is the next part of a packed value.
    Bytes,
    End,
    /// The request is answered. The command exits with this code.
    Done {
        retcode: i32,
    },
    /// The payload is the next part of lines to print as they are: those of `state.event`.
    Text,
    /// The runner's call is stored under this jid, and goes on if the connection closes.
    Recorded {
        jid: Jid,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Problem {
    /// Exit 1.
    Failed,
    /// Exit 2.
    NoMatch,
    /// A bad target expression or option. Exit 64.
    Usage,
}
