//! What any backend must do.

use std::time::Duration;

use pinch_master::limits::{EXPIRED_TOKEN_AGE, MINE_FUNCTIONS, TOKENS};
use pinch_master::store::KeyState::{Accepted, Denied, Pending, Rejected};
use pinch_master::store::{
    AgentRecord, Backend, Body, Change, Error, EventRow, Failure, KeyState, Phase, ReactionRow,
    Refused, Report, ReturnerRow, RuleKey, State, Tags, Token, Unfit, Write,
};
use pinch_proto::keys::PublicKey;
use pinch_proto::{Ending, Epoch, InstanceId, Jid, Outcome, Status, Ticket};

use crate::{EPOCH, at, commit, created, finished, id, report, returned};

pub fn put_key(name: &str, state: KeyState, key: u8) -> Write {
    Write::PutKey { id: id(name), state, key: PublicKey([key; 32]) }
}

pub fn token(secret: &str, expires: i64, uses_left: u32) -> Token {
    Token {
        hash: Token::hash(secret),
        expires,
        uses_left,
        ids: "pi*".into(),
        labels: Default::default(),
    }
}

pub fn redeem(secret: &str, name: &str, key: u8, now: i64) -> Write {
    Write::RedeemToken { hash: Token::hash(secret), id: id(name), key: PublicKey([key; 32]), now }
}

pub fn events(sender: Option<&str>, run: u64, sequences: std::ops::Range<u64>) -> Write {
    let event = |sequence| {
        (sequence, EventRow { tag: format!("e/{run}/{sequence}"), ..EventRow::default() })
    };
    Write::Events { sender: sender.map(id), run, events: sequences.map(event).collect() }
}

pub fn rule() -> RuleKey {
    RuleKey { tag: "e/*".into(), file: "/r.sls".into() }
}

pub fn reaction(id: u64, has_failed: bool) -> ReactionRow {
    ReactionRow {
        id: Jid(id),
        rule: rule(),
        position: 1,
        event_tag: "e/1".into(),
        source: "/r.sls".into(),
        name: "it".into(),
        attempt: 1,
        jid: None,
        failure: has_failed.then(|| Failure { state: "failed".into(), reason: "no".into() }),
        cause: vec![1],
        action: vec![2],
        event: None,
    }
}

fn keys(backend: &dyn Backend) -> Vec<(String, KeyState, u8)> {
    let agents = backend.reads().agents().unwrap().into_iter();
    let mut keys: Vec<_> = agents.map(|(id, it)| (id.to_string(), it.state, it.key.0[0])).collect();
    keys.sort_by(|one, other| one.0.cmp(&other.0));
    keys
}

fn tags(backend: &dyn Backend) -> Vec<String> {
    let page = backend.reads().events_after(0, usize::MAX, Tags::glob("*")).unwrap();
    page.events.into_iter().map(|event| event.row.tag).collect()
}

pub fn an_id_has_one_key_and_a_new_key_forgets_all_about_the_old(backend: &dyn Backend) {
    let record = AgentRecord {
        grains: [9].into(),
        last_seen: Some(5),
        ..AgentRecord::new(Accepted, PublicKey([1; 32]))
    };
    let sighting = || Write::Sighting { id: id("pi"), record: record.clone() };
    commit(
        backend,
        [
            put_key("pi", Pending, 1),
            sighting(),
            put_key("pi", Accepted, 1),
            put_key("pi", Denied, 2),
        ],
    )
    .unwrap();
    assert_eq!(backend.reads().agents().unwrap(), [(id("pi"), record.clone())]);
    assert_eq!(backend.reads().denied_keys().unwrap(), [(id("pi"), PublicKey([2; 32]))]);

    commit(
        backend,
        [Write::DeleteKey { id: id("pi"), state: Denied }, put_key("pi", Accepted, 2), sighting()],
    )
    .unwrap();
    assert_eq!(
        backend.reads().agents().unwrap(),
        [(id("pi"), AgentRecord::new(Accepted, PublicKey([2; 32])))]
    );
    assert_eq!(backend.reads().denied_keys().unwrap(), []);
    commit(backend, [Write::DeleteKey { id: id("pi"), state: Accepted }]).unwrap();
    assert_eq!(keys(backend), []);
}

pub fn a_token_lets_each_device_in_once(backend: &dyn Backend) {
    let known =
        [put_key("pi1", Pending, 9), put_key("pi2", Rejected, 2), put_key("pi3", Accepted, 3)];
    commit(backend, known).unwrap();
    commit(backend, [Write::PutToken { token: token("t", 100, 2), now: 0 }]).unwrap();
    let redeemed = |write| commit(backend, [write]).map(|applied| applied.count);
    let unfit = |why| Err(Error::Refused(Refused::Token(why)));
    assert_eq!(redeemed(redeem("other", "pi1", 1, 0)), unfit(Unfit::Unknown));
    assert_eq!(redeemed(redeem("t", "pi1", 1, 100)), unfit(Unfit::Expired));
    assert_eq!(redeemed(redeem("t", "kiosk", 1, 0)), unfit(Unfit::OtherIds));
    assert_eq!(redeemed(redeem("t", "pi2", 2, 0)), Ok(0), "an operator has rejected it");
    assert_eq!(redeemed(redeem("t", "pi3", 7, 0)), Ok(0), "the id has an accepted key");
    assert_eq!(redeemed(redeem("t", "pi1", 1, 0)), Ok(1), "a stranger's pending key is in the way");
    assert_eq!(keys(backend)[0], ("pi1".into(), Accepted, 1));

    commit(backend, [Write::DeleteKey { id: id("pi1"), state: Accepted }]).unwrap();
    assert_eq!(redeemed(redeem("t", "pi1", 5, 0)), unfit(Unfit::UsedHere));
    assert_eq!(redeemed(redeem("t", "pi5", 1, 0)), unfit(Unfit::UsedHere));
    assert_eq!(redeemed(redeem("t", "pi5", 5, 0)), Ok(1));
    assert_eq!(redeemed(redeem("t", "pi6", 6, 0)), unfit(Unfit::UsedUp));
    let delete = || Write::DeleteToken { name: Token::name(Token::hash("t")) };
    assert_eq!((redeemed(delete()), redeemed(delete())), (Ok(1), Ok(0)));
}

pub fn expired_tokens_make_room_at_the_limit(backend: &dyn Backend) {
    let put = |number: u32, now| Write::PutToken {
        token: token(&number.to_string(), 100 + i64::from(number), 1),
        now,
    };
    let all: Vec<_> = (0..TOKENS).map(|number| put(number, 0)).collect();
    backend.commit(&Vec::from_iter(&all)).unwrap();
    assert_eq!(commit(backend, [put(TOKENS, 99)]), Err(Error::Refused(Refused::TooManyTokens)));
    commit(backend, [put(TOKENS, 100), Write::DeleteToken { name: Token::name(Token::hash("5")) }])
        .unwrap();
    commit(backend, [put(5, 101 + EXPIRED_TOKEN_AGE.as_secs() as i64)]).unwrap();
    assert_eq!(backend.reads().tokens().unwrap()[0].expires, 102);
}

pub fn the_mine_is_bounded_and_goes_with_its_agent(backend: &dyn Backend) {
    let put = |functions: std::ops::Range<usize>, clear| {
        let values = functions.map(|number| (format!("f{number}"), vec![7; 10])).collect();
        commit(backend, [Write::PutMine { agent: id("pi"), values, clear }])
    };
    let get = |function: &str, limit| {
        backend.reads().mine(vec![id("pi"), id("no")], function.into(), limit).unwrap()
    };
    assert!(matches!(put(0..1, false), Err(Error::Conflict(_))), "it has no key");
    commit(backend, [put_key("pi", Accepted, 1)]).unwrap();
    put(0..MINE_FUNCTIONS, false).unwrap();
    assert_eq!(
        put(0..MINE_FUNCTIONS + 1, true),
        Err(Error::Refused(Refused::TooManyMineFunctions))
    );
    assert_eq!((get("f0", 10), get("f0", 9)), (Some(vec![(id("pi"), vec![7; 10])]), None));
    put(1..3, true).unwrap();
    commit(backend, [Write::DeleteMine { agent: id("pi"), function: "f1".into() }]).unwrap();
    assert_eq!(["f0", "f1", "f2"].map(|function| get(function, 99).unwrap().len()), [0, 0, 1]);
    commit(backend, [put_key("pi", Accepted, 2)]).unwrap();
    assert_eq!(get("f2", 99), Some(Vec::new()));
}

pub fn a_job_is_read_back_as_it_went(backend: &dyn Backend) {
    let (jid, reads, time) = (Jid(5), backend.reads(), Duration::from_secs(60));
    let sent = Change::Sent { jid, agent: id("b"), instance: InstanceId(u64::MAX) };
    let steps = [
        created(5, &["c", "b", "a"]),
        sent,
        Change::Accepted { jid, agent: id("b") },
        returned(5, "a", report(b"x")),
    ];
    let paused = at(1, [Change::Phase { jid, phase: Phase::Paused }]);
    commit(backend, [at(1, steps), paused, Write::Absence { jid, agent: id("b"), time }]).unwrap();
    let (job, targets) = reads.job_with_targets(jid).unwrap().unwrap();
    assert_eq!(
        (job.phase, job.finished, &job.packed_request[..]),
        (Phase::Paused, None, &5_u64.to_le_bytes()[..])
    );
    assert_eq!((targets[0].state, targets[0].length), (State::Ended(Outcome::Succeeded), 1));
    assert!(
        matches!(targets[1].state, State::Sent(sent) if sent.accepted && sent.instance.0 == u64::MAX)
    );
    assert_eq!((targets[1].absence, targets[2].state), (time, State::Ready));
    assert_eq!((reads.open_jobs().unwrap(), reads.last_jid().unwrap()), (vec![job], jid));
    assert_eq!(reads.body(jid, id("a")).unwrap(), Some(report(b"x").body));
    assert_eq!(
        ["a", "b"].map(|it| reads.has_return(id(it), Ticket::Issued(EPOCH, jid)).unwrap()),
        [true, false]
    );
    assert_eq!(tags(backend), [format!("salt/job/{jid}/new"), format!("salt/job/{jid}/ret/a")]);

    commit(backend, [at(7, [finished(5), created(6, &["a"])])]).unwrap();
    assert_eq!(reads.job(jid).unwrap().unwrap().finished, Some(7));
    let before = |jid| {
        reads.jobs_before(Jid(jid), false).unwrap().iter().map(|job| job.jid.0).collect::<Vec<_>>()
    };
    assert_eq!((before(u64::MAX), before(6)), (vec![6, 5], vec![5]));
}

pub fn a_result_that_nothing_awaits_is_kept_once(backend: &dyn Backend) {
    let unawaited = |ticket, spare, report| Change::Unawaited {
        agent: id("a"),
        ticket,
        spare: Jid(spare),
        about: Vec::new(),
        report,
    };
    let (own, foreign) = (Ticket::Issued(EPOCH, Jid(1)), Ticket::Issued(Epoch(99), Jid(1)));
    let lost = Change::Ended { jid: Jid(1), agent: id("a"), outcome: Outcome::Lost, report: None };
    let cut = Report { status: Status::cut(Ending::Interrupted, "unknown here"), ..report(b"") };
    commit(backend, [at(1, [created(1, &["a"]), lost, finished(1), unawaited(own, 2, cut)])])
        .unwrap();
    commit(
        backend,
        [at(2, [unawaited(own, 3, report(b"late")), unawaited(own, 4, report(b"again"))])],
    )
    .unwrap();
    commit(
        backend,
        [at(3, [unawaited(foreign, 5, report(b"first")), unawaited(foreign, 6, report(b"again"))])],
    )
    .unwrap();
    let reads = backend.reads();
    let jobs: Vec<_> = reads
        .jobs_before(Jid(99), false)
        .unwrap()
        .iter()
        .map(|job| (job.jid.0, job.adopted))
        .collect();
    assert_eq!(jobs, [(5, true), (1, false)]);
    assert_eq!(
        [1, 5].map(|jid| reads.body(Jid(jid), id("a")).unwrap().unwrap()),
        [report(b"late").body, report(b"first").body]
    );
    assert_eq!(
        reads.job_with_targets(Jid(1)).unwrap().unwrap().1[0].state,
        State::Ended(Outcome::Lost)
    );
}

pub fn a_commit_that_conflicts_leaves_nothing_behind(backend: &dyn Backend) {
    let refused = commit(backend, [at(1, [created(1, &["a"])]), events(Some("stranger"), 1, 1..3)]);
    assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    assert_eq!((backend.reads().job(Jid(1)).unwrap(), tags(backend)), (None, Vec::new()));

    let Change::Created { function, rollout, request, targets, .. } = created(2, &["a"]) else {
        unreachable!()
    };
    let impostor = Change::Created { jid: Jid(1), function, rollout, request, targets };
    commit(backend, [at(1, [created(1, &["a"])])]).unwrap();
    assert!(matches!(commit(backend, [at(1, [impostor])]), Err(Error::Conflict(_))));
}

pub fn events_are_logged_once_and_read_in_pages(backend: &dyn Backend) {
    let (agent, reads) = (Some("pi"), backend.reads());
    let sent = [
        events(agent, 1, 0..2),
        events(agent, 1, 1..3),
        events(None, 1, 1..2),
        events(None, 1, 1..2),
        events(agent, 2, 0..1),
    ];
    commit(backend, [put_key("pi", Accepted, 1)]).unwrap();
    commit(backend, sent).unwrap();
    assert_eq!(tags(backend), ["e/1/0", "e/1/1", "e/1/2", "e/1/1", "e/2/0"]);
    let page = reads.events_after(1, 2, Tags::glob("e/*/1")).unwrap();
    assert_eq!(
        (page.events.iter().map(|it| it.position).collect::<Vec<_>>(), page.end),
        (vec![2, 4], 4)
    );

    while commit(backend, [Write::PruneEvents { most_bytes: 0 }]).unwrap().count > 0 {}
    let page = reads.events_after(1, 9, Tags::glob("*")).unwrap();
    assert_eq!(
        (page.missed, page.end, reads.newest_event().unwrap()),
        (3, 5, 5),
        "a position is never used twice"
    );
}

pub fn a_rule_moves_on_with_its_reactions(backend: &dyn Backend) {
    let reads = backend.reads();
    commit(backend, [events(None, 1, 0..2), Write::SetRules(vec![rule()])]).unwrap();
    assert_eq!(reads.rule_counts(rule()).unwrap().cursor, 2, "a new rule begins at the end");
    let reactions = vec![reaction(10, false), reaction(11, true), reaction(12, true)];
    commit(backend, [Write::AdvanceRule { rule: rule(), cursor: 5, dropped: 1, reactions }])
        .unwrap();
    commit(
        backend,
        [Write::Replay { rule: rule(), failed: Jid(11), reactions: vec![reaction(13, false)] }],
    )
    .unwrap();
    let counts = reads.rule_counts(rule()).unwrap();
    assert_eq!((counts.cursor, counts.dropped, counts.reactions, counts.failed), (5, 1, 4, 1));
    assert_eq!(reads.open_reactions(rule()).unwrap(), [reaction(10, false), reaction(13, false)]);
    assert_eq!(
        (reads.failed_reaction(Jid(12)).unwrap(), reads.last_jid().unwrap()),
        (Some(reaction(12, true)), Jid(13))
    );

    let forgotten = commit(
        backend,
        [Write::ForgetFailures(vec![Jid(10), Jid(12)]), Write::RemoveReaction(Jid(13))],
    );
    assert_eq!(forgotten.unwrap().count, 1);
    commit(backend, [Write::SetRules(Vec::new())]).unwrap();
    assert_eq!(
        reads.failed_reactions().unwrap(),
        [Jid(10)],
        "its rule was removed before it ended"
    );
}

pub fn a_returners_cursor_never_goes_back(backend: &dyn Backend) {
    let row = |feed: &str, cursor, dropped| ReturnerRow { feed: feed.into(), cursor, dropped };
    let rows = [row("a", 1, 0), row("b", 2, 0), row("a", 7, 3), row("a", 1, 0)];
    commit(backend, rows.map(Write::PutReturner)).unwrap();
    assert_eq!(backend.reads().returners().unwrap(), [row("a", 7, 3), row("b", 2, 0)]);
    commit(backend, [Write::ForgetReturner("a".into())]).unwrap();
    assert_eq!(backend.reads().returners().unwrap(), [row("b", 2, 0)]);
}

pub fn pruning_spares_open_and_watched_jobs(backend: &dyn Backend) {
    let large =
        |name: &str| Report { body: Body::File { name: name.into(), length: 1000 }, ..report(b"") };
    for (jid, name) in [(1, "one"), (2, "two"), (3, "three")] {
        commit(
            backend,
            [at(
                jid as i64,
                [created(jid, &["a"]), returned(jid, "a", large(name)), finished(jid)],
            )],
        )
        .unwrap();
    }
    commit(backend, [at(0, [created(4, &["a"])])]).unwrap();
    let prune = |cutoff, most_bytes| {
        commit(backend, [Write::PruneJobs { cutoff, most_bytes, in_use: vec![Jid(1)] }])
            .unwrap()
            .blobs
    };
    assert!(backend.reads().sizes().unwrap().0 > 3000);
    assert_eq!(
        (prune(3, u64::MAX), prune(0, 0)),
        (vec!["two".to_owned()], vec!["three".to_owned()])
    );
    assert_eq!(backend.reads().unreferenced(vec!["one".into(), "two".into()]).unwrap(), ["two"]);
    assert_eq!(backend.reads().jobs_before(Jid(9), false).unwrap().len(), 2);
}

pub fn a_restored_store_holds_its_open_jobs(backend: &dyn Backend) {
    let sent = Change::Sent { jid: Jid(1), agent: id("a"), instance: InstanceId(1) };
    commit(backend, [at(1, [created(1, &["a", "b"]), sent, created(2, &["a"]), finished(2)])])
        .unwrap();
    assert_eq!(commit(backend, [Write::HoldOpenJobs]).unwrap().count, 1);
    let (job, targets) = backend.reads().job_with_targets(Jid(1)).unwrap().unwrap();
    assert_eq!((job.phase, targets[1].state), (Phase::Paused, State::Ready));
    assert!(matches!(targets[0].state, State::Sent(sent) if sent.accepted));
    assert_eq!(backend.reads().job(Jid(2)).unwrap().unwrap().phase, Phase::Running);
}

pub fn a_memo_takes_the_place_of_the_last(backend: &dyn Backend) {
    let put = |name: &str, value: &[u8]| Write::PutMemo { name: name.into(), value: value.into() };
    commit(backend, [put("a", b"first"), put("b", b""), put("a", b"\0second")]).unwrap();
    let read = ["a", "b", "c"].map(|name| backend.reads().memo(name.into()).unwrap());
    assert_eq!(read, [Some(b"\0second".into()), Some(Vec::new()), None]);
}

pub fn text_with_any_character_comes_back(backend: &dyn Backend) {
    let (text, reads) = ("\0 \u{1}0 \u{1} ' \" \\ ? $1 %_ {,} NULL é\u{10ffff}", backend.reads());
    let (agent, bytes) = ("o'n\" {é} %_ $1", vec![0, 0xff, 0xc3, b'\\']);
    let status = Status { note: text.into(), outputter: text.into(), ..Status::returned(-1) };
    let sent = Report { status, ..report(&bytes) };
    let row = EventRow { tag: text.into(), data: Some(bytes.clone()), ..EventRow::default() };
    // Two of each, since many rows travel in another form than one.
    let values = vec![(text.into(), bytes.clone()), (format!("{text}\0"), Vec::new())];
    let ends = [returned(1, agent, sent.clone()), returned(1, "pi", report(b""))];
    let writes = [
        put_key(agent, Accepted, 1),
        Write::Events { sender: Some(id(agent)), run: u64::MAX, events: vec![(0, row.clone())] },
        Write::PutMine { agent: id(agent), values, clear: true },
        at(1, [created(1, &[agent, "pi"])]),
        at(1, ends),
    ];
    commit(backend, writes).unwrap();
    let events = reads.events_after(0, 9, Tags::glob("*")).unwrap().events;
    assert_eq!((&events[0].row, &events[2].report), (&row, &Some(sent)));
    assert_eq!(events[1].targets, [agent, "pi"]);
    let mined = |function: String| reads.mine(vec![id(agent)], function, 99).unwrap().unwrap();
    assert_eq!(mined(text.into()), [(id(agent), bytes)]);
    assert_eq!(mined(format!("{text}\0")), [(id(agent), Vec::new())]);
}
