use std::process::Command;

use pinch_tests::api::Site;
use pinch_tests::{Fleet, Json, has_namespaces, json, wait_until};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples/prometheus");

fn figure(page: &str, name: &str) -> f64 {
    let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
}

#[test]
fn metrics_count_what_has_happened_and_have_all_that_the_alerts_use() {
    let plan = Fleet::plan().agents(&["a", "b"]).file("srv/wrong.sls", "{{ 1 / 0 }}");
    let plan = plan
        .file("srv/top.sls", "base: {'*': [motd]}")
        .file("srv/motd.sls", "@ROOT@/motd: {file.managed: [contents: hi]}");
    let mut site = Site::start(plan, json!({}), json!({"reactor": [{"x": ["salt://wrong.sls"]}]}));
    assert_eq!(site.get("", "/metrics").status, 401);
    assert_eq!([site.get("", "/healthz").status, site.get("", "/readyz").status], [200; 2]);
    let token = site.log_in("viewer");
    site.fleet.kill_agent("b");
    site.fleet.wait_down("b");
    let before = site.get(&token, "/metrics").text;
    site.fleet.job(&["a", "state.apply", "test=True"]);
    site.fleet.job(&["*", "test.false"]);
    site.fleet.runner(&["event.send", "x"]);
    let mut page = String::new();
    wait_until("the failed reaction and the drift", || {
        page = site.get(&token, "/metrics").text;
        figure(&page, "pinch_reactor_failed_reactions{rule=\"x -> salt://wrong.sls\"}") == 1.0
            && figure(&page, "pinch_devices{state=\"drifted\"}") == 1.0
    });
    for state in ["online", "offline"] {
        assert_eq!(figure(&page, &format!("pinch_agents{{state=\"{state}\"}}")), 1.0);
    }
    let growth = |name| figure(&page, name) - figure(&before, name);
    assert_eq!(growth("pinch_jobs_total{outcome=\"succeeded\"}"), 1.0);
    assert_eq!(growth("pinch_jobs_total{outcome=\"failed\"}"), 1.0);
    assert_eq!(growth("pinch_job_targets_total{outcome=\"unreachable\"}"), 1.0);
    assert!(growth("pinch_store_commit_seconds_count") > 0.0);
    assert!(figure(&page, "pinch_store_bytes{part=\"database\"}") > 0.0);

    let rules = std::fs::read_to_string(format!("{EXAMPLES}/alerts.yml")).unwrap();
    let words = rules.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    for name in words.filter(|word| word.starts_with("pinch_")) {
        assert!(page.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{name}");
    }
    if super::has("promtool") {
        let scraped = std::fs::File::open(site.fleet.write("metrics", &page)).unwrap();
        let script = "promtool check metrics && promtool check rules alerts.yml && promtool test rules alerts-test.yml";
        let ran = Command::new("sh")
            .args(["-c", script])
            .stdin(scraped)
            .current_dir(EXAMPLES)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{ran:?}");
    }
}

#[test]
fn a_rule_that_is_held_up_shows_as_lag_until_it_has_caught_up() {
    let wait = "{% do salt['cmd.run']('until [ -e @ROOT@/go ]; do sleep 0.05; done', python_shell=True) %}";
    let config = json!({"reactor": [{"x": ["salt://wait.sls"]}]});
    let site = Site::start(Fleet::plan().file("srv/wait.sls", wait), json!({}), config);
    let token = site.log_in("viewer");
    let name = "pinch_reactor_lag_seconds{rule=\"x -> salt://wait.sls\"}";
    let lag = || figure(&site.get(&token, "/metrics").text, name);
    site.fleet.runner(&["event.send", "x"]);
    wait_until("the lag to grow", || lag() > 1.0);
    site.fleet.write("go", "");
    wait_until("the lag to end", || lag() == 0.0);
}

#[test]
fn a_master_with_a_full_disk_is_alive_not_ready_and_still_measured() {
    if !has_namespaces() {
        return;
    }
    let mut site =
        Site::start(Fleet::plan(), json!({}), json!({"sock_dir": "@ROOT@/run", "store": null}));
    let small = "mount -t tmpfs -o size=4m none $0";
    site.fleet.start_master_as(site.fleet.in_namespace("pinch-master", "master", small));
    let (token, pid) = (site.log_in("admin"), site.fleet.master().pid());
    let filler = format!("/proc/{pid}/root{}/filler", site.fleet.path("master/state").display());
    assert!(std::fs::write(&filler, vec![1; 5 << 20]).is_err());
    let hook = || site.ask(&token, "POST", "/hook/a", json!({"a": "a".repeat(50_000)})).status;
    wait_until("the store to fail", || hook() == 503);
    assert_eq!([site.get("", "/healthz").status, site.get("", "/readyz").status], [200, 503]);
    assert_eq!(figure(&site.get(&token, "/metrics").text, "pinch_store_healthy"), 0.0);
    std::fs::remove_file(filler).unwrap();
    wait_until("the master to be ready", || site.get("", "/readyz").status == 200);
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let config = json!({"log_format": "json", "log_file": "@ROOT@/copy", "no_such_key": 1});
    let site = Site::start(Fleet::plan(), json!({"metrics_disable_auth": true}), config);
    assert_eq!([site.get("", "/metrics").status, site.get("", "/stats").status], [200, 401]);
    let forger = json!({"username": "a\"}\n{", "password": "wrong", "eauth": "sharedsecret"});
    site.ask("", "POST", "/login", forger).json(401);
    for log in [site.fleet.log("master"), site.fleet.lines("copy").join("\n")] {
        let lines: Vec<Json> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let is_warning = |line: &Json| {
            line["level"] == "warning" && line["time"].as_str().unwrap().ends_with('Z')
        };
        assert!(lines.iter().filter(|line| is_warning(line)).count() >= 2, "{log}");
    }
}
