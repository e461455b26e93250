use std::process::Command;

use pinch_tests::api::Site;
use pinch_tests::{Fleet, Process, Ran, binary, json, wait_until};

/// A self-signed certificate and its key, as `NAME.crt` and `NAME.key`.
fn make_certificate(folder: &std::path::Path, name: &str) {
    let mut openssl = Command::new("openssl");
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=master".split(' '),
    );
    openssl.args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")]);
    assert!(openssl.current_dir(folder).output().unwrap().status.success());
}

/// As on a machine that has no config.
fn remotely(site: &Site, url: &str, token: &str, words: &[&str]) -> Ran {
    let mut command = Command::new(binary(words[0]));
    command
        .args(&words[1..])
        .current_dir(site.fleet.root())
        .env("HOME", site.fleet.path("scratch"));
    command.env("PINCH_URL", url).env("PINCH_TOKEN", token);
    Process::start(command, &site.fleet.scratch_path("laptop")).wait()
}

#[test]
fn the_commands_work_by_a_url_as_the_tokens_user() {
    let site = Site::of(&["pi"]);
    let (admin, pinger) = (site.log_in("admin"), site.log_in("pinger"));
    let run = |token: &str, words: &[&str]| remotely(&site, &site.url("/"), token, words);
    run(&admin, &["pinch", "pi", "cmd.run", "echo here; exit 3"]).expect(1, &["here"]);
    run(&admin, &["pinch-key", "-L"]).expect(0, &["pi"]);
    run(&admin, &["pinch-key", "--create-token"])
        .expect(0, &[&format!("127.0.0.1:{}", site.fleet.port)]);
    let (text, copy) = ("0123456789".repeat(100_000), site.fleet.path("copy"));
    site.fleet.write("original", &text);
    run(&admin, &["pinch-cp", "pi", "original", copy.to_str().unwrap()]).expect(0, &[]);
    assert!(std::fs::read_to_string(copy).unwrap() == text);
    let jobs =
        run(&admin, &["pinch-run", "jobs.list_jobs", "search_function=cmd.run", "--out=json"])
            .json();
    assert_eq!(jobs.as_object().unwrap().values().next().unwrap()["User"], "admin");
    run(&pinger, &["pinch", "pi", "test.ping"]).expect(0, &["True"]);
    run(&pinger, &["pinch", "pi", "cmd.run", "true"]).expect(1, &["pinger"]);
    run("wrong", &["pinch", "pi", "test.ping"]).expect(1, &["the token is not known"]);
    run("", &["pinch", "pi", "test.ping"]).expect(64, &["PINCH_TOKEN"]);
}

#[test]
fn the_commands_open_nothing_that_the_config_has_left_shut() {
    let site = Site::start(Fleet::plan(), json!({}), json!({"netapi_enable_clients": ["local"]}));
    let token = site.log_in("admin");
    remotely(&site, &site.url(""), &token, &["pinch-run", "manage.up"])
        .expect(1, &["netapi_enable_clients"]);
    assert_eq!(site.get(&token, "/api/v1/jobs").status, 403);
}

#[test]
fn a_new_certificate_is_used_without_a_restart_and_half_of_one_is_not() {
    if !super::has("openssl") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    ["old", "new"].iter().for_each(|name| make_certificate(folder.path(), name));
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let install = |from: &str, to: &str| std::fs::copy(path(from), path(to)).unwrap();
    install("old.crt", "crt");
    install("old.key", "key");
    let rest = json!({"disable_ssl": false, "ssl_crt": path("crt"), "ssl_key": path("key")});
    let site =
        Site::start(Fleet::plan(), rest, json!({"external_auth": {"token": {"ci": ["@runner"]}}}));
    let token =
        site.fleet.runner(&["auth.create_token", "ci"])["token"].as_str().unwrap().to_owned();
    let url = site.url("").replace("http:", "https:");
    let trusting = |name: &str| {
        remotely(&site, &url, &token, &["pinch-run", "manage.up", "--ca-file", &path(name)])
    };
    trusting("new.crt").expect(1, &["--ca-file"]);
    install("new.crt", "crt");
    wait_until("the mismatch to be seen", || {
        trusting("old.crt").expect(0, &[]);
        site.fleet.log("master").contains("keeps its old certificate")
    });
    install("new.key", "key");
    wait_until("the new certificate", || trusting("new.crt").code == 0);
    trusting("old.crt").expect(1, &["certificate"]);
}
