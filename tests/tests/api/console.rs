//! What the console does beneath its pages. `tests/console` drives those in a browser.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use pinch_tests::api::{Reply, Site};
use pinch_tests::{Fleet, Json, json, wait_until};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn sign_in(site: &Site, made: &Json, next: &str) -> Reply {
    let [name, password] = ["name", "password"].map(|key| made[key].as_str().unwrap());
    let form = format!("username={name}&password={password}&next={next}");
    site.send("POST", "/console/sign-in", &[FORM], &form)
}

fn token_of(reply: &Reply) -> String {
    assert_eq!(reply.status, 303, "{}", reply.text);
    reply.header("set-cookie").split([';', '=']).nth(1).unwrap().into()
}

fn post(site: &Site, token: &str, path: &str, form: &str) -> Reply {
    site.send("POST", path, &[FORM, ("x-auth-token", token)], form)
}

fn restart(site: &mut Site) {
    site.fleet.master().kill_tree();
    site.fleet.start_master();
}

#[test]
fn one_command_opens_the_console_alone_on_loopback_until_its_last_administrator_goes() {
    let mut site = Site::without_api(Fleet::plan());
    let port = format!("port={}", site.port);
    let made = site.fleet.runner(&["console.setup", "ann", &port]);
    assert_eq!(made["address"], site.url("/console/"));
    let token = token_of(&sign_in(&site, &made, ""));
    assert!(site.get(&token, "/console/").text.contains("No devices yet"));
    for path in ["/api/v1/devices", "/events", "/metrics", "/commands", "/login"] {
        assert_eq!(site.get(&token, path).status, 404, "{path}");
    }
    assert_eq!(
        site.send("GET", "/", &[("accept", "text/html")], "").header("location"),
        "/console/"
    );

    restart(&mut site);
    let is_open = |site: &Site| TcpStream::connect(("127.0.0.1", site.port)).is_ok();
    wait_until("the console's port", || is_open(&site));
    assert_eq!(site.get(&token, "/console/audit").status, 200);

    let again = site.fleet.runner(&["console.setup", "ann"]);
    assert_eq!(again["address"], made["address"]);
    assert_eq!(site.get(&token, "/console/").status, 401, "a new password ends the old sessions");
    assert_eq!(sign_in(&site, &made, "").status, 401);
    token_of(&sign_in(&site, &again, ""));
    let kept = [
        site.fleet.runner(&["audit.search"]).to_string(),
        site.fleet.runner(&["event.read", "since=0"]).to_string(),
        site.fleet.runner(&["jobs.last_run", "function=*console*"]).to_string(),
        site.fleet.log("master"),
    ];
    assert!(!kept.concat().contains(again["password"].as_str().unwrap()));

    site.fleet.runner(&["console.remove_admin", "ann"]);
    wait_until("the port to close", || !is_open(&site));
}

#[test]
fn a_port_that_is_taken_is_named_and_makes_no_administrator() {
    let (fleet, taken) = (Fleet::of(&[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = format!("port={}", taken.local_addr().unwrap().port());
    fleet.run("pinch-run", &["console.setup", &port]).expect(1, &["cannot listen on port"]);
    assert_eq!(fleet.runner(&["console.list_admins"]), json!([]));
}

#[test]
fn the_console_opens_nothing_that_the_config_has_shut() {
    let site = Site::start(
        Fleet::plan(),
        json!({"root_prefix": "/fleet"}),
        json!({"netapi_enable_clients": []}),
    );
    let credentials = json!({"username": "admin", "password": pinch_tests::api::PASSWORD, "eauth": "sharedsecret"});
    let session = site.ask("", "POST", "/fleet/login", credentials).json(200);
    let token = session["return"][0]["token"].as_str().unwrap();
    for path in ["/", "/run", "/do/create-release", "/devices/a/terminal/socket"] {
        let refused = site.get(token, &format!("/fleet/console{path}"));
        assert!(refused.status == 403 && refused.text.contains("netapi_enable_clients"), "{path}");
        assert!(refused.text.contains(r#"<base href="/fleet/console/">"#));
    }
    assert_eq!(site.fleet.runner(&["console.setup"])["address"], site.url("/fleet/console/"));

    let site = Site::start(Fleet::plan(), json!({"console": false}), json!({}));
    assert_eq!(site.get(&site.log_in("admin"), "/console/").status, 404);
    site.fleet.run("pinch-run", &["console.setup"]).expect(1, &["console: false"]);
}

#[test]
fn guesses_with_an_unknown_backend_are_slowed_and_audited() {
    let site = Site::of(&[]);
    let name = site.fleet.runner(&["console.setup"])["name"].take();
    let form = format!("username={}&password=guess&eauth=nonsense", name.as_str().unwrap());
    let began = Instant::now();
    for _ in 0..8 {
        assert_eq!(site.send("POST", "/console/sign-in", &[FORM], &form).status, 401);
    }
    // Five are free, and the pause before each further one doubles.
    assert!(began.elapsed() >= Duration::from_millis(250 + 500 + 1000));
    wait_until("a row for each guess", || {
        let rows = site.fleet.runner(&["audit.search", "action=login", "outcome=refused"]);
        rows.as_array().unwrap().len() == 8
    });
}

#[test]
fn no_other_site_can_act_and_a_sign_in_leads_nowhere_else() {
    let site = Site::of(&[]);
    let made = site.fleet.runner(&["console.setup"]);
    for (next, to) in [
        ("/console/jobs", "/console/jobs"),
        ("//other.example", "/console/"),
        ("/logout", "/console/"),
    ] {
        assert_eq!(sign_in(&site, &made, next).header("location"), to);
    }
    let cookie = format!("session_id={}", token_of(&sign_in(&site, &made, "")));
    let create = |method, from, form: &str| {
        let headers = [FORM, ("cookie", &*cookie), ("sec-fetch-site", from)];
        let (query, body) = if method == "GET" { (form, "") } else { ("", form) };
        let status = site
            .send(method, &format!("/console/do/create-release?{query}"), &headers, body)
            .status;
        (status, site.fleet.runner(&["release.list"]).as_object().unwrap().len())
    };
    assert_eq!(create("POST", "same-site", "name=a&go=1"), (401, 0));
    assert_eq!(create("GET", "none", "name=a&go=1"), (200, 0), "a link only shows the form");
    assert_eq!(
        create("POST", "same-origin", "name=a"),
        (200, 0),
        "so does a form without its button"
    );
    assert_eq!(create("POST", "same-origin", "name=a&go=1"), (200, 1));
}

#[test]
fn an_action_is_for_no_more_devices_than_were_shown_and_a_job_starts_once() {
    let site = Site::of(&["a", "b"]);
    let token = site.log_in("admin");
    let hold = |form: &str| {
        post(&site, &token, "/console/do/hold", &format!("tgt=*&reason=r&until=1h&{form}")).status
    };
    assert_eq!([hold("go=1"), hold("go=2&online=perhaps"), hold("go=2&hour=x")], [409; 3]);
    assert_eq!(["go=2&outcome=failed", "go=2&left=failed", "go=2&answer=0"].map(hold), [409; 3]);
    assert_eq!(site.fleet.runner(&["fleet.status", "held=True"]), json!({}));

    let run = |go: &str| {
        post(
            &site,
            &token,
            "/console/run",
            &format!("tgt=*&fun=cmd.run&arg.cmd=true&once=k&go={go}"),
        )
    };
    assert!(["ask", "1"].iter().all(|go| run(go).text.contains("Yes, run on 2 devices")));
    let (first, again) = (run("2"), run("2"));
    assert!(first.status == 303 && first.header("location") == again.header("location"));
}

#[test]
fn a_page_that_stays_open_is_sent_once_and_audited_once() {
    let site = Site::of(&[]);
    let token = site.log_in("viewer");
    let tag = site.get(&token, "/console/devices").header("etag").to_owned();
    let again = || {
        site.send(
            "GET",
            "/console/devices",
            &[("x-auth-token", &token), ("if-none-match", &tag)],
            "",
        )
        .status
    };
    assert_eq!([again(), again(), again()], [304; 3]);
    let rows = site.fleet.runner(&["audit.search", "user=viewer", "function=fleet.status"]);
    assert_eq!(rows.as_array().unwrap().len(), 1);
}

#[test]
fn ones_own_token_has_ones_grants_and_ends_with_ones_password() {
    let grants = json!(["role:viewer", "@own_token"]);
    let auth = json!({"file": {"^filename": "@ROOT@/users", "ann": grants, "bo": grants}});
    let mut site = Site::start(
        Fleet::plan().file("users", "ann:one\nbo:two"),
        json!({}),
        json!({"external_auth": auth}),
    );
    let log_in = |user: &str, password: &str| {
        let session = site.ask(
            "",
            "POST",
            "/login",
            json!({"username": user, "password": password, "eauth": "file"}),
        );
        session.json(200)["return"][0]["token"].as_str().unwrap().to_owned()
    };
    let (ann, bo) = (log_in("ann", "one"), log_in("bo", "two"));
    let call = |fun: &str| json!({"client": "runner", "fun": fun, "name": "laptop"});
    let make = |login: &str| {
        site.call(login, call("own_token.create"))["token"].as_str().unwrap().to_owned()
    };
    let (anns, bos) = (make(&ann), make(&bo));
    let whoami = json!({"client": "runner", "fun": "auth.whoami"});
    assert_eq!(site.call(&anns, whoami.clone()), site.call(&ann, whoami.clone()));
    let renewed = site.ask(
        &anns,
        "POST",
        "/",
        json!({"client": "runner", "fun": "own_token.create", "name": "next"}),
    );
    assert!(renewed.text.contains("only someone who has logged in"), "{}", renewed.text);
    site.ask(&anns, "POST", "/logout", Json::Null).json(200);

    restart(&mut site);
    let works = |token: &str| site.ask(token, "POST", "/", whoami.clone()).status == 200;
    assert!(works(&anns) && works(&bos));
    site.call(&bo, call("own_token.revoke"));
    assert!(works(&anns) && !works(&bos));
    site.fleet.runner(&["master.reload"]);
    site.fleet.write("users", "ann:new\nbo:two");
    site.fleet.runner(&["master.reload"]);
    assert!(!works(&anns));
}

#[test]
fn an_argument_with_aliases_is_refused_unread() {
    let site = Site::of(&["a"]);
    let form = "tgt=a&fun=test.arg&go=1&more=%5B%26a+x,+*a%5D";
    let refused = post(&site, &site.log_in("admin"), "/console/run", form);
    assert!(refused.status == 200 && refused.text.contains("YAML alias"), "{}", refused.status);
}

#[test]
fn a_key_is_accepted_only_if_it_is_the_one_that_was_shown() {
    let mut site = Site::start(Fleet::plan(), json!({}), json!({"auto_accept": false}));
    let token = site.log_in("admin");
    let pending = |site: &Site| site.fleet.runner(&["key.list_all"])["minions_pre"].clone();
    let arrive = |site: &mut Site, node: &str| {
        site.fleet.add_agent(node, json!({"id": "new"}));
        wait_until("its key", || pending(site) == json!(["new"]));
        site.fleet.kill_agent(node);
        let form = site.get(&token, "/console/do/accept?it=new").text;
        let (_, go) = form.split_once(r#"name="go" value=""#).unwrap();
        format!("it=new&go={}", go.split('"').next().unwrap())
    };
    let first = arrive(&mut site, "first");
    site.fleet.runner(&["key.delete", "new"]);
    let second = arrive(&mut site, "second");
    assert_eq!(post(&site, &token, "/console/do/accept", &first).status, 409);
    assert_eq!(pending(&site), json!(["new"]));
    assert_eq!(post(&site, &token, "/console/do/accept", &second).status, 200);
    assert_eq!(pending(&site), json!([]));
}

#[test]
fn only_a_state_run_is_called_a_test_run_and_any_other_keeps_its_argument() {
    let site = Site::of(&["a"]);
    let (token, jid) = (site.log_in("admin"), site.fleet.submit(&["a", "test.arg", "test=True"]));
    site.fleet.wait_outcomes(&jid);
    assert!(!site.get(&token, &format!("/console/jobs/{jid}")).text.contains("This is a test run"));
    let again = site.get(&token, &format!("/console/run?like={jid}")).text;
    assert!(again.contains("pinch a test.arg test=True"));
}

#[test]
fn going_back_applies_only_the_states_that_were_rolled_out() {
    let plan = Fleet::plan().agents(&["a"]).file("srv/one.sls", "one: test.nop");
    let site = Site::start(plan, json!({}), json!({}));
    for name in ["v1", "v2"] {
        site.fleet.runner(&["release.create", name]);
    }
    let token = site.log_in("admin");
    let jid = site.fleet.submit(&["a", "state.apply", "one", "--release", "v2"]);
    site.fleet.wait_outcomes(&jid);
    let page = || site.get(&token, &format!("/console/jobs/{jid}")).text;
    wait_until("the way back", || page().contains(&format!("run?like={jid}&amp;back_to=v1")));
    let form = site.get(&token, &format!("/console/run?like={jid}&back_to=v1")).text;
    assert!(form.contains("pinch -L a state.apply one --batch 25% --release v1"));
}
