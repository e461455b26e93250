use pinch_tests::api::Site;
use pinch_tests::{Fleet, Json, json, wait_for};

/// One field of every item, read a page of two at a time.
fn paged(site: &Site, token: &str, path: &str, field: &str) -> Json {
    let (mut all, mut query) = (Vec::new(), "limit=2".to_owned());
    loop {
        let page = site.get(token, &format!("/api/v1/{path}?{query}")).json(200);
        let items = page["items"].as_array().unwrap();
        assert!(items.len() <= 2);
        all.extend(items.iter().map(|item| item[field].clone()));
        match page["next"].as_str() {
            Some(next) => query = format!("limit=2&cursor={next}"),
            None => return all.into(),
        }
    }
}

fn wait_state(site: &Site, token: &str, path: &str, state: &str) -> Json {
    wait_for(state, || Some(site.get(token, path).json(200)).filter(|job| job["state"] == state))
}

#[test]
fn devices_and_labels_are_paged_and_changed() {
    let site = Site::of(&["a", "b", "c"]);
    let (admin, viewer) = (site.log_in("admin"), site.log_in("viewer"));
    let put = |token, path: &str, value: Json| {
        site.ask(token, "PUT", &format!("/api/v1/devices/{path}"), json!({"value": value}))
    };
    assert_eq!(put(&admin, "a/labels/site", "007".into()).json(200), json!({"site": "007"}));
    for path in ["b/labels/site", "b/labels/x%2Fy", "c/labels/ring"] {
        put(&admin, path, "007".into()).json(200);
    }
    assert_eq!(paged(&site, &viewer, "devices", "id"), json!(["a", "b", "c"]));
    assert_eq!(paged(&site, &viewer, "labels", "devices"), json!([1, 2, 1]));
    let found = site.get(&viewer, "/api/v1/devices?target=ring:007&target_type=label").json(200);
    assert_eq!(found["items"][0]["id"], "c");
    assert_eq!(site.ask(&admin, "DELETE", "/api/v1/devices/b/labels/site", Json::Null).status, 204);
    assert_eq!(site.get(&viewer, "/api/v1/devices/b").json(200)["labels"], json!({"x/y": "007"}));
    for (reply, status) in [
        (put(&viewer, "a/labels/site", "x".into()), 403),
        (put("", "a/labels/site", "x".into()), 401),
        (put(&admin, "*/labels/site", "x".into()), 404),
        (put(&admin, "a,b/labels/site", "x".into()), 404),
        (put(&admin, "a/labels/site", 1.into()), 422),
        (site.get(&viewer, "/api/v1/devices/d"), 404),
        (site.get(&viewer, "/api/v1/devices?limit=0"), 422),
        (site.get(&viewer, "/api/v1/audit"), 403),
        (site.ask(&admin, "DELETE", "/api/v1/devices", Json::Null), 405),
    ] {
        assert_eq!(reply.json(status)["status"], status);
        assert_eq!(reply.header("content-type"), "application/problem+json");
    }
    let functions = paged(&site, &admin, "audit", "function");
    assert!(functions.as_array().unwrap().contains(&"label.remove".into()));
}

#[test]
fn a_key_starts_one_job_even_across_a_restart() {
    let mut site = Site::of(&["pi"]);
    let token = site.log_in("admin");
    let start = |site: &Site, key: &str, word: &str| {
        let job = json!({"target": ["pi"], "function": "cmd.run", "args": [format!("echo {word} >> $FLEET/ran")]});
        let headers = [
            ("x-auth-token", &*token),
            ("content-type", "application/json"),
            ("idempotency-key", key),
        ];
        site.send("POST", "/api/v1/jobs", &headers, &job.to_string())
    };
    let replies: Vec<_> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| start(&site, "k", "once")));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    });
    let path = replies[0].header("location").to_owned();
    assert!(replies.iter().all(|reply| reply.header("location") == path));
    assert_eq!(replies.iter().filter(|reply| reply.json(202)["repeated"] == false).count(), 1);
    assert_eq!(wait_state(&site, &token, &path, "finished")["outcomes"], json!({"succeeded": 1}));
    site.fleet.start_master();
    assert_eq!(start(&site, "k", "once").header("location"), path);
    assert_eq!(start(&site, "k", "other").status, 422);
    site.fleet.wait_up("pi");
    wait_state(&site, &token, start(&site, "another", "twice").header("location"), "finished");
    assert_eq!(site.fleet.lines("ran"), ["once", "twice"]);
}

#[test]
fn a_release_is_made_rolled_out_and_steered() {
    let plan = Fleet::plan().agents(&["a", "b", "c"]).file("srv/s.sls", "x: test.nop");
    let plan = plan.file("srv/top.sls", "base: {'*': [s]}");
    let site = Site::start(plan, json!({}), json!({}));
    let token = site.log_in("admin");
    let post = |path: &str, body| site.ask(&token, "POST", path, body);
    let made = post("/api/v1/releases", json!({"name": "r1"}));
    assert_eq!(made.json(201), site.get(&token, made.header("location")).json(200));
    let rollout = json!({"target": "*", "function": "state.apply", "release": "r1", "canary": 1, "canary_pause": true});
    let path = post("/api/v1/rollouts", rollout).header("location").to_owned();
    assert_eq!(wait_state(&site, &token, &path, "paused")["not_started"], 2);
    assert_eq!(post(&format!("{path}/resume"), Json::Null).status, 204);
    let jid = wait_state(&site, &token, &path, "finished")["jid"].as_str().unwrap().to_owned();
    assert_eq!(paged(&site, &token, &format!("jobs/{jid}/returns"), "id"), json!(["a", "b", "c"]));
    assert_eq!(paged(&site, &token, "rollouts", "jid"), json!([jid]));
    assert_eq!(paged(&site, &token, "releases", "devices"), json!([3]));
    let jids = paged(&site, &token, "jobs", "jid");
    assert!(jids.as_array().unwrap().is_sorted_by(|one, next| one.as_str() > next.as_str()));
    for (reply, status) in [
        (post(&format!("{path}/resume"), Json::Null), 409),
        (post("/api/v1/rollouts/20200101000000000000/pause", Json::Null), 404),
        (post("/api/v1/jobs", json!({"target": ["a", "typo"], "function": "test.ping"})), 409),
        (post("/api/v1/jobs", json!({"target": "a", "function": "test.ping", "canry": 1})), 422),
        (site.ask(&token, "DELETE", "/api/v1/releases/r1", Json::Null), 409),
        (site.ask(&token, "DELETE", "/api/v1/releases/r2", Json::Null), 404),
        (site.get(&site.log_in("viewer"), &path), 404),
    ] {
        reply.json(status);
    }
}

#[test]
fn the_document_needs_no_login_and_each_of_its_operations_does() {
    let site = Site::of(&[]);
    let document = site.get("", "/api/v1/openapi.json").json(200);
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 15);
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let in_path =
                operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "path");
            let filled = in_path.fold(path.clone(), |path, it| {
                path.replace(&format!("{{{}}}", it["name"].as_str().unwrap()), "x")
            });
            assert_eq!(
                site.ask("", &method.to_uppercase(), &filled, Json::Null).status,
                401,
                "{filled}"
            );
            assert!(!filled.contains('{'), "{filled}");
        }
    }
}
