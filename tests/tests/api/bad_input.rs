use pinch_tests::api::Site;
use pinch_tests::{Fleet, Json, json};

fn ping() -> Json {
    json!({"client": "local", "tgt": "pi", "fun": "test.ping"})
}

#[test]
fn what_is_too_large_or_malformed_is_refused_with_its_own_status() {
    let site = Site::start(Fleet::plan(), json!({"max_request_body_size": 100_000}), json!({}));
    let token = site.log_in("admin");
    let post = |kind: &str, body: &[u8]| {
        let head = format!("POST / HTTP/1.1\r\nX-Auth-Token: {token}\r\nContent-Type: {kind}\r\n");
        [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
    };
    let aliases = (1..9).fold("a0: &a0 [x, x, x, x]\n".to_owned(), |text, level| {
        format!("{text}a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(4))
    });
    let chunk = format!("8000\r\n{}\r\n", " ".repeat(0x8000));
    let chunked =
        format!("POST /login HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}0\r\n\r\n");
    let rows: [(Vec<u8>, &[u16]); 10] = [
        (format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(40_000)).into(), &[431]),
        (format!("GET / HTTP/1.1\r\n{}\r\n", "A: a\r\n".repeat(200)).into(), &[431]),
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n".into(), &[400]),
        (b"GET /jobs/%ff HTTP/1.1\r\n\r\n".into(), &[400]),
        (post("application/json", &vec![b' '; 4 << 20]), &[413]),
        (chunked.into(), &[413]),
        (post("application/json", &[b'['; 90_000]), &[400]),
        (post("application/x-yaml", &[b'['; 90_000]), &[400]),
        (post("application/json", b"\"\xff\""), &[400]),
        (post("application/x-yaml", aliases.as_bytes()), &[400, 413]),
    ];
    for (number, (bytes, wanted)) in rows.iter().enumerate() {
        let status = site.raw(bytes).status();
        assert!(status.is_some_and(|it| wanted.contains(&it)), "row {number}: {status:?}");
    }
}

#[test]
fn no_mix_of_keys_and_values_gives_a_server_error() {
    let mut site = Site::of(&[]);
    let token = site.log_in("admin");
    let values = json!([
        null, true, -1, 0, 1e300, "", "*", "(", "a=[", "\u{0}", "10%", [], [[]], ["a", 1], {}, {"__kwarg__": true},
        "test.ping", "jobs.list_jobs", "key.finger", "event.send", "compound", "list", "x".repeat(5000),
    ]);
    let values = values.as_array().unwrap();
    let keys = "tgt tgt_type fun arg kwarg timeout batch subset ret metadata match jid tag username password eauth token token_expire mid";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let (client, fun) = [
            ("local", "test.ping"),
            ("local_batch", "test.ping"),
            ("runner", "jobs.list_jobs"),
            ("wheel", "key.finger"),
        ][random.usize(..4)];
        let mut body = json!({"client": client, "tgt": "*", "fun": fun});
        for key in keys.split(' ') {
            if random.u8(..6) == 0 {
                body[key] = values[random.usize(..values.len())].clone();
            }
        }
        let path = ["/", "/", "/", "/minions", "/hook/a%00b", "/hook/a", "/api/v1/jobs"]
            [random.usize(..7)];
        let reply = site.ask(&token, "POST", path, body.clone());
        assert!(reply.status < 500, "{path} {body}: {reply:?}");
    }
    assert!(site.fleet.master().is_running());
}

#[test]
fn clients_that_stall_delay_nobody_and_make_way_for_others() {
    let mut site = Site::of(&["pi"]);
    // A quarter of the files are for the API.
    let master = site.fleet.command("pinch-master", "master", &[]);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -n 400 && exec \"$@\"", "sh"])
        .arg(master.get_program())
        .args(master.get_args());
    site.fleet.start_master_as(limited);
    site.fleet.wait_up("pi");
    let token = site.log_in("admin");
    let mut events = site.events(&token);
    let halves: [&[u8]; 2] =
        [b"GET / HTTP/1.1\r\nA:", b"POST /login HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"];
    let mut stalled: Vec<_> = (0..300).map(|number| site.raw(halves[number % 2])).collect();
    assert_eq!(site.call(&token, ping()), json!({"pi": true}));
    assert_eq!(stalled[0].status(), None);
    let metrics = site.get(&token, "/metrics").text;
    let open = metrics.lines().find_map(|line| line.strip_prefix("pinch_http_connections "));
    // A cluster's coordinator is passed a connection only when its first head is whole.
    let least = if site.fleet.database.is_some() { 45 } else { 90 };
    assert!((least..=101).contains(&open.unwrap().parse::<u32>().unwrap()), "{open:?}");
    assert!(events.next_event().is_some(), "a client that had logged in was put out");
}

#[test]
fn a_mistake_in_the_config_stops_the_start_and_is_named() {
    for (rest, wanted) in [
        (json!({"port": 8000}), "set ssl_crt and ssl_key"),
        (json!({"port": 70000, "disable_ssl": true}), "port must be"),
        (json!({"ssl_crt": "@ROOT@/none", "ssl_key": "@ROOT@/none"}), "cannot read"),
        (json!({"disable_ssl": true, "authorized_ips": ["here"]}), "is no IP address"),
        (json!({"disable_ssl": true, "api_acl": {"user": {}}}), "api_acl must have"),
    ] {
        let fleet = Fleet::plan().master(json!({"rest_cherrypy": rest})).lay_out();
        fleet.run("pinch-master", &["--check-config"]).expect(1, &[wanted]);
    }
}

#[test]
fn a_request_that_never_ends_is_given_up() {
    let site = Site::of(&[]);
    let mut head = site.raw(b"GET / HTTP/1.1\r\nA:");
    let mut body = site.raw(b"POST /login HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
    assert_eq!(body.status(), Some(408));
    assert!(matches!(std::io::Read::read(&mut head.0, &mut [0]), Ok(0)), "it is still open");
}
