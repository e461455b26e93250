//! The sources of `ext_pillar`.

use pinch_tests::{Fleet, json};

use super::{has, pillar};

#[test]
fn sources_merge_in_their_order() {
    let fleet = Fleet::plan()
        .master(json!({
            "nodegroups": {"kiosks": "L@pi", "gateways": "gw*"},
            "ext_pillar": [
                {"cmd_json": "echo '{\"asset\": \"%s\", \"own\": {\"b\": 2}}'"},
                {"cmd_yaml": "echo 'shell: %s' | tr i a"},
                {"file_tree": {"root_dir": "@ROOT@/tree", "keep_newline": ["*.pem"]}},
                {"nodegroups": {"pillar_name": "groups"}},
            ],
        }))
        .agents(&["pi"])
        .file("pillar/top.sls", "base: {'*': [own]}")
        .file("pillar/own.sls", "own: {a: 1, b: 1}")
        .file("tree/hosts/pi/tls/key", "for pi\n")
        .file("tree/hosts/other/tls/key", "for another")
        .file("tree/nodegroups/kiosks/tls/key", "for kiosks")
        .file("tree/nodegroups/kiosks/tls/ca.pem", "ca\n")
        .file("tree/nodegroups/gateways/vpn", "for gateways")
        .start();
    let wanted = json!({
        "own": {"a": 1, "b": 2}, "asset": "pi", "shell": "pa", "groups": ["kiosks"],
        "tls": {"key": "for pi", "ca.pem": "ca\n"},
    });
    assert_eq!(pillar(&fleet, "pi"), wanted);
}

#[test]
fn with_ext_pillar_first_the_files_see_it_and_win() {
    let sources = json!([{"cmd_yaml": "echo '{role: kiosk, site: north}'"}]);
    let fleet = Fleet::plan()
        .master(json!({"ext_pillar": sources, "ext_pillar_first": true}))
        .file("pillar/top.sls", "base: {'I@role:kiosk': [kiosk]}")
        .file("pillar/kiosk.sls", "site: {{ pillar.site }}-lobby")
        .start();
    let shown = fleet.runner(&["pillar.show_pillar", "pi"]);
    assert_eq!(shown, json!({"role": "kiosk", "site": "north-lobby"}));
}

#[test]
fn a_stack_merges_by_each_strategy() {
    let by_grain = json!({"grains:id": {"pi": "@ROOT@/stack/stack.cfg", "other": "@ROOT@/none"}});
    let fleet = Fleet::plan()
        .master(json!({"ext_pillar": [{"cmd_yaml": "echo 'site: north'"}, {"stack": by_grain}]}))
        .file(
            "stack/stack.cfg",
            "core.yml\n\nmissing.yml\nsites/{{ pillar.site }}*.yml\n{{ minion_id }}.yml\n",
        )
        .file(
            "stack/core.yml",
            "{ntp: [a], dns: [a], apt: [a, b], users: {x: 1, z: 1}, keep: {v: 1}, all: {v: 1}}",
        )
        .file(
            "stack/sites/north-1.yml",
            "ntp: [b]\ndns: [{__: merge-first}, b]\napt: [{__: remove}, a]",
        )
        .file(
            "stack/sites/north-2.yml",
            "users: {__: remove, x: }\nkeep: {__: merge-first, v: 2, w: 2}",
        )
        .file(
            "stack/pi.yml",
            "all: {__: overwrite, w: {{ __stack__['traverse'](stack, 'users:z') }}}\n\
             who: {{ __grains__['id'] }}{{ undefined }}-{{ __salt__['test.echo']('x') }}",
        )
        .start();
    let wanted = json!({
        "site": "north", "ntp": ["a", "b"], "dns": ["b", "a"], "apt": ["b"], "users": {"z": 1},
        "keep": {"v": 1, "w": 2}, "all": {"w": 1}, "who": "pi-x",
    });
    assert_eq!(fleet.runner(&["pillar.show_pillar", "pi"]), wanted);
    assert_eq!(fleet.runner(&["pillar.show_pillar", "other"]), json!({"site": "north"}));
}

#[test]
fn a_device_reaches_no_command_and_no_file_of_another_by_its_id_or_grains() {
    let sources = json!([{"cmd_yaml": "echo 'id: %s'"}, {"stack": "@ROOT@/stack/stack.cfg"}]);
    let fleet = Fleet::plan()
        .master(json!({"ext_pillar": sources}))
        .agent("climber", json!({"grains": {"role": "../ids/vault"}}))
        .agent("liner", json!({"grains": {"role": "web.yml\nids/vault"}}))
        .file("stack/stack.cfg", "roles/{{ __grains__.role }}.yml\nids/{{ minion_id }}.yml")
        .file("stack/roles/web.yml", "web: true")
        .file("stack/ids/vault.yml", "password: VAULT")
        .start();
    for id in ["climber", "liner"] {
        let got = pillar(&fleet, id).to_string();
        assert!(got.contains("Failed to load ext_pillar stack") && !got.contains("VAULT"), "{got}");
    }
    let shown = fleet.run("pinch-run", &["pillar.show_pillar", "a';touch${IFS}made;'"]);
    assert!(
        shown.out.contains("Failed to load ext_pillar cmd_yaml") && !fleet.path("made").exists()
    );
}

#[test]
fn a_source_that_fails_is_an_error_and_stops_states() {
    let sources = json!([
        {"cmd_json": "false"}, {"cmd_yaml": "echo '[a list]'"}, {"file_tree": {"root_dir": "@ROOT@/none"}},
        {"stack": "@ROOT@/none.cfg"}, {"misspelt": {}},
    ]);
    let fleet = Fleet::plan()
        .master(json!({"ext_pillar": sources}))
        .agents(&["a"])
        .file("srv/main.sls", "@ROOT@/made: file.touch")
        .start();
    let names = ["cmd_json", "cmd_yaml", "file_tree", "stack", "misspelt"];
    let errors = names.map(|name| format!("Failed to load ext_pillar {name}"));
    fleet.job(&["a", "state.apply", "main"]).expect(1, &errors.each_ref().map(String::as_str));
    assert!(!fleet.path("made").exists());
    fleet.wait_log("master", "exited with code 1");
}

#[test]
fn a_sites_own_module_gets_the_id_the_pillar_so_far_and_its_settings() {
    if !has("python3") {
        return;
    }
    let module = "
def ext_pillar(minion_id, pillar, rack):
    if minion_id == 'lost':
        raise KeyError('SECRET')
    return {'place': [minion_id, pillar['site'], rack, __grains__['id']]}
";
    let sources = json!([{"cmd_yaml": "echo 'site: north'"}, {"cmdb": {"rack": 7}}]);
    let fleet = Fleet::plan()
        .master(json!({"ext_pillar": sources}))
        .agents(&["pi", "lost"])
        .file("srv/_pillar/cmdb.py", module)
        .start();
    assert_eq!(pillar(&fleet, "pi"), json!({"site": "north", "place": ["pi", "north", 7, "pi"]}));
    assert!(pillar(&fleet, "lost")["_errors"].to_string().contains("ext_pillar cmdb"));
    assert!(!fleet.log("master").contains("SECRET"));
}

#[test]
fn a_pillar_calls_runners_but_none_that_would_render_it_again() {
    let fleet = Fleet::plan()
        .agents(&["broker"])
        .file(
            "pillar/top.sls",
            "base: {broker: [broker], 'pi or *_master': [client], loop: [loop]}",
        )
        .file("pillar/broker.sls", "port: 8883")
        .file(
            "pillar/client.sls",
            "words: {{ salt['saltutil.runner']('mine.get', tgt='*', fun='word') | json }}\n\
             port: {{ salt.saltutil.runner('pillar.show_pillar', minion='broker').port }}\n\
             envs: {{ salt.saltutil.runner('fileserver.envs') | json }}",
        )
        .file(
            "pillar/loop.sls",
            "{{ salt.saltutil.runner('mine.get', ['a:b', 'word', 'pillar']) }}",
        )
        .file("srv/orch.sls", "port-{{ pillar.port }}: test.nop")
        .start();
    fleet.job(&["broker", "mine.send", "word", "hello", "mine_function=test.echo"]).expect(0, &[]);
    let wanted = json!({"words": {"broker": "hello"}, "port": 8883, "envs": ["base"]});
    assert_eq!(fleet.runner(&["pillar.show_pillar", "pi"]), wanted);
    fleet.run("pinch-run", &["state.orchestrate", "orch"]).expect(0, &["port-8883"]);
    let shown = fleet.run("pinch-run", &["pillar.show_pillar", "loop"]);
    assert!(shown.out.contains("cannot call what renders pillar"), "{}", shown.out);
}

#[test]
fn output_that_is_not_text_is_an_error_and_not_another_value() {
    let sources = json!([{"cmd_yaml": "printf 'word: caf\\351'"}]);
    let fleet = Fleet::plan().master(json!({"ext_pillar": sources})).start();
    let shown = fleet.run("pinch-run", &["pillar.show_pillar", "pi"]).out;
    assert!(shown.contains("not UTF-8") && !shown.contains("caf"), "{shown}");
}
