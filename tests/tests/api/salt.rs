use pinch_tests::api::{PASSWORD, Site};
use pinch_tests::{Fleet, Json, json};

#[test]
fn a_large_return_streams_through_both_apis_in_little_memory() {
    const BYTES: usize = 48 << 20;
    let mut site = Site::of(&["pi"]);
    let token = site.log_in("admin");
    let run = |bytes: usize| {
        let command = format!("head -c {bytes} /dev/zero | tr '\\0' x");
        json!({"client": "local", "tgt": "pi", "fun": "cmd.run", "arg": [command], "full_return": true})
    };
    site.call(&token, run(1 << 20));
    let before = site.fleet.master().memory("VmHWM");
    let answer = site.call(&token, run(BYTES));
    let jid = answer["pi"]["jid"].as_str().unwrap();
    let stored = site.get(&token, &format!("/api/v1/jobs/{jid}/returns/pi")).json(200);
    let lengths = [&answer["pi"]["ret"], &stored["return"]].map(|it| it.as_str().unwrap().len());
    assert_eq!(lengths, [BYTES; 2]);
    let growth = site.fleet.master().memory("VmHWM") - before;
    assert!(growth < BYTES as u64 / 2, "the master grew by {growth}");
}

#[test]
fn an_agent_connects_with_a_key_that_was_made_for_it_and_no_event_has_the_key() {
    let mut site = Site::start(Fleet::plan(), json!({}), json!({"auto_accept": false}));
    let token = site.log_in("admin");
    let mut events = site.events(&token);
    let make = json!({"client": "wheel", "fun": "key.gen_accept", "id_": "pi"});
    let pair = site.call(&token, make.clone())["data"]["return"].take();
    assert_eq!(site.call(&token, make)["data"]["return"], json!({}));
    let secret = pair["priv"].as_str().unwrap();
    site.fleet.write("pi/state/pki/agent.key", secret);
    site.fleet.add_agent("pi", json!({}));
    site.fleet.wait_up("pi");
    let digits = secret.split_whitespace().last().unwrap();
    while let Some(event) = events.next_event().filter(|it| it["tag"] != "salt/minion/pi/start") {
        assert!(!event.to_string().contains(digits), "{event}");
    }
}

#[test]
fn the_config_is_shown_without_what_could_be_secret() {
    let config = json!({"saltgui_motd_txt": "hello", "vault": {"key": "hush"}, "ext_pillar": [{"cmd_json": "echo {} #hush"}]});
    let site = Site::start(Fleet::plan(), json!({}), config);
    let shown =
        site.call(&site.log_in("viewer"), json!({"client": "wheel", "fun": "config.values"}));
    assert_eq!(shown["data"]["return"]["saltgui_motd_txt"], "hello");
    assert!(["hush", PASSWORD].iter().all(|secret| !shown.to_string().contains(secret)), "{shown}");
}

#[test]
fn the_config_moves_paths_and_shuts_addresses_out() {
    let rest = json!({
        "root_prefix": "/salt/", "webhook_url": "/ci/in", "webhook_disable_auth": true,
        "authorized_ips": ["127.0.0.1", "192.0.2.7"], "api_acl": {"users": {"*": ["192.0.2.7"]}},
    });
    let site = Site::start(Fleet::plan(), rest, json!({"trusted_proxies": ["127.0.0.1"]}));
    let login =
        json!({"username": "admin", "password": PASSWORD, "eauth": "sharedsecret"}).to_string();
    for (path, from, status) in [
        ("/salt/ci/in/a", "127.0.0.1", 200),
        ("/salt/hook/a", "127.0.0.1", 404),
        ("/login", "192.0.2.7", 404),
        ("/salt/login", "192.0.2.7", 200),
        ("/salt/login", "127.0.0.1", 401),
        ("/salt/token", "127.0.0.1", 401),
        ("/salt/ci/in/a", "192.0.2.8", 403),
    ] {
        let headers = [("content-type", "application/json"), ("x-forwarded-for", from)];
        assert_eq!(site.send("POST", path, &headers, &login).status, status, "{path} from {from}");
    }
}

#[test]
fn the_functions_that_saltgui_asks_for_are_there() {
    let beacons =
        json!({"beacons": {"load": [{"interval": 3600}, {"averages": {"1m": [0, 1000]}}]}});
    let site = Site::start(Fleet::plan().agent("pi", beacons), json!({}), json!({}));
    let token = site.log_in("admin");
    let local = |fun: &str, arg: Json| {
        site.call(&token, json!({"client": "local", "tgt": "pi", "fun": fun, "arg": arg}))["pi"]
            .take()
    };
    let plain = || json!(["return_yaml=False"]);
    assert!(
        local("beacons.list_available", plain()).as_array().unwrap().contains(&"inotify".into())
    );
    assert!(local("beacons.list", plain())["load"].is_array());
    assert_eq!(local("beacons.reset", json!([]))["result"], true);
    assert!(local("beacons.list", plain())["load"].is_null());
    assert_eq!(local("test.providers", json!([]))["cmdmod"], "cmd");
    let help = site.call(&token, json!({"client": "runner", "fun": "doc.wheel"}));
    assert!(help["key.accept"].is_string() && help["jobs.active"].is_null());
    let connected = site.call(&token, json!({"client": "wheel", "fun": "minions.connected"}));
    assert_eq!(connected["data"]["return"], json!(["pi"]));
}

#[test]
fn a_run_tells_of_its_progress_and_is_found_by_a_jid_that_is_a_number() {
    let plan = Fleet::plan().agents(&["pi"]).file("srv/two.sls", "a: test.nop\nb: test.nop");
    let site = Site::start(plan, json!({}), json!({}));
    let token = site.log_in("admin");
    let mut events = site.events(&token);
    let run = json!({"client": "local", "tgt": "pi", "fun": "state.apply", "arg": ["two", "state_events=True"], "full_return": true});
    let ran = site.call(&token, run)["pi"].take();
    let jid = ran["jid"].as_str().unwrap();
    let wanted = format!("salt/job/{jid}/prog/pi/1");
    let step = std::iter::from_fn(|| events.next_event()).find(|it| it["tag"] == wanted).unwrap();
    assert_eq!(
        [&step["data"]["data"]["ret"]["__id__"], &step["data"]["data"]["len"]],
        [&json!("b"), &json!(2)]
    );
    // As pepper sends `jid=...`.
    let lookup = format!(r#"{{"client": "runner", "fun": "jobs.lookup_jid", "jid": {jid}}}"#);
    let found = site.send(
        "POST",
        "/",
        &[("x-auth-token", &token), ("content-type", "application/json")],
        &lookup,
    );
    assert_eq!(found.json(200)["return"][0]["pi"], ran["ret"]);
}
