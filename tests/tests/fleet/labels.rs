//! Labels: who sets them, and where they count.

use pinch_tests::{Fleet, Json, Plan, json};

fn matched(fleet: &Fleet, target: &[&str]) -> Json {
    fleet.pinch(&[target, &["--preview-target", "--out=json"]].concat()).json()
}

#[test]
fn labels_are_the_masters_word_and_outlast_a_restart() {
    let claims = json!({"grains": {"_labels": {"site": "lobby"}}, "_labels": {"site": "lobby"}});
    let mut fleet = (Fleet::plan().agents(&["a", "b"]).agent("c", claims))
        .master(json!({"nodegroups": {"early": "N@ring:1 or c"}}))
        .file("pillar/top.sls", "base: {'*': [all]}")
        .file("pillar/all.sls", "_labels: {{ grains.get('_labels', {}) | json }}")
        .start();
    fleet.runner(&["label.set", "a,b", "tgt_type=list", "site=Lobby", "ring=2"]);
    let set = fleet.runner(&["label.set", "b", "ring=1", "city=New York"]);
    assert_eq!(set, json!({"b": {"city": "New York", "ring": "1", "site": "Lobby"}}));
    fleet.start_master();
    assert_eq!(matched(&fleet, &["--label", "site:lob*"]), json!(["a", "b"]));
    assert_eq!(matched(&fleet, &["--label", "city:New York"]), json!(["b"]));
    assert_eq!(matched(&fleet, &["-C", "N@site:lobby and not N@ring:1"]), json!(["a"]));
    assert_eq!(matched(&fleet, &["-N", "early"]), json!(["b", "c"]));
    assert_eq!(fleet.runner(&["pillar.show_pillar", "c"]), json!({}));

    fleet.runner(&["label.remove", "ring:1", "ring", "city", "tgt_type=label"]);
    let all = json!({"a": {"ring": "2", "site": "Lobby"}, "b": {"site": "Lobby"}, "c": {}});
    for (bad, why) in [
        (["nobody", "site=x"], "no device matches"),
        (["a", "site=x*"], "none of *?["),
        (["a", "site=[x, y]"], "must be text"),
        (["a", "tgt_type=glob"], "give a label"),
    ] {
        fleet.run("pinch-run", &[&["label.set"], &bad[..]].concat()).expect(1, &[why]);
    }
    assert_eq!(fleet.runner(&["label.list"]), all);
}

fn labelled_tree() -> Plan {
    let top = "base:\n  'N@site:lob*': [lobby]\n  'not N@site:lobby': [other]\n  N@early: [early]";
    let notes = |text| format!("{text}: test.nop");
    (Fleet::plan().master(json!({"nodegroups": {"early": "N@ring:1"}})))
        .file("pillar/top.sls", "base: {'site:lobby': [{match: label}, door]}")
        .file("pillar/door.sls", "door: {{ pillar._labels.site }}-door")
        .file("srv/top.sls", top)
        .file("srv/lobby.sls", &notes("{{ pillar.door }}-{{ pillar._labels.ring }}"))
        .file("srv/other.sls", &notes("other"))
        .file("srv/early.sls", &notes("early"))
}

fn check_tree(mut fleet: Fleet) {
    fleet.start_master();
    for id in ["a", "b"] {
        fleet.add_agent(id, json!({}));
        fleet.wait_up(id);
    }
    fleet.runner(&["label.set", "a", "site=lobby", "ring=1"]);
    let ran = fleet.job(&["*", "state.apply"]).expect(0, &[]).json();
    let steps = |id: &str| {
        let mut names =
            Vec::from_iter(ran[id].as_object().unwrap().values().map(|it| it["name"].to_string()));
        names.sort();
        names.join(" ").replace('"', "")
    };
    assert_eq!([steps("a"), steps("b")], ["early lobby-door-1", "other"]);
}

#[test]
fn labels_count_in_top_files_pillar_and_templates() {
    check_tree(labelled_tree().lay_out());
}

#[test]
fn released_agents_read_labels_alike() {
    let Some(released) = crate::released() else { return };
    let mut fleet = labelled_tree().lay_out();
    fleet.agent_build = Some(released);
    check_tree(fleet);
}

#[test]
fn ids_and_labels_that_look_like_numbers_are_taken_as_written() {
    let fleet = Fleet::of(&["007", "7"]);
    let set = fleet.runner(&["label.set", "007", "model=1.10", "online=yes", "limit=01"]);
    assert_eq!(set, json!({"007": {"limit": "01", "model": "1.10", "online": "yes"}}));
    assert_eq!(fleet.runner(&["fleet.retire", "007"]), json!(["007"]));
    assert_eq!(fleet.runner(&["key.delete", "007"]), json!({"minions_rejected": ["007"]}));
    assert_eq!(fleet.runner(&["label.list"]), json!({"7": {}}));
}

#[test]
fn a_token_labels_the_device_that_it_lets_in() {
    for auto_accept in [false, true] {
        let mut fleet = Fleet::plan().master(json!({"auto_accept": auto_accept})).start();
        let create = ["--create-token", "--label", "site=007", "--label=ring=1.10", "--out=json"];
        let token = fleet.run("pinch-key", &create).expect(0, &[]).json();
        let joins = json!({"enrol_token": token["token"], "master_finger": token["master_finger"]});
        fleet.add_agent("a", joins);
        fleet.wait_up("a");
        let labels = json!({"ring": "1.10", "site": "007"});
        assert_eq!(fleet.runner(&["label.list"]), json!({"a": labels}));
        assert_eq!(fleet.job(&["a", "pillar.items"]).json(), json!({"a": {"_labels": labels}}));
    }
}
