//! Jobs and runners that agents ask for. `publish.rs` among the core modules is the agent's side.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use pinch_client::request::{JobRequest, Target};
use pinch_proto::control::Problem;
use pinch_proto::{AgentId, Jid};
use pinch_runtime::Args;
use pinch_value::{Map, Value, map};
use smol::lock::OnceCell;

use super::{Operations, Origin, Principal, Refusal, RunRequest, Trace, Tree};
use crate::access::{Account, PEER};
use crate::jobs::News;
use crate::limits::{PEER_CALLS, PEER_WAIT};

/// The job of a call, once it has been started.
type Start = Rc<OnceCell<Jid>>;

pub(super) struct Peers {
    /// Tells this master from the one before a restart.
    run: i64,
    /// Each agent's latest calls, by their tokens.
    calls: RefCell<BTreeMap<AgentId, VecDeque<(i64, Start)>>>,
}

impl Peers {
    pub fn new(run: i64) -> Self {
        Self { run, calls: RefCell::default() }
    }

    /// The call that was least recently asked after is forgotten.
    fn start_of(&self, agent: &AgentId, token: i64) -> Start {
        let mut all = self.calls.borrow_mut();
        let calls = all.entry(agent.clone()).or_default();
        let known = calls.iter().position(|(it, _)| *it == token).and_then(|at| calls.remove(at));
        let start = known.map(|(_, start)| start).unwrap_or_default();
        calls.truncate(PEER_CALLS - 1);
        calls.push_front((token, start.clone()));
        start
    }
}

impl Operations {
    /// Serves `peer.open` and `peer.call`.
    pub(super) async fn serve_peer(
        self: &Rc<Self>,
        agent: &AgentId,
        name: &str,
        mut call: Map,
    ) -> Result<Value, String> {
        let [run, token, wait] =
            ["run", "token", "wait"].map(|key| call.get(key).and_then(Value::as_int));
        if name == "peer.open" {
            return Ok(self.peers.run.into());
        } else if run != Some(self.peers.run) {
            return Err(
                "the master has restarted, so the call may or may not have been started".into()
            );
        }
        let from = self
            .fleet
            .directory()
            .agents
            .get(agent)
            .and_then(|it| Some(it.connection.as_ref()?.caller.address));
        let account = Account::new(&self.access, PEER, agent.as_str(), Vec::new(), None);
        // An agent with no grants can start nothing, so its calls are not remembered.
        let start = match account.grants().is_empty() {
            true => Start::default(),
            false => self.peers.start_of(agent, token.ok_or("a call needs a token")?),
        };
        let principal = Principal::of(account, Origin::Peer, from);
        let (is_runner, is_full) = (!call.contains("tgt"), call.contains("full"));
        let jid = match start.get_or_try_init(|| self.start_for_peer(&principal, &mut call)).await {
            Ok(jid) => *jid,
            Err(refusal) if refusal.denial().is_some() => {
                return Ok(map! { "refused" => refusal.message }.into());
            }
            Err(Refusal { problem: Problem::NoMatch, .. }) => return Ok(Map::new().into()),
            Err(refusal) => return Err(refusal.message),
        };
        let wait = Duration::from_millis(wait.unwrap_or_default().max(0) as u64);
        let watch = self.jobs.watch(jid, false);
        let is_open = || self.jobs.machine().job(jid).is_some();
        let end = async { while is_open() && !matches!(watch.next().await, News::Finished) {} };
        let has_ended = self.runtime.within(wait.min(PEER_WAIT), end).await.is_some();
        let mut answer = Map::new();
        answer.extend((!has_ended).then_some(("open", true)));
        if has_ended || wait <= PEER_WAIT {
            answer.insert("value", self.returns_for_peer(jid, is_runner, is_full).await?);
        }
        Ok(answer.into())
    }

    async fn start_for_peer(
        self: &Rc<Self>,
        principal: &Principal,
        call: &mut Map,
    ) -> Result<Jid, Refusal> {
        let function = call.str("fun").unwrap_or_default().to_owned();
        let args =
            if let Some(Value::List(items)) = call.remove("arg") { items } else { Vec::new() };
        if !call.contains("tgt") {
            let request =
                RunRequest { function, args: Args::from_list(args), trace: Trace::Job(Map::new()) };
            let jid = self.execute(principal, request).await?.jid;
            return Ok(jid.ok_or_else(|| "the call is not a job".to_owned())?);
        }
        let mut request = JobRequest::new(Target::take(call), &function, args);
        request.options.ret = call.str("ret").filter(|names| !names.is_empty()).map(Into::into);
        Ok(self.execute(principal, request).await?.submit()?)
    }

    async fn returns_for_peer(
        &self,
        jid: Jid,
        is_runner: bool,
        is_full: bool,
    ) -> Result<Value, String> {
        self.jobs.store_changes(None);
        let found = self.store.current().await.job_with_targets(jid).await?;
        let (_, targets) = found.ok_or(format!("job {jid} is not in the job cache"))?;
        let mut returns = Vec::new();
        for target in targets.into_iter().filter(|target| target.length > 0) {
            let returned = Tree::Return(jid, target.agent.clone());
            let retcode = target.status.map_or(1, |status| status.retcode);
            let tree = match is_full {
                _ if is_runner => return self.value_of(returned).await,
                true => Tree::Map(vec![
                    ("ret".into(), returned),
                    ("retcode".into(), Tree::Value(retcode.into())),
                    ("jid".into(), Tree::Job(jid)),
                ]),
                false => returned,
            };
            returns.push((target.agent.to_string(), tree));
        }
        self.value_of(Tree::Map(returns)).await
    }
}
