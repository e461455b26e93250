//! What a principal may read: which devices, which jobs and which events.

use std::borrow::Cow;
use std::rc::Rc;

use pinch_proto::{AgentId, Jid};
use pinch_runtime::Args;
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::permissions::{self, Need};
use super::policy::{allows_call, check_runner, runs_anything};
use super::principal::ACCOUNT;
use super::{Operations, Principal};
use crate::access::{Account, Grant, Role, What};
use crate::events::{Event, Screen, Source, has_senders_secret, hide_senders_secret};
use crate::runtime::Task;
use crate::store::{self, JobRecord, ON_MASTER, TargetRecord};

/// How much of one job a principal may read.
pub enum Sight {
    All,
    /// What it did on the devices that one of these grants reaches, which may be none.
    Within(Rc<Account>, Vec<Rc<Grant>>),
    Nothing,
}

impl Sight {
    pub fn shows(&self, id: &str) -> bool {
        match self {
            Self::All => true,
            Self::Within(account, grants) => grants.iter().any(|grant| account.reaches(grant, id)),
            Self::Nothing => false,
        }
    }
}

fn is_all_jobs(grant: &Grant) -> bool {
    matches!(grant.what, What::Privilege("all-jobs"))
}

fn arguments(request: &Map, key: &str) -> Args {
    Args::from_list(request.get(key).and_then(Value::as_list).unwrap_or_default().into())
}

/// Whether it could have called another's runner, and would have been given the same.
fn sees_call(account: &Account, function: &str, args: &Args) -> bool {
    let function = function.split_once('.').map_or(function, |(_client, name)| name);
    let need = match permissions::need_of(function, false) {
        Need::Owner => Need::Code,
        need => need,
    };
    let grants = account.grants();
    let unscoped = || grants.iter().filter(|it| it.scope.is_none());
    // A runner's return is made of what its own caller may read.
    let calls_all =
        |it: &Rc<Grant>| matches!(&it.what, What::Function(it) if it.allows("", &Args::default()));
    unscoped().any(|it| is_all_jobs(it))
        || (unscoped().any(calls_all) && check_runner(account, function, args, need).is_ok())
}

impl Principal {
    /// Whether it may know of a device: its key, presence, grains, labels, status and mine.
    pub fn sees(&self, id: &AgentId) -> bool {
        self.sees_id(id.as_str())
    }

    pub fn sees_id(&self, id: &str) -> bool {
        self.account.as_ref().map_or(self.is_owner(), |account| account.sees(id))
    }

    /// Whether there may be devices that it does not see.
    pub fn is_limited(&self) -> bool {
        self.account
            .as_ref()
            .map_or(!self.is_owner(), |it| it.is_limited() || it.grants().is_empty())
    }

    /// Whether it could call a function on a device. Where it has grants only on the master, the
    /// grant for the runner that asks is all there is to go by.
    pub fn could_call(&self, function: &str, id: &str) -> bool {
        let Some(account) = &self.account else { return self.is_owner() };
        let grants = account.grants();
        grants.iter().all(|it| matches!(it.what, What::Master { .. }))
            || (runs_anything(account) && account.sees(id))
            || grants
                .iter()
                .any(|it| allows_call(it, function, &Args::default()) && account.reaches(it, id))
    }

    pub(super) fn reads_all_pillar(&self) -> bool {
        let Some(account) = &self.account else { return self.is_owner() };
        let reads = |it: &Rc<Grant>| {
            it.scope.is_none() && allows_call(it, "pillar.items", &Args::default())
        };
        account.grants().iter().any(reads) || runs_anything(account)
    }

    /// Whether every job is its to read.
    pub fn reads_all_jobs(&self) -> bool {
        let Some(account) = &self.account else { return self.is_owner() };
        account.grants().iter().any(|it| it.scope.is_none() && is_all_jobs(it))
            || (runs_anything(account) && !account.is_limited())
    }

    pub fn has_started(&self, request: &Map) -> bool {
        self.account.as_ref().is_some_and(|it| request.str(ACCOUNT) == Some(&it.full_name()))
    }

    /// `request` is the job's, as the job cache has it.
    pub fn sight(&self, request: &Map) -> Sight {
        let Some(account) = &self.account else {
            return if self.is_owner() { Sight::All } else { Sight::Nothing };
        };
        if self.has_started(request) {
            return Sight::All;
        }
        // This is asked for each event, and the arguments may be large.
        let reads_arguments = |it: &Rc<Grant>| match &it.what {
            What::Function(pattern) | What::Master { only: Some(pattern), .. } => {
                pattern.is_fenced()
            }
            what => matches!(what, What::Role(Role::Operator)),
        };
        let args = account.grants().iter().any(reads_arguments).then(|| arguments(request, "arg"));
        let (function, args) = (request.str("fun"), args.unwrap_or_default());
        if request.contains(ON_MASTER) {
            let is_seen = sees_call(account, function.unwrap_or_default(), &args);
            return if is_seen { Sight::All } else { Sight::Nothing };
        }
        let fits = |it: &&Rc<Grant>| {
            is_all_jobs(it) || function.is_some_and(|name| allows_call(it, name, &args))
        };
        match Vec::from_iter(account.grants().iter().filter(fits).cloned()) {
            grants if grants.is_empty() => Sight::Nothing,
            grants if grants.iter().any(|it| it.scope.is_none()) => Sight::All,
            grants => Sight::Within(account.clone(), grants),
        }
    }

    /// An event as this principal may see it, if at all.
    pub fn shown<'a>(&self, event: &'a Event) -> Option<Cow<'a, Event>> {
        let whole = |is_seen: bool| is_seen.then_some(Cow::Borrowed(event));
        let Some(account) = &self.account else { return whole(self.is_owner()) };
        let data = &event.data;
        match &event.source {
            _ if !account.is_current(self.is_nested) => None,
            Source::Agent(id) => whole(account.sees(id)),
            Source::Job { request, agent: Some(id) } => whole(self.sight(request).shows(id)),
            Source::Job { request, agent: None } => match self.sight(request) {
                Sight::All => whole(true),
                sight => narrowed(event, &sight).map(Cow::Owned),
            },
            Source::Master
                if ["salt/run/", "salt/wheel/"].iter().any(|it| event.tag.starts_with(it)) =>
            {
                let function = data.str("fun").unwrap_or_default();
                whole(
                    self.has_started(data)
                        || sees_call(account, function, &arguments(data, "fun_args")),
                )
            }
            Source::Master if !self.is_limited() => {
                let is_guarded = event.tag.starts_with("salt/netapi/") && !runs_anything(account);
                Some(match is_guarded && has_senders_secret(data) {
                    true => {
                        let mut masked = event.clone();
                        hide_senders_secret(&mut masked.data);
                        Cow::Owned(masked)
                    }
                    false => Cow::Borrowed(event),
                })
            }
            Source::Master => {
                let lists = ["new", "lost"].into_iter().filter_map(|key| data.get(key)?.as_list());
                let mut ids = lists.flatten().chain(data.get("id")).peekable();
                let is_about_devices =
                    ids.peek().is_some() && !event.tag.starts_with("salt/netapi/");
                whole(is_about_devices && ids.all(|id| account.sees(&id.to_string())))
            }
        }
    }
}

/// A new job's event with only the targets in sight.
fn narrowed(event: &Event, sight: &Sight) -> Option<Event> {
    let all = event.data.get("minions")?.as_list()?;
    let seen: Vec<_> =
        all.iter().filter(|id| sight.shows(id.as_str().unwrap_or_default())).cloned().collect();
    let mut event = (!seen.is_empty()).then(|| event.clone())?;
    if seen.len() < all.len() {
        retarget(&mut event.data, seen.clone());
        event.data.insert("minions", seen);
    }
    Some(event)
}

/// The target as it was written may name the others.
fn retarget(request: &mut Map, ids: Vec<Value>) {
    request.insert("tgt", ids);
    request.insert("tgt_type", "list");
}

impl Screen for Principal {
    fn prepare(&self) -> Task {
        let principal = self.clone();
        Box::pin(async move { principal.refresh_scopes().await })
    }

    fn sift(&self, event: Event) -> Option<Event> {
        match self.shown(&event)? {
            Cow::Owned(narrowed) => Some(narrowed),
            Cow::Borrowed(_) => Some(event),
        }
    }
}

impl Operations {
    /// A job with the targets that a principal may read. One with none of those is not there.
    pub async fn job_for(
        &self,
        principal: &Principal,
        jid: Jid,
    ) -> store::Result<Option<(JobRecord, Vec<TargetRecord>)>> {
        let found = self.store.job_with_targets(jid).await?;
        let Some((mut job, mut targets)) = found else { return Ok(None) };
        if !principal.is_owner() {
            let (mut request, count) = (job.request(), targets.len());
            let sight = principal.sight(&request);
            targets.retain(|target| sight.shows(target.agent.as_str()));
            if targets.is_empty() {
                return Ok(None);
            } else if targets.len() < count {
                retarget(&mut request, targets.iter().map(|it| it.agent.as_str().into()).collect());
                job.packed_request = pack(&request.into()).unwrap_or_default();
            }
        }
        Ok(Some((job, targets)))
    }

    /// A job from a listing, as a principal may read it.
    pub async fn listed_for(
        &self,
        principal: &Principal,
        job: JobRecord,
    ) -> store::Result<Option<JobRecord>> {
        if principal.is_owner() {
            return Ok(Some(job));
        }
        match principal.sight(&job.request()) {
            Sight::All => Ok(Some(job)),
            Sight::Nothing => Ok(None),
            Sight::Within(..) => Ok(self.job_for(principal, job.jid).await?.map(|(job, _)| job)),
        }
    }
}
