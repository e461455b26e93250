//! What any backend must do for labels, holds and histories.

use pinch_master::limits::{HISTORY_JOBS, METERED_DAYS, METERED_MONTHS};
use pinch_master::store::KeyState::{Accepted, Pending};
use pinch_master::store::{
    Backend, Budget, CachedTarget, Change, Hold, Labels, Noted, Standing, Token, Usage, Volume,
    Write,
};
use pinch_proto::{Epoch, Jid, Ticket};
use pinch_value::{Map, map};

use crate::contract::{put_key, redeem, token};
use crate::{at, commit, created, finished, id, report, returned};

pub fn label(name: &str, set: Map, remove: &[&str]) -> Write {
    let (set, remove) =
        (Labels::new(&set).unwrap(), remove.iter().map(|it| (*it).into()).collect());
    Write::Label { ids: vec![id(name)], set, remove }
}

pub fn labels_come_from_edits_and_tokens_and_go_with_the_key(backend: &dyn Backend) {
    let labels = || backend.reads().agents().unwrap()[0].1.labels.map().clone();
    let first = label("pi", map! { "site" => "a", "ring" => 1, "old" => "x" }, &[]);
    let unknown = label("nobody", map! { "site" => "a" }, &[]);
    commit(backend, [put_key("pi", Pending, 1), first, label("pi", Map::new(), &["old"]), unknown])
        .unwrap();
    assert_eq!(labels(), map! { "ring" => "1", "site" => "a" });

    let given = Labels::new(&map! { "site" => "b" }).unwrap();
    let token = Token { labels: given, ..token("t", 9, 1) };
    commit(backend, [Write::PutToken { token: token.clone(), now: 0 }, redeem("t", "pi", 1, 0)])
        .unwrap();
    assert_eq!(labels(), map! { "ring" => "1", "site" => "b" });
    assert_eq!(backend.reads().token(token.hash).unwrap().unwrap().labels, token.labels);

    commit(backend, [put_key("pi", Accepted, 2)]).unwrap();
    assert_eq!(labels(), Map::new());
}

/// Takes every ended target into the history, with its jid as its standing's.
fn note_all(backend: &dyn Backend) -> Vec<u64> {
    let (page, is_last) = backend.reads().ended().unwrap();
    assert!(is_last);
    let noted = |(position, target): &(u64, CachedTarget)| Noted {
        position: *position,
        agent: target.agent.clone(),
        jid: target.job.jid,
        is_own: target.job.adopted,
        entry: Map::new(),
        standing: Some(Standing { jid: target.job.jid.0, ..Standing::default() }.into()),
    };
    let write = Write::Note(page.iter().map(noted).collect());
    backend.commit(&[&write, &write]).unwrap();
    page.iter().map(|(_, target)| target.job.jid.0).collect()
}

pub fn a_history_is_bounded_outlasts_its_jobs_and_goes_with_the_key(backend: &dyn Backend) {
    let hold = Hold { reason: "why".into(), user: "me".into(), until: 9 };
    let held = Write::Hold { ids: vec![id("pi"), id("nobody")], hold: Some(hold.clone()) };
    commit(backend, [put_key("pi", Accepted, 1), held]).unwrap();
    let last = u64::from(HISTORY_JOBS) + 1;
    for jid in 1..=last {
        let job =
            || at(0, [created(jid, &["pi"]), returned(jid, "pi", report(&[])), finished(jid)]);
        commit(backend, [job(), job()]).unwrap();
    }
    let (request, targets) = ([].into(), vec![id("pi")]);
    let ping = Change::Created {
        jid: Jid(999),
        function: "test.ping".into(),
        rollout: false,
        request,
        targets,
    };
    commit(backend, [at(0, [ping, returned(999, "pi", report(&[])), finished(999)])]).unwrap();
    assert_eq!(note_all(backend), Vec::from_iter(1..=last));
    assert_eq!(note_all(backend), [0; 0]);

    let reads = backend.reads();
    assert_eq!(reads.unremembered(id("pi")).unwrap()[0].job.jid, Jid(999));
    commit(backend, [Write::PruneJobs { cutoff: 1, most_bytes: 0, in_use: Vec::new() }]).unwrap();
    let kept = || Vec::from_iter(reads.history(id("pi")).unwrap().iter().map(|(jid, _)| jid.0));
    assert_eq!((kept().len(), kept().iter().min()), (HISTORY_JOBS as usize, Some(&2)));
    assert_eq!(reads.standings().unwrap()[0].1.jid, last);
    assert_eq!(reads.holds().unwrap(), [(id("pi"), hold)]);

    commit(backend, [Write::ForgetDevice(id("pi"))]).unwrap();
    assert!(reads.holds().unwrap().is_empty() && reads.standings().unwrap().is_empty());
    assert_eq!(kept().len(), HISTORY_JOBS as usize);
    commit(backend, [put_key("pi", Accepted, 2)]).unwrap();
    assert_eq!(kept(), [0; 0]);
}

pub fn usage_is_bounded_and_goes_with_the_key_as_a_budget_does(backend: &dyn Backend) {
    let (reads, today) = (backend.reads(), 500);
    let budget = Budget { cap: Some(1 << 40), rate: None, month_starts: 31, lifted_until: 9 };
    let budgets = |budget| Write::Budgets(vec![(id("pi"), budget), (id("nobody"), budget)]);
    let row = |is_month, start, sent| Usage {
        is_month,
        start,
        volume: Volume { sent, received: 1 << 33 },
    };
    let used = |rows: Vec<Usage>| {
        Write::Usage(rows.iter().flat_map(|it| [(id("pi"), *it), (id("nobody"), *it)]).collect())
    };
    let days = (today - 60..=today).map(|day| row(false, day, 1));
    let months = (0..=today).step_by(31).map(|day| row(true, day, 1));
    let past = used(days.chain(months).collect());
    commit(backend, [put_key("pi", Accepted, 1), budgets(budget), past]).unwrap();
    let again = used(vec![row(false, today, 7)]);
    backend.commit(&[&again, &again, &budgets(budget)]).unwrap();

    assert_eq!(reads.budgets().unwrap(), [(id("pi"), budget)]);
    let (day, month) = (row(false, today, 7), row(true, 496, 1));
    assert_eq!(reads.current_usage(today).unwrap(), [(id("pi"), day), (id("pi"), month)]);
    let all = reads.usage(id("pi")).unwrap();
    assert_eq!(all.len() as i32, METERED_DAYS + METERED_MONTHS);
    assert_eq!((all[0], all[METERED_DAYS as usize]), (day, month));

    commit(backend, [budgets(Budget::default())]).unwrap();
    assert_eq!(reads.budgets().unwrap(), []);
    for end in [Write::ForgetDevice(id("pi")), put_key("pi", Accepted, 2)] {
        commit(backend, [budgets(budget), used(vec![day]), end]).unwrap();
        assert!(reads.budgets().unwrap().is_empty() && reads.usage(id("pi")).unwrap().is_empty());
    }
}

pub fn a_return_is_found_by_its_own_agents_ticket(backend: &dyn Backend) {
    let (issued, local) = (Ticket::Issued(crate::EPOCH, Jid(1)), Ticket::Local(4));
    let (agent, spare, about) = (id("pi"), Jid(2), Vec::new());
    let own = Change::Unawaited { agent, ticket: local, spare, about, report: report(b"own") };
    let sent = returned(1, "pi", report(b"sent"));
    commit(backend, [at(0, [created(1, &["pi", "other"]), sent, own])]).unwrap();
    let found = |agent, ticket| backend.reads().return_of(id(agent), ticket).unwrap();
    assert_eq!(found("pi", issued), Some(report(b"sent").body));
    assert_eq!(found("pi", local), Some(report(b"own").body));
    let unknown = [("other", issued), ("other", local), ("pi", Ticket::Issued(Epoch(9), Jid(1)))];
    assert!(unknown.into_iter().all(|(agent, ticket)| found(agent, ticket).is_none()));
}
