//! What the master keeps to make targeting quick is never stale.

use pinch_tests::{Fleet, Json, json, swarm, wait_until};

fn matched(fleet: &Fleet, compound: &str) -> Json {
    fleet.pinch(&["-C", compound, "--preview-target", "--out=json"]).json()
}

#[test]
fn a_target_by_grain_follows_every_change_in_a_large_fleet() {
    let fleet = Fleet::plan().agent("pi", json!({"grains": {"site": "site-7"}})).start();
    // The threads end with the test's process.
    let bees = |numbers| {
        let port = fleet.port;
        std::thread::spawn(move || swarm::run(port, numbers, false));
    };
    let ids = |ids: Json| wait_until(&format!("{ids}"), || matched(&fleet, "G@site:site-7") == ids);
    bees(0..300);
    wait_until("the swarm", || fleet.runner(&["manage.up"]).as_array().unwrap().len() == 301);
    assert_eq!(
        matched(&fleet, "G@site:site-7"),
        json!(["bee-00007", "bee-00107", "bee-00207", "pi"])
    );
    assert_eq!(
        matched(&fleet, "not G@site:site-?? and *00 or pi"),
        json!(["bee-00000", "bee-00100", "bee-00200", "pi"])
    );

    fleet.runner(&["fleet.retire", "bee-00107"]);
    fleet.job(&["pi", "grains.setval", "role", "x"]).expect(0, &[]);
    bees(307..308);
    ids(json!(["bee-00007", "bee-00207", "bee-00307", "pi"]));
    assert_eq!(matched(&fleet, "G@role:x"), json!(["pi"]));
    fleet.job(&["pi", "grains.setval", "role", "y"]).expect(0, &[]);
    wait_until("the new grain", || matched(&fleet, "G@role:y") == json!(["pi"]));
    assert_eq!(matched(&fleet, "G@role:x"), json!([]));
}

#[test]
fn a_target_by_pillar_is_rendered_again_whenever_it_could_differ() {
    let role = "role: {{ grains.get('role') or salt['pillar.get']('_labels:role', 'none') }}";
    let plan = Fleet::plan().agents(&["a", "b"]).file("pillar/top.sls", "base: {'*': [role]}");
    let fleet = plan.file("pillar/role.sls", role).start();
    let check = |role: &str, ids: Json| assert_eq!(matched(&fleet, &format!("I@role:{role}")), ids);
    check("none", json!(["a", "b"]));
    fleet.runner(&["label.set", "a", "role=web"]);
    check("web", json!(["a"]));
    fleet.job(&["b", "grains.setval", "role", "web"]).expect(0, &[]);
    wait_until("the new grain", || matched(&fleet, "I@role:web") == json!(["a", "b"]));
    fleet.write("pillar/role.sls", "role: db");
    check("db", json!(["a", "b"]));
    fleet.runner(&["release.create", "v1"]);
    fleet.write("pillar/role.sls", "role: edited");
    check("edited", json!(["a", "b"]));
    fleet.runner(&["release.set_default", "v1"]);
    check("db", json!(["a", "b"]));
    fleet.runner(&["release.clear_default"]);

    for outside in
        ["salt['cmd.run']('cat @ROOT@/role')", "'x' if '@ROOT@/role' | is_empty else 'y'"]
    {
        fleet.write("pillar/role.sls", &format!("role: {{{{ {outside} }}}}"));
        fleet.write("role", "");
        check("y", json!([]));
        fleet.write("role", "y");
        check("y", json!(["a", "b"]));
    }

    // Only the pillars that the rest of the target leaves are rendered, wherever that stands.
    fleet.write("pillar/role.sls", "role: {{ 'ok' if grains.id == 'a' else missing.value }}");
    assert_eq!(matched(&fleet, "I@role:ok and a"), json!(["a"]));
    fleet.pinch(&["-I", "role:ok", "--preview-target"]).expect(1, &["pillar of b does not render"]);
}
