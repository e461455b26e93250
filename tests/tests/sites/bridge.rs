//! The bridge, against a real Salt: the Python in `PINCH_SALT_PYTHON`.

use std::fs;
use std::net::TcpListener;

use pinch_tests::{Fleet, Json, can, json, wait_for};

use super::{pillar, sh};

fn salt_python() -> Option<Json> {
    let python = std::env::var("PINCH_SALT_PYTHON").ok();
    can(python.is_some(), "Salt, with its Python in PINCH_SALT_PYTHON")
        .then(|| json!({ "salt_python": python }))
}

fn by_id<'a>(run: &'a Json, id: &str) -> &'a Json {
    run["pi"].as_object().unwrap().values().find(|step| step["__id__"] == id).unwrap()
}

const MAIN: &str = "
include: [objects]
settings:
  file.managed:
    - name: @ROOT@/app.conf
    - source: salt://app.conf
    - template: jinja
    - encoding_errors: replace
    - require: [test: from_objects]
reload:
  cmd.wait: [name: echo ran >> @ROOT@/reloads, output_encoding: utf-8, watch: [settings]]
room:
  disk.status: [name: /, maximum: 100%]
remember:
  module.run: [data.update: [key, {{ salt['data.get']('key', 'none') }}]]
native:
  test.configurable_test_state: [changes: false, result: {{ {'a': [false, true]} | json_query('a[1]') }}]
";

#[test]
fn salts_code_gets_the_masters_files_and_pillar_and_obeys_test_and_watch() {
    let Some(config) = salt_python() else { return };
    let fleet = Fleet::plan()
        .agent("pi", config)
        .file("srv/objects.sls", "#!pyobjects\nTest.nop('from_objects')\n")
        .file(
            "srv/app.conf",
            "{% from 'port.jinja' import port %}{{ port }} {{ pillar.key }} {{ grains.id }}",
        )
        .file("srv/port.jinja", "{% set port = 80 %}")
        .file("pillar/top.sls", "base: {'*': [keys]}")
        .file("pillar/keys.sls", "key: hunter2")
        .start();
    fleet.write("srv/main.sls", &MAIN.replace("@ROOT@", fleet.root().to_str().unwrap()));

    let tested = fleet.job(&["pi", "state.apply", "main", "test=True"]).expect(0, &[]).json();
    assert_eq!(by_id(&tested, "settings")["result"], Json::Null);
    assert!(!fleet.path("app.conf").exists() && !fleet.path("reloads").exists());

    for _ in 0..2 {
        let run = fleet.job(&["pi", "state.apply", "main"]).expect(0, &[]).json();
        let bridged =
            ["settings", "room", "remember", "native"].map(|id| &by_id(&run, id)["bridged"]);
        assert_eq!(
            json!(bridged),
            json!([["file.managed"], ["disk.status"], ["data.update"], null])
        );
        assert_eq!(fs::read_to_string(fleet.path("app.conf")).unwrap(), "80 hunter2 pi");
        assert_eq!(fleet.lines("reloads"), ["ran"]);
    }
    fleet.job(&["pi", "state.lint", "main"]).expect(0, &["disk.status would be bridged"]);
    let specs = fleet.job(&["pi", "sys.state_argspec", "lvm.pv_present"]).json();
    assert_eq!(specs["pi"]["lvm.pv_present"]["bridged"], true);
}

#[test]
fn salts_code_cannot_reach_a_salt_master() {
    let Some(config) = salt_python() else { return };
    let master = TcpListener::bind("127.0.0.1:0").unwrap();
    master.set_nonblocking(true).unwrap();
    let module = "import salt.fileclient\n\
                  def envs(port):\n    \
                      there = {'file_client': 'remote', 'master_uri': f'tcp://127.0.0.1:{port}'}\n    \
                      return salt.fileclient.get_file_client({**__opts__, **there}).envs()\n";
    let fleet = Fleet::plan().agent("pi", config).file("srv/_modules/old.py", module).start();
    fleet.job(&["pi", "saltutil.sync_all"]).expect(0, &[]);
    let port = master.local_addr().unwrap().port().to_string();
    fleet.job(&["pi", "old.envs", &port]).expect(1, &["never contacts"]);
    assert!(master.accept().is_err());
    fleet.job(&["pi", "state.pkg", "x", "y", "z"]).expect(1, &["is not available"]);
}

#[test]
fn a_runner_that_pinch_lacks_is_salts_unless_it_reads_a_salt_masters_data() {
    let Some(config) = salt_python() else { return };
    let fleet = Fleet::plan().master(config).start();
    assert_eq!(fleet.runner(&["test.metasyntactic", "uk"])[0], "wibble");
    fleet.wait_log("master", "Salt's own code served test.metasyntactic");
    fleet.run("pinch-run", &["cache.clear_git_lock", "gitfs"]).expect(1, &["is not available"]);
}

const RACK: &str = "
def ext_pillar(minion_id, pillar, row):
    if minion_id == 'lost':
        raise LookupError('no such rack')
    return {'rack': f\"{row}-{minion_id}-{__grains__['slot']}-{pillar['site']}\"}
";

#[test]
fn an_extensions_outside_pillar_is_merged_and_its_failure_is_an_error() {
    let Some(config) = salt_python() else { return };
    let python = config["salt_python"].as_str().unwrap();
    let fleet = Fleet::plan()
        .master(json!({"salt_python": "@ROOT@/python", "ext_pillar": [{"rack": {"row": "b"}}]}))
        .file("python", &format!("#!/bin/sh\nPYTHONPATH=@ROOT@/installed exec {python} \"$@\""))
        .file("installed/racks-1.dist-info/METADATA", "Name: racks\nVersion: 1\n")
        .file("installed/racks-1.dist-info/entry_points.txt", "[salt.loader]\nracks = racks\n")
        .file("installed/racks/__init__.py", "")
        .file("installed/racks/pillar/rack.py", RACK)
        .file("pillar/top.sls", "base: {'*': [site]}")
        .file("pillar/site.sls", "site: oslo")
        .agent("pi", json!({"grains": {"slot": 4}}))
        .start();
    sh(fleet.root(), "chmod +x python");
    assert_eq!(pillar(&fleet, "pi"), json!({"site": "oslo", "rack": "b-pi-4-oslo"}));
    let lost = fleet.run("pinch-run", &["--out=json", "pillar.show_pillar", "lost"]).json();
    assert!(lost["_errors"][0].as_str().unwrap().contains("no such rack"), "{lost}");
}

#[test]
fn salts_returner_gets_a_jobs_return_and_its_settings() {
    let Some(mut config) = salt_python() else { return };
    config["highstate.report_everything"] = true.into();
    config["highstate.report_format"] = "json".into();
    config["highstate.file_output"] = "@ROOT@/report".into();
    let fleet =
        Fleet::plan().master(config).agents(&["pi"]).file("srv/main.sls", "fine: test.nop").start();
    fleet.job(&["--return", "highstate", "pi", "state.apply", "main"]).expect(0, &[]);
    let report: Json = wait_for("the report", || {
        serde_json::from_str(&fs::read_to_string(fleet.path("report")).ok()?).ok()
    });
    assert_eq!(report[0]["stats"][0]["total"], 1, "{report}");
}

#[test]
fn the_files_that_salts_code_fetched_are_cut_down_to_the_caches_size() {
    let Some(mut config) = salt_python() else { return };
    config["file_cache_size"] = "1MiB".into();
    config["cachedir"] = "@ROOT@/cache".into();
    let fleet = Fleet::plan().agent("pi", config).start();
    let cache = fleet.job(&["pi", "config.get", "cachedir"]).json()["pi"].take();
    let kept = || sh(cache.as_str().unwrap().as_ref(), "cd bridge/files; find * | sort");
    for name in ["old", "new"] {
        fleet.write(&format!("srv/{name}/file"), &"x".repeat(600_000));
        fleet
            .job(&["pi", "cp.cache_dir", &format!("salt://{name}"), "include_pat=*"])
            .expect(0, &[]);
    }
    assert!(kept().contains("base/old/file"));
    fleet.job(&["pi", "data.keys"]).expect(0, &[]);
    assert_eq!(kept(), "base\nbase/new\nbase/new/file\n");
}
