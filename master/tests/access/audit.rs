//! What the audit log holds, and what it must not.

use pinch_master::operations::{Hook, Principal};
use pinch_master::store::{AuditQuery, Reads};
use pinch_runtime::args;
use pinch_value::{Value, map};

use crate::{Site, is_denied, job, owner};

fn brief(row: &Value) -> String {
    let fields = ["user", "via", "address", "action", "function", "ids", "outcome"];
    fields.map(|field| row.get(field).unwrap().to_string()).join(" ")
}

#[test]
fn every_action_and_refusal_has_a_row() {
    Site::with_users("ann: [{'web*': [test.ping]}, '@wheel']").serve(async |master| {
        let ann = master.user("ann").await;
        let jid = master.finish(&ann, "web*|test.ping").await;
        assert!(is_denied(master.gate.execute(&ann, job("*|test.ping")).await));
        master.run(&ann, "key.delete", args!["*2"]).await.unwrap();
        assert!(master.run(&ann, "key.list", args!["wrong"]).await.is_err());
        assert!(is_denied(master.run(&Principal::nobody(None), "manage.up", args![]).await));
        assert!(is_denied(master.gate.authenticate("guess", None)));
        let rows = master.audited(args![]).await;
        let wanted = [
            "ann sharedsecret 192.0.2.7 job test.ping ['web1', 'web2'] failed",
            "ann sharedsecret 192.0.2.7 job test.ping ['db1', 'web1', 'web2'] refused",
            "ann sharedsecret 192.0.2.7 wheel key.delete ['web2'] succeeded",
            "ann sharedsecret 192.0.2.7 wheel key.list [] failed",
            "nobody none None runner manage.up [] refused",
            "nobody none None token  [] refused",
        ];
        assert_eq!(rows.iter().take(6).map(brief).collect::<Vec<_>>(), wanted);
        assert_eq!(rows[0].get("detail"), Some(&"2 unreachable".into()));
        for (search, count) in [
            (args![; jid = jid.to_string()], 1),
            (args![; id = "db*"], 1),
            (args![; user = "ann", outcome = "failed"], 2),
            (args![; user = "ann", after = 3], 1),
            (args![; end_time = "2020-01-01 00:00"], 0),
        ] {
            assert_eq!(master.audited(search.clone()).await.len(), count, "{search:?}");
        }
        let page =
            master.run(&owner(), "audit.search", args![; before = 4, limit = 2]).await.unwrap();
        assert_eq!(
            page.as_list().unwrap().iter().map(brief).collect::<Vec<_>>(),
            [wanted[2], wanted[1]]
        );
    });
}

#[test]
fn a_job_is_never_stored_without_its_row() {
    let site = Site::new("");
    site.serve(async |master| {
        for line in ["*|test.ping", "*|cmd.run|id"] {
            let jid = master.start(&owner(), job(line)).await;
            let query = AuditQuery { jid: Some(jid), stamps: 0..i64::MAX, ..AuditQuery::default() };
            loop {
                let is_stored = site.database.job(jid).unwrap().is_some();
                assert_eq!(
                    site.database.audit(query.clone()).unwrap().rows.len(),
                    usize::from(is_stored)
                );
                if is_stored {
                    break;
                }
                crate::turn().await;
            }
        }
    });
}

#[test]
fn no_secret_enters_a_row_or_an_event() {
    Site::with_users("ann: [test.ping]").serve(async |master| {
        let large = format!("*|state.apply|pillar={{a: hush, b: {}}}", "x".repeat(100_000));
        for line in [
            "*|state.apply|pillar={db: {pass: hush}}",
            "*|shadow.set_password|bo|hush",
            "*|cmd.run|id|env={API_TOKEN: hush}",
            "*|test.arg|[password=hush, pinch1-hush]|db_password=hush",
            &large,
        ] {
            master.finish(&owner(), line).await;
            assert!(is_denied(master.gate.execute(&master.user("ann").await, job(line)).await));
        }
        master.run(&owner(), "jobs.list_jobs", args![]).await.unwrap();
        assert!(master.run(&owner(), "auth.revoke_token", args!["pinchapi1-hush"]).await.is_err());
        let token = master.gate.log_in(crate::login("sharedsecret", "ann", "open")).await.unwrap().token;
        let headers = map! { "Cookie" => "hush", "Authorization" => format!("Bearer {token}"), "X-Signature" => "kept" };
        let data = map! { "headers" => headers, "post" => map! { "password" => "hush" }, "body" => "password=hush" };
        master.gate.execute(&owner(), Hook { tag: "salt/netapi/hook/x".into(), data }).await.unwrap();
        let rows = Value::from(master.audited(args![]).await).to_string();
        assert!(rows.len() < 20_000 && rows.contains("'db': {'pass': '**********'}"), "{rows}");
        let told = rows + &master.events(&owner()).await;
        assert!(!told.contains("hush") && !told.contains(&token) && told.contains("kept"), "{told}");
    });
}

#[test]
fn a_webhook_senders_secret_is_only_for_those_who_act_as_the_master() {
    Site::with_users("ann: [role:viewer, allow:all-jobs]\nbo: ['@runner']").serve(async |master| {
        let headers =
            map! { "X-Gitlab-Token" => "hush", "X-Api-Key" => "hush", "X-Event" => "push" };
        for data in [
            map! { "headers" => headers, "post" => map! {}, "body" => "kept" },
            map! { "post" => map! { "token" => "hush", "ref" => "main" }, "body" => "token=hush" },
        ] {
            let hook = Hook { tag: "salt/netapi/hook/x".into(), data };
            master.gate.execute(&owner(), hook).await.unwrap();
        }
        let told = master.events(&master.user("ann").await).await;
        assert!(!told.contains("hush"), "{told}");
        assert!(["push", "kept", "main"].iter().all(|it| told.contains(it)), "{told}");
        for who in [owner(), master.user("bo").await] {
            assert_eq!(master.events(&who).await.matches("hush").count(), 4);
        }
    });
}

#[test]
fn no_secret_enters_an_event_by_a_return_that_quotes_a_call() {
    let job = map! { "fun" => "shadow.set_password", "arg" => vec!["bo", "hush"] };
    let listed = "schedule:\n  j:\n    function: state.apply\n";
    let cases: [(&str, Value); 7] = [
        ("beacons.list", "beacons:\n  plc:\n  - password: hush\n".into()),
        ("mine.valid", map! { "http.query" => map! { "password" => "hush" } }.into()),
        ("schedule.list", format!("{listed}    kwargs:\n      pillar:\n        a: hush\n").into()),
        ("schedule.list", format!("{listed}    args:\n    - password=hush\n").into()),
        ("schedule.job_status", map! { "kwargs" => map! { "token" => "hush" } }.into()),
        ("saltutil.find_job", job.clone().into()),
        ("saltutil.running", vec![Value::from(job)].into()),
    ];
    let shown = |function: &str, returned: Value| {
        let mut data = map! { "fun" => function, "return" => returned };
        pinch_master::events::hide_pillar(&mut data);
        data.remove("return").unwrap().to_string()
    };
    for (function, returned) in cases {
        assert!(!shown(function, returned).contains("hush"), "{function}");
    }
    assert_eq!(shown("schedule.list", listed.into()), listed);
}

#[test]
fn a_return_that_is_made_of_pillar_or_of_other_jobs_is_masked_in_its_event() {
    let shown = |function: &str, arg: &str| {
        let returned = map! { "wifi" => "hush" };
        let mut data = map! { "fun" => function, "fun_args" => vec![arg], "return" => returned };
        pinch_master::events::hide_pillar(&mut data);
        data.remove("return").unwrap().to_string().contains("hush")
    };
    for function in [
        "config.items",
        "config.merge",
        "file.apply_template_on_contents",
        "runner.jobs.list_page",
        "runner.reactor.test",
        "runner.shell.list",
        "runner.shell.recordings",
        "runner.state.orch_show_sls",
    ] {
        assert!(!shown(function, "wifi"), "{function}");
    }
    for function in ["publish.publish", "publish.full_data", "publish.runner", "saltutil.wheel"] {
        assert!(!shown(function, "config.get") && shown(function, "test.echo"), "{function}");
    }
}

#[test]
fn requests_from_nobody_cannot_flood_the_log() {
    Site::new("").serve(async |master| {
        (0..1000).for_each(|_| assert!(master.gate.authenticate("guess", None).is_err()));
        let count = master.audited(args![; action = "token"]).await.len();
        assert!((120..=240).contains(&count), "{count}");
    });
}
