//! What any backend must do for labels, holds and histories.

use pinch_master::limits::HISTORY_JOBS;
use pinch_master::store::KeyState::{Accepted, Pending};
use pinch_master::store::{
    Backend, CachedTarget, Change, Hold, Labels, Noted, Standing, Token, Write,
};
use pinch_proto::Jid;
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
