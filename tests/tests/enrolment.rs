//! Joining a fleet with a token: by one command, and by a file on the boot partition.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinch_tests::{Fleet, Json, json};

fn guarded_fleet() -> Fleet {
    Fleet::plan().master(json!({"auto_accept": false, "log_level": "trace"})).start()
}

fn create(fleet: &Fleet, terms: &[&str]) -> Json {
    fleet
        .run("pinch-key", &[&["--create-token", "--out=json"], terms].concat())
        .expect(0, &[])
        .json()
}

fn text<'a>(token: &'a Json, key: &str) -> &'a str {
    token[key].as_str().unwrap()
}

fn holding(token: &Json) -> Json {
    json!({"enrol_token": token["token"], "master_finger": token["master_finger"]})
}

fn keys(fleet: &Fleet, state: &str) -> Json {
    fleet.runner(&["key.list_all"])[state].clone()
}

fn uses_left(fleet: &Fleet, token: &Json) -> Json {
    fleet.run("pinch-key", &["--list-tokens", "--out=json"]).json()[text(token, "name")]["uses"]
        .clone()
}

/// A device as it is in an image: it has no master, id or key.
fn blank(fleet: &Fleet, node: &str) {
    let config = json!({
        "root_dir": fleet.path(node), "master": "127.0.0.1", "master_port": fleet.port,
        "log_level": "info", "acceptance_wait_time": 0.2, "recon_default": 50, "recon_max": 300,
    });
    fleet.write(&format!("{node}/conf/minion"), &config.to_string());
}

fn boot_text(token: &Json) -> String {
    let [master, finger, secret] = ["master", "master_finger", "token"].map(|key| text(token, key));
    format!(
        "\u{feff}master: {master}\r\nmaster_finger: {finger}\r\nenrol_token: {secret}\r\nid: pi-{{serial}}"
    )
}

fn boot(fleet: &mut Fleet, node: &str, serial: &str, file: &str, bytes: &[u8]) {
    blank(fleet, node);
    fleet.write(&format!("{node}/sys/firmware/devicetree/base/serial-number"), serial);
    fs::write(fleet.write(&format!("{node}/{file}"), ""), bytes).unwrap();
    fleet.start_agent(node);
}

#[test]
fn the_printed_command_joins_a_device_and_the_token_is_kept_nowhere() {
    let mut fleet = guarded_fleet();
    let printed = fleet.run("pinch-key", &["--create-token"]).expect(0, &["shown only now"]).out;
    assert!(printed.contains("\nmaster: ") && printed.contains("\nenrol_token: "), "{printed}");
    let command =
        printed.lines().find_map(|line| line.trim().strip_prefix("pinch-agent ")).unwrap();
    let words = shlex::split(&format!("{command} --id 007")).unwrap();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    blank(&fleet, "a");
    fleet.spawn("pinch-agent", "a", &words).wait().expect(0, &["restart the agent", "as 007"]);
    let saved = fs::metadata(fleet.path("a/conf/minion.d/join.conf")).unwrap();
    assert_eq!(saved.permissions().mode() & 0o777, 0o600);
    assert!(!fleet.path("a/var").exists(), "an image that is cloned now must hold no key");

    fleet.start_agent("a");
    fleet.wait_up("007");
    let secret = words[5].as_bytes();
    let stored = fs::read_dir(fleet.path("master/state")).unwrap().map(|it| it.unwrap().path());
    for file in stored.chain(["master/log.err", "a/log.err"].map(|log| fleet.path(log))) {
        let bytes = fs::read(&file).unwrap_or_default();
        assert!(!bytes.windows(secret.len()).any(|it| it == secret), "{}", file.display());
    }
}

#[test]
fn a_join_that_could_not_work_writes_nothing() {
    let fleet = guarded_fleet();
    let token = create(&fleet, &[]);
    blank(&fleet, "a");
    let join = |more: &[&str]| {
        fleet.spawn("pinch-agent", "a", &[&["--join", "127.0.0.1"], more].concat()).wait()
    };
    join(&["--token", "x"]).expect(64, &["--finger"]);
    join(&["--finger", ""]).expect(1, &["master_finger is missing"]);
    join(&["--finger", "ab:cd"]).expect(1, &["not a fingerprint"]);
    join(&["--finger", text(&token, "master_finger"), "--id", "{seriel}"]).expect(1, &["serial"]);
    assert!(!fleet.path("a/conf/minion.d").exists());
}

#[test]
fn clones_of_one_image_get_their_own_ids_and_keys_and_a_taken_id_is_denied() {
    let mut fleet = guarded_fleet();
    let token = create(&fleet, &["--uses", "5", "--ids", "pi-*"]);
    let file = boot_text(&token);
    let utf16: Vec<u8> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    boot(&mut fleet, "a", "10000000a1\0", "boot/firmware/pinch.conf", file.as_bytes());
    boot(&mut fleet, "b", "10000000b2\0", "boot/pinch.conf.txt", &utf16);
    fleet.wait_up("pi-10000000a1");
    fleet.wait_up("pi-10000000b2");
    let fingers = &fleet.runner(&["key.finger", "pi-*"])["minions"];
    assert_ne!(fingers["pi-10000000a1"], fingers["pi-10000000b2"]);
    assert!(!fleet.path("a/boot/firmware/pinch.conf").exists());

    boot(&mut fleet, "c", "10000000a1\0", "boot/pinch.conf", file.as_bytes());
    fleet.wait_log("c", "the id pi-10000000a1 is already taken");
    assert_eq!(&fleet.runner(&["key.finger", "pi-*"])["minions"], fingers);

    fleet.kill_agent("b");
    fleet.wait_down("pi-10000000b2");
    fleet.start_agent("b");
    fleet.wait_up("pi-10000000b2");
    assert_eq!(uses_left(&fleet, &token), 3);
}

#[test]
fn a_boot_file_with_no_fingerprint_stops_a_new_device() {
    let mut fleet = guarded_fleet();
    boot(&mut fleet, "a", "a1", "boot/pinch.conf", b"master: 127.0.0.1\nenrol_token: x\n");
    fleet.agent("a").wait().expect(1, &["pinch.conf: master_finger is missing"]);
    fleet.call("a", &["--diagnose"]).expect(1, &["pinch.conf: master_finger is missing"]);
    assert!(fleet.path("a/boot/pinch.conf").exists());
}

#[test]
fn a_diagnosis_tries_the_master_that_a_boot_file_names_and_leaves_the_file() {
    let fleet = guarded_fleet();
    let token = create(&fleet, &[]);
    blank(&fleet, "a");
    let finger = text(&token, "master_finger");
    fleet.write("a/boot/pinch.conf", &format!("master: 127.0.0.1:1\nmaster_finger: '{finger}'\n"));
    fleet.call("a", &["--diagnose"]).expect(1, &["127.0.0.1:1", "not running"]);
    assert!(fleet.path("a/boot/pinch.conf").exists() && !fleet.path("a/conf/minion.d").exists());
}

#[test]
fn a_bad_token_says_why_and_leaves_the_key_pending() {
    let mut fleet = guarded_fleet();
    let (brief, narrow) =
        (create(&fleet, &["--expires", "1s"]), create(&fleet, &["--ids", "pi-*"]));
    let deleted = create(&fleet, &[]);
    fleet.run("pinch-key", &["--delete-token", text(&deleted, "name")]).expect(0, &[]);
    fleet.run("pinch-key", &["--delete-token", text(&deleted, "name")]).expect(1, &["no such"]);
    pinch_tests::wait_until("the token to expire", || {
        fleet.runner(&["token.list"])[text(&brief, "name")]["expired"] == true
    });
    let cases = [
        ("a", brief, "has expired"),
        ("b", narrow, "is not for this id"),
        ("c", deleted, "is not known"),
    ];
    for (id, token, why) in cases {
        fleet.add_agent(id, holding(&token));
        fleet.wait_log(id, &format!("its enrolment token {why}"));
    }
    assert_eq!(keys(&fleet, "minions_pre"), json!(["a", "b", "c"]));
    fleet.run("pinch-key", &["-y", "-a", "a"]).expect(0, &[]);
    fleet.wait_up("a");
}

#[test]
fn devices_that_race_for_a_token_get_no_more_than_its_uses() {
    let mut fleet = guarded_fleet();
    let token = create(&fleet, &["--uses", "2"]);
    let ids = ["a", "b", "c", "d"];
    ids.iter().for_each(|id| fleet.add_agent(id, holding(&token)));
    let count = |text| ids.iter().filter(|id| fleet.log(id).contains(text)).count();
    pinch_tests::wait_until("an answer for each", || {
        count("connected to") + count("no uses left") == 4
    });
    assert_eq!(keys(&fleet, "minions").as_array().unwrap().len(), 2);
    assert_eq!(uses_left(&fleet, &token), 0);
}

#[test]
fn a_token_accepts_a_pending_key_but_undoes_no_rejection_or_deletion() {
    let mut fleet = guarded_fleet();
    let token = create(&fleet, &["--uses", "9"]);
    for id in ["a", "b"] {
        // With no fingerprint the token is not sent.
        fleet.add_agent(id, json!({"enrol_token": token["token"]}));
        fleet.wait_log(id, "enrol_token is not sent");
        fleet.wait_log(id, "waiting for `pinch-key -a");
    }
    fleet.run("pinch-key", &["-y", "-r", "b"]).expect(0, &[]);
    fleet.agent("b").kill_tree();
    fs::remove_file(fleet.path("b/log.err")).unwrap();
    ["a", "b"].iter().for_each(|id| fleet.add_agent(id, holding(&token)));
    fleet.wait_up("a");
    fleet.wait_log("b", "its key has been rejected");

    fleet.run("pinch-key", &["-y", "-d", "a"]).expect(0, &[]);
    // The device has erased its token, so it is given it again.
    fleet.add_agent("a", holding(&token));
    fleet.wait_log("a", "has let this key in once");
    assert_eq!((keys(&fleet, "minions"), uses_left(&fleet, &token)), (json!([]), json!(8)));
}

#[test]
fn terms_past_their_limits_are_refused() {
    let fleet = guarded_fleet();
    let refused = |terms: &[&str], why| {
        fleet.run("pinch-key", &[&["--create-token"], terms].concat()).expect(1, &[why]);
    };
    create(&fleet, &["--expires", "3650d", "--ids", &"x".repeat(256)]);
    refused(&["--expires", "3651d"], "to 3650d");
    refused(&["--ids", &"x".repeat(257)], "256 bytes");
    refused(&["--uses", "0"], "1 or more");
    fleet.run("pinch-run", &["--async", "token.create"]).expect(1, &["would keep the token"]);
    fleet.run("pinch-key", &["--uses", "2"]).expect(64, &["--create-token"]);
}

#[test]
fn a_strangers_pending_key_gives_way_to_a_token_and_a_new_key_does_not_undo_a_deletion() {
    let mut fleet = guarded_fleet();
    fleet.add_agent("stranger", json!({"id": "pi"}));
    pinch_tests::wait_until("a pending key", || keys(&fleet, "minions_pre") == json!(["pi"]));
    let mut config = holding(&create(&fleet, &["--uses", "5"]));
    config["id"] = "pi".into();
    fleet.add_agent("pi", config.clone());
    fleet.wait_up("pi");
    assert_eq!(fleet.job(&["pi", "cmd.run", "echo $AGENT"]).json(), json!({"pi": "pi"}));

    ["stranger", "pi"].into_iter().for_each(|node| fleet.agent(node).kill_tree());
    fleet.runner(&["key.delete", "pi"]);
    fleet.add_agent("rekeyed", config);
    fleet.wait_log("rekeyed", "or another for this id");
    assert_eq!((keys(&fleet, "minions"), keys(&fleet, "minions_pre")), (json!([]), json!(["pi"])));
}
