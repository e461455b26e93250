use pinch_tests::api::Site;
use pinch_tests::{Json, json};

#[test]
fn a_stream_that_stalls_holds_up_no_other_and_then_misses_nothing() {
    const EVENTS: u64 = 300;
    let site = Site::of(&[]);
    let token = site.log_in("admin");
    let (mut stalled, mut prompt) = (site.events(&token), site.events(&token));
    // Far more than the sockets and the shared feed hold.
    let filler = "x".repeat(30_000);
    for number in 0..EVENTS {
        site.ask(&token, "POST", "/hook/a", json!({"number": number, "filler": filler})).json(200);
        assert_eq!(prompt.next_event().unwrap()["data"]["post"]["number"], number);
    }
    for number in 0..EVENTS {
        assert_eq!(stalled.next_event().unwrap()["data"]["post"]["number"], number);
    }
}

#[test]
fn a_websocket_carries_the_events_that_its_user_may_see_until_the_logout() {
    let site = Site::of(&["pi"]);
    let (admin, pinger) = (site.log_in("admin"), site.log_in("pinger"));
    let open = |token: &str| {
        let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13";
        let key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==";
        site.raw(format!("GET /ws/{token} HTTP/1.1\r\n{upgrade}\r\n{key}\r\n\r\n").as_bytes())
    };
    assert_eq!(open("wrong").status(), Some(401));
    let mut socket = open(&pinger);
    assert_eq!(socket.status(), Some(101));
    for fun in ["test.version", "test.ping"] {
        site.call(&admin, json!({"client": "local", "tgt": "pi", "fun": fun}));
    }
    loop {
        let (1, text) = socket.frame() else { continue };
        let event: Json = serde_json::from_slice(text.strip_prefix(b"data: ").unwrap()).unwrap();
        assert_ne!(event["data"]["fun"], "test.version");
        if event["data"]["return"] == true {
            break;
        }
    }
    site.ask(&pinger, "POST", "/logout", Json::Null).json(200);
    while socket.frame().0 != 8 {}
    assert!(!site.fleet.log("master").contains(&pinger));
}
