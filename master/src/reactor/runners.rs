//! What the reactor has done and failed to do, and trying its rules.

use pinch_config::key;
use pinch_pattern::glob;
use pinch_proto::Jid;
use pinch_proto::control::Problem;
use pinch_render::reactor::{Action, Client, Reaction};
use pinch_runtime::OneOrMany;
use pinch_value::{Map, Value, map};

use super::open::unpack_event;
use super::{Reactor, call, job};
use crate::events::{Event, weight};
use crate::limits::LISTED_FAILURE_BYTES;
use crate::operations::runners::{Context, runners};
use crate::operations::{Answer, Principal};
use crate::store::{ReactionRow, Write};

async fn failed(reactor: &Reactor, id: Jid) -> Result<ReactionRow, String> {
    let row = reactor.store.failed_reaction(id).await?;
    row.ok_or_else(|| format!("{id} is not a failed reaction; see reactor.failures"))
}

/// The failures that are named, or with `all` each of them, oldest first.
async fn named(reactor: &Reactor, ids: OneOrMany<String>) -> Result<Vec<Jid>, String> {
    match &ids.0[..] {
        [all] if all == "all" => Ok(reactor.store.current().await.failed_reactions().await?),
        ids => ids.iter().flat_map(|list| list.split(',')).map(str::parse).collect(),
    }
}

/// The event and the reason may hold any job's return.
fn describe(row: ReactionRow, reads_all_jobs: bool) -> Map {
    let data = unpack_event(&row).map(|event| event.data).filter(|_| reads_all_jobs);
    let (state, reason) = row.failure.map(|it| (it.state, it.reason)).unzip();
    let reason = reason.filter(|_| reads_all_jobs);
    map! {
        "rule" => format!("{} -> {}", row.rule.tag, row.rule.file),
        "reaction" => Some(row.name).filter(|name| !name.is_empty()),
        "state" => state,
        "reason" => reason,
        "attempts" => row.attempt,
        "jid" => row.jid.map(|jid| jid.to_string()),
        "event" => map! { "position" => row.position, "tag" => row.event_tag, "data" => data },
    }
}

/// Refuses a reaction that its caller could not have asked for by itself.
pub(super) async fn authorise(
    reactor: &Reactor,
    caller: &Principal,
    action: Action,
) -> Result<(), String> {
    let operations = &reactor.operations;
    if action.client != Client::Local {
        let (function, args) = call::runner_of(action);
        return Ok(operations.check(caller, operations.call_of(&function, &args))?);
    }
    let Ok(request) = job::request(action) else { return Ok(()) };
    match operations.execute(caller, request).await {
        Err(refusal) if refusal.denial().is_some() => Err(refusal.message),
        _ => Ok(()),
    }
}

async fn replay_one(reactor: &Context<Reactor>, id: Jid) -> Result<(), String> {
    let key = failed(reactor, id).await?.rule;
    let rule = reactor.rules.iter().find(|rule| rule.key == key);
    rule.ok_or("its rule is no longer in the master's config")?
        .replay(reactor, id, &reactor.principal)
        .await
}

/// Refuses what would fail for any event: a bad option of a job, or a wrong call of a runner.
async fn check(reactor: &Context<Reactor>, action: Action) -> Result<(), String> {
    let (operations, principal) = (&reactor.operations, &reactor.principal);
    match action.client {
        Client::Runner | Client::Wheel => {
            operations.check_call(principal, &action.function, action.args).await
        }
        Client::Caller => Ok(()),
        Client::Local => match operations.execute(principal, job::request(action)?).await {
            Err(refusal) if refusal.problem == Problem::Usage => Err(refusal.message),
            _ => Ok(()),
        },
    }
}

runners! {
    on Reactor;

    /// Lists the rules, as the `reactor` key has them.
    "reactor.list" fn list(reactor) -> Value {
        Ok(reactor.config.get(key::reactor).clone())
    }

    /// For each rule: the events in the log that it has yet to look at, those that left the log
    /// before it did, and its reactions: all so far, those running, and those listed as failed.
    "reactor.status" fn status(reactor) -> Map {
        let mut rules = Map::new();
        for rule in &reactor.rules {
            let counts = reactor.store.current().await.rule_counts(rule.key.clone()).await?;
            rules.insert(&rule.name, map! {
                "backlog" => reactor.store.last_event().saturating_sub(rule.position.get()),
                "dropped" => counts.dropped,
                "reactions" => counts.reactions,
                "running" => rule.running(),
                "failed" => counts.failed,
            });
        }
        let (position, unlogged) = (reactor.store.last_event(), reactor.events.unlogged());
        Ok(map! { "position" => position, "unlogged" => unlogged, "rules" => rules })
    }

    /// Lists the newest reactions that failed, were interrupted or were stopped as a loop, each by
    /// its id, with its event and the reason.
    "reactor.failures" fn failures(reactor, limit: u32 = 100) -> Answer {
        let ids = reactor.store.current().await.failed_reactions().await?;
        let (mut listed, mut bytes) = (Vec::new(), 0);
        for &id in ids.iter().rev().take(limit as usize) {
            let Ok(row) = failed(reactor, id).await else { continue };
            let entry = Value::from(describe(row, reactor.principal.reads_all_jobs()));
            bytes += weight(&entry);
            listed.push((id.to_string(), entry));
            if bytes > LISTED_FAILURE_BYTES {
                break;
            }
        }
        let (shown, all) = (listed.len(), ids.len());
        let notice = (shown < all).then(|| format!("Only the newest {shown} of {all} failures are listed"));
        Ok(Answer { notice, ..listed.into_iter().rev().collect::<Map>().into() })
    }

    /// Starts failed reactions again, by their ids or `all`, from their files as those are now. A
    /// job goes to the targets that failed. One that fails again is listed again, under a new id.
    "reactor.replay" fn replay(reactor, ids: OneOrMany<String>) -> Answer {
        let (mut results, mut retcode) = (Map::new(), 0);
        for id in named(reactor, ids).await? {
            let result = replay_one(reactor, id).await;
            retcode |= i32::from(result.is_err());
            let said = result.map_or_else(|reason| format!("not replayed: {reason}"), |()| "replayed".into());
            results.insert(id.to_string(), said);
        }
        Ok(Answer { retcode, ..results.into() })
    }

    /// Takes failed reactions off the list, by their ids or `all`, and gives how many.
    "reactor.forget" fn forget(reactor, ids: OneOrMany<String>) -> Value {
        let ids = named(reactor, ids).await?;
        Ok(reactor.store.try_write([Write::ForgetFailures(ids)]).await?.count.into())
    }

    /// Shows what the rules would do for an event, and starts nothing. The event is a `tag` with
    /// the `data` that templates see, or the one at a `position` in the log. `file` renders that
    /// file instead of the rules' own. Functions that a template itself calls do run.
    "reactor.test" fn test(
        reactor,
        tag: Option<String> = None,
        data: Map = Map::new(),
        position: Option<u64> = None,
        file: Option<String> = None,
    ) -> Answer {
        let event = match (tag, position) {
            (Some(tag), None) => Event { position: 0, tag, data, cause: None, source: Default::default() },
            (None, Some(position)) => {
                reactor.events.at(position).await?.ok_or(format!("the log has no event at {position}"))?
            }
            _ => return Err("give a tag with its data, or a position".into()),
        };
        let matching = reactor.rules.iter().filter(|rule| glob(&rule.key.tag, &event.tag));
        let files: Vec<_> = match &file {
            Some(file) => vec![(file, file)],
            None => matching.map(|rule| (&rule.name, &rule.key.file)).collect(),
        };
        let (mut shown, mut retcode) = (Map::new(), 0);
        for (name, file) in files {
            let mut reactions: Vec<_> = match reactor.render(file, std::slice::from_ref(&event), &reactor.principal).await {
                Ok(rendered) => rendered.into_iter().flatten().collect(),
                Err(reason) => vec![Reaction::fault(file, reason)],
            };
            for reaction in &mut reactions {
                if let Ok(action) = &reaction.action
                    && let Err(reason) = check(reactor, action.clone()).await
                {
                    reaction.action = Err(reason);
                }
            }
            retcode |= i32::from(reactions.iter().any(|reaction| reaction.action.is_err()));
            shown.insert(name, reactions.into_iter().map(Reaction::into_value).collect::<Value>());
        }
        let notice = shown.is_empty().then(|| format!("No rule matches the tag {}", event.tag));
        Ok(Answer { retcode, notice, ..shown.into() })
    }
}
