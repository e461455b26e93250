//! The bridge, against a real Salt: the Python in `PINCH_SALT_PYTHON`.

use std::fs;
use std::net::TcpListener;

use pinch_tests::{Fleet, Json, can, json};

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
  test.configurable_test_state: [changes: false, result: {{ '/etc/passwd' | is_text_file }}]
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
