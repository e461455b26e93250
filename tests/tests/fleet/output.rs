//! A plan for the whole fleet.

use pinch_tests::Fleet;

#[test]
fn a_test_run_is_grouped_counted_and_fails_on_drift() {
    let step = "restart:\n  cmd.run:\n    - name: touch $AGENT.done\n    - cwd: @ROOT@\n    - unless: test -e $AGENT.done";
    let mut fleet = Fleet::plan().agents(&["a", "b", "c"]).file("srv/app.sls", step).start();
    fleet.write("c.done", "");
    let plan = ["*", "state.apply", "app", "test=True", "--out=grouped", "--summary"];
    let ran = fleet
        .pinch(&plan)
        .expect(0, &["1 device: c\n    No changes", "2 devices: a, b\n", "with changes: 2"]);
    assert_eq!(ran.out.matches("ID: restart").count(), 1);
    for more in [&["--fail-on-drift"][..], &["--fail-on-drift", "--follow"]] {
        fleet.pinch(&[&plan, more].concat()).expect(3, &["2 devices: a, b\n"]);
    }
    fleet.pinch(&["*", "state.apply", "app", "--out=grouped"]).expect(0, &["2 devices: a, b\n"]);
    fleet.pinch(&[&plan[..], &["--fail-on-drift"]].concat()).expect(0, &["with changes: 0"]);

    fleet.kill_agent("b");
    let ping = fleet.pinch(&["*", "test.ping", "--out=grouped"]).expect(1, &[]);
    assert_eq!(
        ping.out,
        "2 devices: a, c\n    True\n\n1 device: b\n    Minion did not return. [Not connected]\n"
    );
}
