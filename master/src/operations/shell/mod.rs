//! Shell sessions: terminals, commands, forwarded connections and pulls.
//!
//! A session's two ends keep its bytes (see `pinch_session`), so the master keeps only who opened
//! it and what for. [`OpenShell`] and [`ResumeShell`] each give an [`Attached`], which joins any
//! stream of bytes to the device until one of them breaks. The client then resumes.

mod attached;
mod casts;
mod life;
mod recorder;
mod recordings;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use pinch_proto::fleet::SessionKind;
use pinch_proto::limits::DEVICE_SESSIONS;
use pinch_proto::{AgentId, Capabilities};
use pinch_runtime::Args;
use pinch_session::record::Purpose;
use pinch_value::{Map, Value};

pub use self::attached::Attached;
pub(super) use self::casts::FOLDER as RECORDINGS_NAME;
pub use self::casts::share_recording;
use self::life::Shell;
pub use self::recordings::ReplayShell;
use super::{Action, Operations, Principal, Refusal, Request, audit};
use crate::limits::{RESTART_GRACE, SHELL_SESSIONS};
use crate::messages::ConnectionId;
use crate::store::{KeyState, ShellId, ShellRow, Write};

/// For the name of a program or of a host.
const WHAT_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Shells {
    open: RefCell<BTreeMap<ShellId, Rc<Shell>>>,
    /// Why the last few have ended, for clients that come back to one.
    ended: RefCell<VecDeque<(ShellId, String)>>,
}

/// What `allow:` must name.
fn privilege(purpose: &Purpose) -> &'static str {
    match purpose.kind() {
        SessionKind::Terminal | SessionKind::Command => "shell",
        SessionKind::Forward => "forward",
        SessionKind::Pull => "pull",
    }
}

/// For whoever sees the device, so it has no arguments and no paths: those may be secret.
fn describe(purpose: &Purpose) -> String {
    let mut what = match purpose {
        Purpose::Program { words, user, terminal } => {
            let program =
                words.first().map_or("a login shell".into(), |it| String::from_utf8_lossy(it));
            let user = user.as_ref().map(|user| format!(" as {user}")).unwrap_or_default();
            format!("{}{user}: {program}", if terminal.is_some() { "terminal" } else { "command" })
        }
        Purpose::Forward { host, port } => format!("forward to port {port} of {host}"),
        Purpose::Pull { .. } => "pull".into(),
    };
    what.truncate(what.floor_char_boundary(WHAT_BYTES));
    what
}

/// The request for a new session.
pub struct OpenShell {
    pub agent: AgentId,
    pub purpose: Purpose,
    /// A device that is away is waited for, up to `RESTART_GRACE`.
    pub waits: bool,
}

/// The request to learn whether a session would be opened.
pub struct CheckShell(pub OpenShell);

/// The request to go on with one's own session.
pub struct ResumeShell {
    pub id: ShellId,
    /// What the client's `Endpoint` says.
    pub has_begun: bool,
}

/// The request to end a session. The answer is whether its device can be told at once.
pub struct EndShell {
    pub id: ShellId,
    /// The session's own client asks, having finished or been told to leave.
    pub is_client: bool,
}

impl Request for CheckShell {
    type Response = ();

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<(), Refusal> {
        let OpenShell { agent, purpose, .. } = &self.0;
        let (targets, detail) = (std::slice::from_ref(agent), &describe(purpose));
        operations
            .check(principal, Action::Use { privilege: privilege(purpose), targets, detail })?;
        Ok(operations.way_to(agent).map(drop)?)
    }
}

impl Request for OpenShell {
    type Response = Attached;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Attached, Refusal> {
        let Self { agent, purpose, waits } = self;
        let (targets, what) = (std::slice::from_ref(&agent), describe(&purpose));
        let action = Action::Use { privilege: privilege(&purpose), targets, detail: &what };
        let entry = operations.pass(principal, action)?;
        if let Err(why) = operations.has_room_for_shell(&agent, waits) {
            entry.end(Err(&why));
            return Err(why.into());
        }
        let mut audited =
            entry.into_row().unwrap_or_else(|| operations.audit.row_of(principal, &action));
        if let Purpose::Program { words, .. } | Purpose::Pull { paths: words } = &purpose {
            let words: Vec<Value> =
                words.iter().map(|it| String::from_utf8_lossy(it).into_owned().into()).collect();
            audited.args = audit::arguments("", &words, Map::new());
        }
        let row = ShellRow {
            id: ShellId(u64::from_le_bytes(pinch_link::random())),
            agent,
            user: principal.user.to_string(),
            account: principal.account_name(),
            purpose: purpose.pack(),
            what,
            started: audited.stamp,
            ended: None,
            outcome: String::new(),
            recorded: operations.records(purpose.kind()).then_some(0),
        };
        // An owner may need a shell to mend things while the store takes nothing.
        let writes = [Write::Audit(audited.into()), Write::PutShell(row.clone().into())];
        let stored = operations.store.check().is_ok().then(|| operations.store.write(writes));
        let patience = operations.config.shell_linger().min(RESTART_GRACE);
        let shell = operations.keep_shell(row, purpose, patience);
        let stored = async { Some(stored?.next().await) }.await.unwrap_or(Ok(()));
        let ready = match stored {
            Err(trouble) if !principal.is_owner() => {
                Err(format!("it cannot be audited: {trouble}"))
            }
            _ => operations.record(&shell, Vec::new()).await,
        };
        ready.inspect_err(|why| operations.end_shell(&shell, Err(why.clone())))?;
        log::info!("{principal} opens session {} on {}", shell.row.id, shell.row.agent);
        Ok(Attached::new(operations, principal, shell, true))
    }
}

impl Request for ResumeShell {
    type Response = Attached;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Attached, Refusal> {
        let shell = operations.shell(principal, self.id)?;
        if !shell.belongs_to(principal) {
            return Err(format!("session {} is another user's", self.id).into());
        }
        if let Err(refusal) = operations.check(principal, shell.action()) {
            operations.end_shell(&shell, Err(refusal.message.clone()));
            return Err(refusal);
        }
        if operations.must_record(&shell) && shell.recording.is_none() {
            let why = "the master must now record it, and it began without";
            operations.end_shell(&shell, Err(why.into()));
            return Err(format!("the session has ended: {why}").into());
        }
        Ok(Attached::new(operations, principal, shell, !self.has_begun))
    }
}

impl Request for EndShell {
    type Response = bool;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<bool, Refusal> {
        let shell = operations.shell(principal, self.id)?;
        let is_own = shell.belongs_to(principal);
        if !is_own {
            let args = &Args::from_list(vec![self.id.to_string().into()]);
            operations
                .check(principal, Action::Run { function: "shell.end", args, is_built_in: true })?;
        }
        let outcome = match shell.exit.take() {
            _ if !(is_own && self.is_client) => Ok(format!("{} has ended it", principal.user)),
            Some(exit) if exit.problem.is_empty() => Ok(format!("exit code {}", exit.code)),
            Some(exit) => Err(format!("the device says: {}", exit.problem)),
            None => Ok("its client has left".into()),
        };
        operations.end_shell(&shell, outcome);
        Ok(operations.fleet.directory().is_present(&shell.row.agent))
    }
}

impl Operations {
    /// The connection that takes an agent's sessions. `None` while the agent is away.
    fn way_to(&self, id: &AgentId) -> Result<Option<ConnectionId>, String> {
        let directory = self.fleet.directory();
        let agent = directory.agents.get(id).filter(|it| it.record.state == KeyState::Accepted);
        match agent.ok_or_else(|| format!("no accepted key has the id {id}"))?.present() {
            Some(present) if !present.caller.capabilities.has(Capabilities::SHELL) => Err(format!(
                "the agent of {id} is too old for shells, forwards and pulls, or is built without \
                 the feature `shell`; update it"
            )),
            present => Ok(present.map(|present| present.id)),
        }
    }

    fn has_room_for_shell(&self, id: &AgentId, waits: bool) -> Result<(), String> {
        let open = self.shells.open.borrow();
        let is_expected = waits || self.fleet.directory().may_be_returning(id, self.runtime.now());
        let hint = "see `pinch-shell --list`";
        if self.way_to(id)?.is_none() && !is_expected {
            Err(format!("{id} is not connected"))
        } else if open.len() >= SHELL_SESSIONS {
            Err(format!(
                "the master has {SHELL_SESSIONS} sessions open, which is its limit; {hint}"
            ))
        } else if open.values().filter(|it| it.row.agent == *id).count() >= DEVICE_SESSIONS {
            Err(format!("{id} has {DEVICE_SESSIONS} sessions open, which is its limit; {hint}"))
        } else {
            Ok(())
        }
    }

    fn shell(&self, principal: &Principal, id: ShellId) -> Result<Rc<Shell>, String> {
        let is_known = |it: &Rc<Shell>| it.belongs_to(principal) || principal.sees(&it.row.agent);
        self.shells.open.borrow().get(&id).cloned().filter(is_known).ok_or_else(|| {
            match self.shells.ended.borrow().iter().find(|(ended, _)| *ended == id) {
                Some((_, why)) => format!("the session has ended: {why}"),
                None => format!("there is no open session {id}"),
            }
        })
    }

    /// The open sessions, oldest first, each with whether it is joined to its device.
    pub(super) fn open_shells(&self) -> Vec<(ShellRow, bool)> {
        let open = self.shells.open.borrow();
        let mut all: Vec<_> = open.values().map(|it| (it.row.clone(), it.is_joined())).collect();
        all.sort_by_key(|(row, _)| row.started);
        all
    }
}
