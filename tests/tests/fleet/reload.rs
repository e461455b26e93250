//! Nodegroups and roots that change while the master runs.

use pinch_tests::{Fleet, json};

#[test]
fn edits_to_nodegroups_and_roots_count_from_the_next_command() {
    let fleet = (Fleet::plan().agents(&["a", "b"]))
        .file("pillar/top.sls", "base: {'*': [data]}")
        .file("pillar/data.sls", "word: old")
        .file("srv2/top.sls", "base: {N@early: [app]}")
        .file("srv2/app.sls", "{{ pillar.word }}-step: test.nop")
        .file("pillar2/top.sls", "base: {N@early: [data]}")
        .file("pillar2/data.sls", "word: new")
        .start();
    // Workers that know the old settings are running by now.
    fleet.job(&["a", "pillar.get", "word", "unmask=True"]).expect(0, &["old"]);
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!([]));

    let edit = "nodegroups: {early: b}\nfile_roots: {base: [@ROOT@/srv2]}\npillar_roots: {base: [@ROOT@/pillar2]}";
    fleet.write("master/conf/master.d/more.conf", edit);
    let check = || {
        let ran = fleet.job(&["-N", "early", "state.apply"]).expect(0, &["new-step"]).json();
        assert_eq!(Vec::from_iter(ran.as_object().unwrap().keys()), ["b"]);
    };
    check();
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["app.sls", "top.sls"]));

    // The commands read the config too, so the mistake is one that only the master minds.
    fleet.write("master/conf/master.d/more.conf", "ext_pillar: [wrong]");
    fleet.run("pinch-run", &["master.reload"]).expect(1, &["stay as they were", "ext_pillar"]);
    check();
}
