//! What each user can read of devices, jobs and events.

use pinch_master::operations::Principal;
use pinch_runtime::args;

use crate::{Master, Site, is_denied, job, owner};

const GRANTS: &str = "
    north: [{'N@site:north': [role:viewer, test.echo]}, '@cache']
    viewer: [role:viewer]
    auditor: [role:viewer, allow:all-jobs, '@audit']
    clerk: [role:viewer, '@audit']
    fenced: [role:viewer, {'*': [{test.echo: {args: [both]}}]}]";

const WORDS: [&str; 4] = ["both-1", "south-2", "shell-3", "own-4"];

async fn words_seen(
    master: &Master<'_>,
    who: &Principal,
    jids: &[String],
) -> [Vec<&'static str>; 3] {
    let mut looked_up = String::new();
    for jid in jids {
        for runner in ["jobs.list_job", "rollout.show"] {
            looked_up += &format!("{:?}", master.run(who, runner, args![jid]).await);
        }
    }
    let listed = master.run(who, "jobs.list_jobs", args![]).await.unwrap().to_string();
    let texts = [listed, looked_up, master.events(who).await];
    assert!(!who.is_limited() || texts.iter().all(|text| !text.contains("db1")), "{texts:#?}");
    texts.map(|text| WORDS.into_iter().filter(|word| text.contains(word)).collect())
}

#[test]
fn anothers_job_shows_only_where_the_reader_could_make_the_same_call() {
    Site::with_users(GRANTS).serve(async |master| {
        let (root, north) = (owner(), master.user("north").await);
        let mut jids = Vec::new();
        for (who, line) in [
            (&root, "L@web1,db1|test.echo|both-1"),
            (&root, "db1|test.echo|south-2"),
            (&root, "web1|cmd.run|shell-3"),
            (&north, "web2|test.echo|own-4"),
        ] {
            jids.push(master.finish(who, line).await.to_string());
        }
        master.run(&root, "jobs.list_jobs", args![]).await.unwrap();
        master.run(&root, "label.set", args!["db1"; ring = 1]).await.unwrap();
        master
            .run(&root, "event.send", args!["note", pinch_value::map! { "about" => "db1" }])
            .await
            .unwrap();
        for (name, wanted) in [
            ("north", &["both-1", "own-4"][..]),
            ("viewer", &[]),
            ("fenced", &["both-1"]),
            ("auditor", &WORDS),
        ] {
            let seen = words_seen(master, &master.user(name).await, &jids).await;
            assert!(seen.iter().all(|seen| seen == wanted), "{name}: {seen:?}");
        }
        for (name, sees_arguments) in [("auditor", true), ("clerk", false)] {
            let rows = master
                .run(&master.user(name).await, "audit.search", args![; function = "cmd.run"])
                .await;
            let rows = rows.unwrap().to_string();
            assert!(rows.contains("web1") && rows.contains("shell-3") == sees_arguments, "{rows}");
        }
        let ask = |jid| master.gate.execute(&north, job(&format!("web1|saltutil.find_job|{jid}")));
        assert!(ask(&jids[0]).await.is_ok() && is_denied(ask(&jids[2]).await));
    });
}

#[test]
fn a_scope_follows_labels_and_pillar_needs_its_own_grant() {
    Site::with_users(GRANTS).serve(async |master| {
        let north = master.user("north").await;
        let down = async || master.run(&north, "manage.down", args![]).await.unwrap().to_string();
        assert_eq!(down().await, "['web1', 'web2']");
        master.run(&owner(), "label.set", args!["web2"; site = "south"]).await.unwrap();
        assert_eq!(down().await, "['web1']");
        assert!(is_denied(master.gate.execute(&north, job("web2|test.ping")).await));
        assert_eq!(master.run(&north, "cache.pillar", args!["*"]).await.unwrap().to_string(), "{}");
        assert!(!north.could_call("pillar.items", "web1"));
    });
}
