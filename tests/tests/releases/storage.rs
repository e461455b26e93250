//! What a release holds, and where.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use pinch_tests::{Fleet, Json, has_namespaces, json, wait_until};

use crate::{edit, has, nightly, release, roll_out, with_app};

fn objects(fleet: &Fleet) -> usize {
    fs::read_dir(fleet.path("master/state/releases/objects")).unwrap().count()
}

#[test]
fn releases_share_their_files_and_a_deleted_one_takes_only_its_own() {
    let fleet = with_app(&["a"]).file("srv/old", "old").start();
    release(&fleet, "v1");
    let first = objects(&fleet);
    assert_eq!(fleet.runner(&["release.diff", "v1"]), json!({}));
    release(&fleet, "v1");
    fleet.write("srv/old", "edited");
    fleet.run("pinch-run", &["release.create", "v1"]).expect(1, &["never changes"]);
    fleet.runner(&["release.create", "edited", "comment=one file"]);
    assert_eq!(objects(&fleet), first + 2, "the file and its environment's listing");

    fs::rename(fleet.path("srv/old"), fleet.path("srv/new")).unwrap();
    release(&fleet, "v2");
    let files = json!({"added": ["new"], "changed": ["app.j2"], "removed": ["old"]});
    let changes = json!({"files": {"base": files}, "pillar": {"base": {"changed": ["app.sls"]}}});
    assert_eq!(fleet.runner(&["release.diff", "v1", "v2"]), changes);
    assert_eq!(fleet.runner(&["release.diff", "v1"]), changes);
    assert_eq!(fleet.runner(&["release.list"])["edited"]["comment"], "one file");
    assert_eq!(fleet.runner(&["release.show", "v1"])["files"]["base"]["count"], 4);

    fleet.runner(&["release.delete", "edited"]);
    fleet.runner(&["release.delete", "v2"]);
    assert_eq!(objects(&fleet), first);
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    for wrong in ["../up", "two words", ""] {
        fleet.run("pinch-run", &["release.create", wrong]).expect(1, &["a release's name"]);
    }
}

#[test]
fn a_release_is_served_as_the_live_tree_was() {
    let roots = |half: &str| {
        json!({"base": [format!("@ROOT@/{half}"), format!("@ROOT@/more/{half}*")],
        "__env__": [format!("@ROOT@/envs/{half}-__env__"), format!("@ROOT@/any/{half}")]})
    };
    let config = json!({"file_roots": roots("srv"), "pillar_roots": roots("pillar"),
        "file_ignore_glob": ["*.swp"], "ext_pillar": [{"cmd_json": "cat @ROOT@/vault"}]});
    let reads_a_file = "motd: {{ salt['cp.get_file_str']('salt://first') }}";
    let mut fleet = Fleet::plan().master(config).file("vault", r#"{"key": "old"}"#).lay_out();
    for (path, text) in [
        ("srv/first", "first"),
        ("more/srv1/first", "hidden"),
        ("more/srv1/second", "second"),
        ("srv/x.swp", ""),
        ("srv/bin/run", ""),
        ("envs/srv-qa/first", "qa"),
        ("any/srv/first", "any"),
        ("pillar/top.sls", "base: {'*': [p]}"),
        ("more/pillar1/p.sls", reads_a_file),
        ("any/pillar/top.sls", "{{ saltenv }}: {'*': [p]}"),
        ("any/pillar/p.sls", "from: any"),
        ("envs/pillar-qa/p.sls", "from: qa"),
    ] {
        fleet.write(path, text);
    }
    fs::set_permissions(fleet.path("srv/bin/run"), fs::Permissions::from_mode(0o750)).unwrap();
    fs::create_dir(fleet.path("srv/empty")).unwrap();
    symlink(fleet.path("srv/first"), fleet.path("srv/link")).unwrap();
    symlink(fleet.path("vault"), fleet.path("srv/escape")).unwrap();
    fleet.start_master();
    fleet.add_agent("a", json!({}));
    fleet.wait_up("a");
    let calls = [
        "cp.list_master",
        "cp.list_master_dirs",
        "cp.list_master_symlinks",
        "cp.stat_file salt://bin/run",
        "cp.get_file_str salt://link",
        "cp.get_file_str salt://escape",
        "cp.get_file_str salt://second",
        "cp.get_file_str salt://first?saltenv=qa",
        "cp.get_file_str salt://first?saltenv=other",
        "pillar.items unmask=True",
        "pillar.items pillarenv=qa unmask=True",
        "pillar.items pillarenv=other unmask=True",
    ];
    let call = |call: &str| {
        fleet.job(&[&["a"], &call.split(' ').collect::<Vec<_>>()[..]].concat()).json()["a"].take()
    };
    let live = calls.map(call);
    let wanted = [json!("qa"), json!("any"), json!({"motd": "first", "key": "old"})];
    assert_eq!((&live[7..10], &live[10]["from"]), (&wanted[..], &json!("qa")));

    fleet.runner(&["release.create", "v1"]);
    fleet.runner(&["release.set_default", "v1"]);
    for folder in ["srv", "pillar", "more", "envs", "any"] {
        fs::remove_dir_all(fleet.path(folder)).unwrap();
    }
    // Or the agent's cache would answer.
    fs::remove_dir_all(fleet.path("a/state/cache/files")).unwrap();
    assert_eq!(calls.map(call), live);
    fleet.write("vault", r#"{"key": "rotated"}"#);
    assert_eq!(call(calls[9])["key"], "rotated");
}

#[test]
fn a_backup_has_the_releases_and_damage_fails_a_run() {
    let mut fleet = with_app(&["a"]).start();
    release(&fleet, "v1");
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    edit(&fleet, "live");
    fleet.back_up();
    fleet.restore();
    let shown = |fleet: &Fleet| fleet.runner(&["release.show", "v1", "paths=True"]);
    fleet.start_master();
    fleet.wait_up("a");
    if fleet.database.is_some() {
        // Its folder is then a cache, which mends itself. `tests/cluster` damages the store.
        return assert_eq!(nightly(&fleet, &["a"]), ["v1"]);
    }
    let hash = shown(&fleet)["pillar"]["base"]["app.sls"].take();
    fleet.write(
        &format!("master/state/releases/objects/{}", hash.as_str().unwrap()),
        "version: 'v9'",
    );
    wait_until("the check", || fleet.pinch(&["a", "pillar.items"]).code == 1);
    fleet.pinch(&["a", "state.apply"]).expect(1, &["restore it from a backup"]);

    // The same files once more mend it.
    release(&fleet, "v1");
    edit(&fleet, "live");
    assert_eq!(nightly(&fleet, &["a"]), ["v1"]);
}

#[test]
fn a_release_has_its_commits_and_no_decrypted_secret() {
    if !has("git") || !has("gpg") {
        return;
    }
    let config = json!({"fileserver_backend": ["gitfs"], "gpg_keydir": "@ROOT@/gpg",
        "gitfs_remotes": [{"file://@ROOT@/site": [{"name": "site"}]}],
        "ext_pillar": [{"git": [{"master file://@ROOT@/site": [{"root": "p"}, {"name": "data"}]}]}]});
    let mut fleet =
        Fleet::plan().master(config).file("site/p/top.sls", "base: {'*': [s]}").lay_out();
    let root = fleet.root().to_owned();
    let sh = |script: &str| {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&root).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let gpg = "gpg --homedir gpg --batch";
    sh(&format!(
        "mkdir -m 700 gpg; {gpg} --passphrase '' --quick-gen-key site future-default default never"
    ));
    let commit = |version: &str| {
        sh(&format!(
            "(echo '#!gpg|yaml'; echo 'key: SECRET-{version}' | {gpg} -a --trust-model always -e -r site) > site/p/s.sls
             cd site; printf {version} > motd; git init -q -b master; git add -A
             git -c user.name=dev -c user.email=dev commit -qm change; git rev-parse HEAD"
        ))
    };
    let first = commit("one");
    fleet.start_master();
    fleet.add_agent("a", json!({}));
    let commits =
        json!({"gitfs": {"site": {"base": first}}, "git_pillar": {"data": {"base": first}}});
    assert_eq!(fleet.runner(&["release.create", "v1"])["commits"], commits);
    commit("two");
    fleet.runner(&["fileserver.update"]);
    fleet.runner(&["git_pillar.update"]);
    fleet.wait_up("a");
    let served = |options: &[&str]| -> [Json; 2] {
        [&["cp.get_file_str", "salt://motd"][..], &["pillar.get", "key", "unmask=True"]]
            .map(|call| fleet.job(&[options, &["a"], call].concat()).json()["a"].take())
    };
    let (live, frozen) = (served(&[]), served(&["--release=v1"]));
    sh("gpgconf --homedir gpg --kill all");
    assert_eq!(
        (live, frozen),
        (["two", "SECRET-two"].map(Json::from), ["one", "SECRET-one"].map(Json::from))
    );
    assert_eq!(sh("grep -rl SECRET master/state/releases || true"), "");
}

#[test]
fn a_tree_that_would_fill_the_disk_is_refused_and_leaves_nothing() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = with_app(&[]).file("srv/image", &"x".repeat(7 << 20)).lay_out();
    let small_disk = "mkdir -p $0 && mount -t tmpfs -o size=8m,mode=700 none $0";
    fleet.configure_master(json!({"sock_dir": "@ROOT@/sockets"}));
    fleet.start_master_as(fleet.in_namespace("pinch-master", "master", small_disk));
    fleet.run("pinch-run", &["release.create", "v1"]).expect(1, &["image: it would fill"]);
    fleet.write("srv/image", &"x".repeat(3 << 20));
    release(&fleet, "v1");
}
