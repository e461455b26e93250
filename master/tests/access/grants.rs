//! What each kind of grant allows.

use pinch_master::access::Rules;
use pinch_master::operations::{Action, Hook, Principal, Stage, Use};
use pinch_runtime::args;
use pinch_value::{Map, Value};

use crate::{Site, is_denied, job, owner, shared, turn};

/// Each line is `yes` or `no`, a user, and a job or `run|RUNNER|ARGUMENTS...`.
fn check(config: &str, lines: &str) {
    Site::new(config).serve(async |master| {
        for line in lines.trim().lines() {
            let [wanted, user, call] = line.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let who = if user == "root" { owner() } else { master.user(user).await };
            let (call, check) = call
                .split_once(" --health-check ")
                .map_or((call, None), |(call, it)| (call, Some(it)));
            let mut request = job(call);
            request.options.health_check = check.map(Into::into);
            let outcome = if call.starts_with("run|") {
                let args = pinch_runtime::Args::from_list(request.args);
                master.gate.allows(&who, master.gate.call_of(&request.function, &args))
            } else {
                master.gate.execute(&who, request).await.map(drop)
            };
            let said = format!("{line}: {outcome:?}");
            assert_eq!(is_denied(outcome), wanted == "no", "{said}");
        }
    });
}

#[test]
fn functions_targets_and_arguments_match_as_in_salt() {
    let grants = r"
        ann: ['test\.e', 'grains.(get|item)$', ping, '*']
        bo: [{web1: test.ping}, {web2: [test.ping]}, {'N@site:north and not web2': [test.true]}]
        cy: [{'*': [{cmd.run: [{args: ['echo \w+$']}, {args: [null, b], kwargs: {x: 'True'}}]}]}]
        ops%: [.*]
        '*': [test.version]";
    check(
        &shared(grants),
        r"yes ann *|test.echo
        no ann *|test.ping
        yes ann *|grains.item
        no ann *|grains.items
        no ann *|test.version
        yes ann *|saltutil.find_job|1
        yes bo web2|test.ping
        no bo web*|test.ping
        yes bo G@none:x or web1|test.true
        no bo web2|test.true
        yes bo nothing|test.ping
        no bo nothing|cmd.run
        yes cy db1|cmd.run|echo hi
        no cy db1|cmd.run|echo hi; id
        no cy db1|cmd.run|cmd=echo hi
        yes cy db1|cmd.run|a|b|x=true
        no cy db1|cmd.run|a|b
        yes dee *|test.version
        no ann I@key:s*|test.echo
        no ann web1 and ( J;@key;s )|test.echo
        no ops% *|test.ping
        no ann.* *|test.echo
        no ann run|test.arg",
    );
}

#[test]
fn runners_and_the_wheel_have_grants_of_their_own() {
    let grants = r"
        ann: ['@runner']
        bo: ['@wheels', '@jobs']
        cy: [{'@runner': ['jobs.list_jobs$', {test.arg: {args: [red$]}}]}, {'@key': [finger]}]";
    check(
        &shared(grants),
        r"yes ann run|salt.cmd
        yes ann run|mine_own.thing
        no ann run|key.list_all
        no ann *|test.ping
        yes bo run|key.delete
        yes bo run|jobs.active
        no bo run|jobs.purge
        no bo run|manage.up
        yes cy run|jobs.list_jobs
        no cy run|jobs.list_jobs_filter
        yes cy run|test.arg|red
        no cy run|test.arg|reddish
        yes cy run|key.finger
        no cy run|key.accept
        yes dee run|auth.whoami",
    );
}

#[test]
fn code_needs_its_own_grant_however_it_is_spelled() {
    let grants = r"
        ann: [state.*, schedule.*, mine.*, cp.*, test.ping, '@reactor', '@state', '@auth']
        bo: [state.single, {'*': [{cmd.run: {args: ['true$']}}]}, {'@reactor': [test]}]
        cy: [state.*, {web1: [cmd.run]}]
        op: [{'N@site:north': [role:operator]}, '@label']";
    check(
        &shared(grants),
        r"yes ann *|state.apply
        no ann *|state.apply --health-check true
        no ann *|state.single|cmd.run|id
        no ann *|state.template_str|x
        no ann *|schedule.add|x|function=cmd.run
        yes ann *|schedule.add|x|function=test.ping
        no ann *|schedule.add|x|function=mine.send|job_args=[cmd.run]
        no ann *|schedule.add|x|function=[test.ping, cmd.run]
        no ann *|schedule.add|x|function=test.ping|health_check=id
        no ann *|schedule.modify|x|health_check=id
        no ann *|schedule.modify|x|job_args=[id]
        no ann *|mine.send|cmd.run|id
        no ann *|mine.send|name=cmd.run
        no ann *|mine.send|test.ping|mine_function=cmd.run
        yes ann *|mine.update
        no ann *|mine.update|false|[cmd.run]
        no ann *|cp.get_file|a|b|template=jinja
        yes ann run|reactor.list
        no ann run|reactor.test
        no ann run|state.orchestrate_single
        no ann run|auth.create_token
        yes bo *|state.single|test.nop|x --health-check true
        no bo *|state.single|test.nop|x --health-check id
        yes bo run|reactor.test
        yes cy web1|state.high --health-check id
        no cy web2|state.apply --health-check id
        yes op web*|state.apply
        no op web*|state.apply|pillar={a: b}
        no op *|state.apply
        no op web1|cmd.run
        no op run|salt.cmd
        no op run|label.set",
    );
}

#[test]
fn a_schedule_or_the_mine_runs_only_what_its_caller_could() {
    let grants = r"
        ann: [schedule.add, schedule.modify, mine.update, test.ping, role:operator]
        bo: [schedule.*, mine.*, cmd.run]";
    check(
        &shared(grants),
        r"yes ann *|schedule.add|x|fun=test.ping
        yes ann *|schedule.add|x|function=state.apply|args=[web]|kwargs={test: true}
        no ann *|schedule.add|x|fun=cmd.run
        no ann *|schedule.add|x|func=cmd.run
        no ann *|schedule.add|x|function=None|fun=cmd.run
        no ann *|schedule.add|x|function=state.apply|kwargs={pillar: {a: b}}
        no ann *|schedule.add|x|function=state.apply|job_kwargs={}|kwargs={pillar: {a: b}}
        no ann *|schedule.add|x|function=mine.update|args=[false, [cmd.run]]
        yes ann *|schedule.modify|x|hours=2
        yes ann *|schedule.modify|x|function=test.ping|job_args=[]|job_kwargs=None
        no ann *|schedule.modify|x|function=cmd.run|args=[id]|kwargs={}
        no ann *|schedule.modify|x|args=[id]
        no ann *|schedule.modify|x|job_args=[id]
        no ann *|schedule.modify|x|kwargs={cmd: id}
        no ann *|schedule.modify|x|kwargs=None
        no ann *|schedule.modify|x|function=None|fun=cmd.run
        no ann *|schedule.modify|x|function=state.apply
        no ann *|mine.update|mine_functions={cmd.run: [id]}
        yes bo *|schedule.modify|x|args=[id]
        yes bo *|mine.update|mine_functions={cmd.run: [id]}",
    );
}

#[test]
fn a_grant_for_webhooks_or_metrics_allows_only_that() {
    Site::with_users("hook: [allow:hook]\nprom: [allow:metrics]").serve(async |master| {
        for name in ["hook", "prom"] {
            let (who, gate) = (master.user(name).await, &master.gate);
            let hook = Hook { tag: "salt/netapi/hook/x".into(), data: Map::new() };
            assert_eq!(gate.execute(&who, hook).await.is_ok(), name == "hook");
            assert_eq!(gate.execute(&who, Use::of("metrics")).await.is_ok(), name == "prom");
            assert!(is_denied(gate.allows(&who, Action::Listen)));
            assert!(is_denied(gate.execute(&who, job("*|test.ping").target).await));
            assert!(is_denied(gate.execute(&who, job("*|saltutil.find_job|1")).await));
            assert!(master.run(&who, "auth.whoami", args![]).await.is_ok());
        }
    });
}

#[test]
fn the_blacklist_beats_every_grant_and_binds_owners() {
    let blacklist = "publisher_acl_blacklist: {modules: [cmd.run, 'pkg\\.(re|pu).*', 'user.*'], users: [ev*]}\n";
    check(
        &(shared("ann: [.*, '@runner']") + blacklist),
        r"no ann *|cmd.run
        yes ann *|cmd.run_all
        no ann *|pkg.remove
        no root *|user.add
        no root *|test.ping --health-check true
        no ann *|schedule.add|x|function=cmd.run
        no ann *|schedule.add|x|fun=cmd.run
        no ann *|schedule.modify|x|function=cmd.run
        no ann *|state.single|fun=cmd.run
        no ann run|salt.cmd|cmd.run
        yes root *|test.ping",
    );
    Site::new(&(shared("'*': [.*]") + blacklist)).serve(async |master| {
        assert!(is_denied(
            master.gate.check_password(crate::login("sharedsecret", "eve", "open")).await
        ));
        let sudo = Principal::console("eve");
        assert!(is_denied(master.gate.execute(&sudo, job("*|test.ping")).await));
        let shell = Action::Use { privilege: "shell", targets: &[], detail: "" };
        assert!(is_denied(master.gate.allows(&owner(), shell)));
        assert!(master.run(&sudo, "manage.up", args![]).await.is_ok());
    });
}

#[test]
fn no_pattern_or_role_covers_a_privilege() {
    let grants = "ann: [.*, role:operator]\nbo: [{web1: [allow:shell]}]\ncy: [role:viewer]";
    Site::with_users(grants).serve(async |master| {
        let [ann, bo, cy] =
            [master.user("ann").await, master.user("bo").await, master.user("cy").await];
        let may = |who, privilege, id: &str| {
            master
                .gate
                .allows(who, Action::Use { privilege, targets: &[id.parse().unwrap()], detail: "" })
                .is_ok()
        };
        assert!(
            may(&bo, "shell", "web1") && !may(&bo, "shell", "web2") && !may(&bo, "forward", "web1")
        );
        assert!(!may(&ann, "shell", "web1"));
        let hook = || Hook { tag: "salt/netapi/hook/x".into(), data: Map::new() };
        for (who, hooks, counts) in [(&ann, true, true), (&bo, false, false), (&cy, false, true)] {
            assert_eq!(master.gate.execute(who, hook()).await.is_ok(), hooks, "{who}");
            assert_eq!(master.gate.execute(who, Use::of("metrics")).await.is_ok(), counts, "{who}");
        }
        assert!(is_denied(master.gate.execute(&cy, Stage).await));
        assert!(master.gate.execute(&Principal::webhook(None), hook()).await.is_ok());
        assert!(is_denied(
            master.gate.execute(&Principal::webhook(None), job("*|test.ping")).await
        ));
    });
}

#[test]
fn an_option_or_a_runner_with_no_stated_permission_is_for_owners() {
    Site::with_users("ann: [.*, '@runner']").serve(async |master| {
        let request = pinch_value::map! { "novelty" => true };
        let job = Action::Job { function: "test.ping", args: &[], targets: &[], request: &request };
        let runner = Action::Run { function: "new.thing", args: &args![], is_built_in: true };
        for action in [job, runner] {
            assert!(is_denied(master.gate.allows(&master.user("ann").await, action)));
            assert!(master.gate.allows(&owner(), action).is_ok());
        }
    });
}

#[test]
fn steering_a_job_and_replaying_a_reaction_need_what_starting_it_would() {
    let grants = "op: [{'web*': [role:operator, allow:all-jobs]}]\nann: ['@reactor']\nbo: ['@reactor', cmd.run]";
    Site::with_users(grants).serve(async |master| {
        let op = master.user("op").await;
        for (line, may) in
            [("web*|state.apply", true), ("*|state.apply", false), ("web1|cmd.run|id", false)]
        {
            let mut request = job(line);
            request.options.queue = Some(std::time::Duration::from_secs(3600));
            let jid = master.start(&owner(), request).await.to_string();
            assert_eq!(
                !is_denied(master.run(&op, "rollout.cancel", args![jid]).await),
                may,
                "{line}"
            );
        }
        assert!(is_denied(master.run(&op, "manage.down", args![; removekeys = true]).await));

        master.run(&owner(), "event.send", args!["alarm"]).await.unwrap();
        while !master.coordinator.reactor.is_idle() {
            turn().await;
        }
        for (name, wanted) in [("ann", "ann has no grant for cmd.run"), ("bo", "'replayed'")] {
            let said =
                master.run(&master.user(name).await, "reactor.replay", args!["all"]).await.unwrap();
            assert!(said.to_string().contains(wanted), "{said}");
        }
        let rows = master.audited(args![; function = "cmd.run", id = "db1"]).await;
        let users: Vec<_> = rows.iter().map(|row| row.get("user").unwrap().clone()).collect();
        assert_eq!(users, ["Reactor", "ann", "bo"].map(Value::from));
    });
}

#[test]
fn a_grant_that_makes_no_sense_is_named_and_a_scope_by_grain_is_warned_of() {
    let grants = "ann: ['*', role:admin, allow:shel, {cmd.run: {args: [x]}}, {'G@os:x': [a]}, {'a and': [b]}, 7, {'N@site:x': ['@jobs']}]";
    let warnings = Rules::read(&Site::with_users(grants).config()).unwrap().warnings;
    let wanted = [
        "'*' is not a regular",
        "role:admin",
        "\"shell\"",
        "under a target",
        "goes by grains",
        "not a target",
        "7 is neither",
        "for the master",
    ];
    assert_eq!(warnings.len(), wanted.len(), "{warnings:#?}");
    for (warning, wanted) in warnings.iter().zip(wanted) {
        assert!(
            warning.starts_with("external_auth: sharedsecret: ann: ") && warning.contains(wanted),
            "{warning}"
        );
    }
    let peers = Rules::read(&Site::new("peer: {'*': [a]}").config()).unwrap().warnings;
    assert!(peers[0].starts_with("peer: '*' is not a regular expression"));
    for (config, wanted) in [
        ("external_auth: {file: {ann: []}}", "it needs ^filename"),
        ("external_auth: {file: {^filename: a, ^hashtyp: b}}", "^hashtype"),
        ("external_auth: {sharedsecret: {}}", "`sharedsecret`"),
        ("publisher_acl_blacklist: {module: [a]}", "not `module`"),
    ] {
        let error = Rules::read(&Site::new(config).config()).err().unwrap();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn any_value_as_a_list_of_grants_is_read_without_a_panic() {
    fn any(random: &mut fastrand::Rng, depth: u8) -> String {
        let words = [
            "'*'",
            "'@runner'",
            "args",
            "kwargs",
            "null",
            "1",
            "'('",
            "role:viewer",
            "'N@a:b'",
            "''",
        ];
        match random.u8(..if depth == 0 { 1 } else { 4 }) {
            0 => words[random.usize(..words.len())].into(),
            1 => format!("[{}, {}]", any(random, depth - 1), any(random, depth - 1)),
            _ => format!("{{{}: {}}}", any(random, 0), any(random, depth - 1)),
        }
    }
    let (mut random, site, mut sound) = (fastrand::Rng::with_seed(1), Site::new(""), 0);
    for _ in 0..300 {
        site.configure(&shared(&format!("ann: {}", any(&mut random, 4))));
        sound += usize::from(Rules::read(&site.config()).unwrap().warnings.is_empty());
    }
    assert!((30..270).contains(&sound), "{sound}");
}
