//! `pinch-cp --pull`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::*;

#[test]
fn a_folder_comes_whole_through_a_cut() {
    let (mut fleet, large) = (usual().relayed().start(), noise(6, 5 << 20));
    let tool = fleet.write("there/bin/tool", "#!/bin/sh\n");
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o4700)).unwrap();
    fs::File::open(&tool).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::write(fleet.path("there").join(OsStr::from_bytes(b"odd \xff\n")), &large).unwrap();
    fs::create_dir(fleet.path("there/empty")).unwrap();
    symlink("bin/tool", fleet.path("there/link")).unwrap();
    fleet.relay().cut_after_up(2 << 20);
    // The second time it is there already, and goes into it as with cp.
    for dest in ["here", "here/there"] {
        fleet.run("pinch-cp", &["--pull", "pi", "@ROOT@/there", "here"]).expect(0, &[]);
        let mut diff = Command::new("diff");
        assert!(
            diff.arg("-r")
                .arg(fleet.path("there"))
                .arg(fleet.path(dest))
                .status()
                .unwrap()
                .success()
        );
    }
    let pulled = fs::metadata(fleet.path("here/bin/tool")).unwrap();
    assert_eq!((pulled.mode() & 0o7777, pulled.mtime(), fleet.relay().cuts()), (0o700, 0, 1));
    assert_eq!(fs::read_link(fleet.path("here/link")).unwrap().to_str(), Some("bin/tool"));
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn what_cannot_be_pulled_is_named_and_the_rest_comes() {
    let fleet =
        usual().agent("pi2", json!({})).file("there/a", "A\n").file("old", "kept\n").start();
    let pull = |args: &[&str]| fleet.run("pinch-cp", &[&["--pull"], args].concat());
    assert!(Command::new("mkfifo").arg(fleet.path("there/pipe")).status().unwrap().success());
    pull(&["pi", "@ROOT@/missing", "@ROOT@/there", "/proc/version", "got"])
        .expect(1, &["missing: No such file", "pipe: it is not a regular file"]);
    assert_eq!(fleet.lines("got/there/a"), ["A"]);
    assert!(fleet.lines("got/version")[0].starts_with("Linux"));

    pull(&["pi", "@ROOT@/missing", "old"]).expect(1, &["missing"]);
    assert_eq!(fleet.lines("old"), ["kept"]);
    pull(&["pi", "@ROOT@/there/a", "old"]).expect(0, &[]);
    assert_eq!(fleet.lines("old"), ["A"]);
    pull(&["pi", "@ROOT@/there/a", "nowhere/a"]).expect(1, &["cannot write nowhere/a"]);
    pull(&["pi", "relative", "."]).expect(64, &["not an absolute path"]);

    pull(&["pi*", "@ROOT@/there/a", "each"]).expect(0, &[]);
    assert_eq!([fleet.lines("each/pi/a"), fleet.lines("each/pi2/a")], [["A"], ["A"]]);
    pull(&["none*", "@ROOT@/there/a", "each"]).expect(2, &["No minions matched"]);
}

#[test]
fn a_link_that_is_named_as_the_destination_is_neither_replaced_nor_followed() {
    let fleet = usual().file("there", "new\n").file("old", "kept\n").start();
    for (link, target) in [("stdout", "/proc/self/fd/1"), ("alias", "old"), ("loose", "none")] {
        symlink(target, fleet.path(link)).unwrap();
        fleet.run("pinch-cp", &["--pull", "pi", "@ROOT@/there", link]).expect(1, &["is a link"]);
        assert!(fleet.path(link).is_symlink());
    }
    assert_eq!(fleet.lines("old"), ["kept"]);
}

#[test]
fn an_interrupted_pull_leaves_no_part_of_a_file() {
    let mut fleet = usual().file("here/huge", "kept\n").start();
    fs::File::create(fleet.path("huge")).unwrap().set_len(1 << 32).unwrap();
    let args = ["--pull", "pi", "@ROOT@/huge", "@ROOT@/here"];
    let mut pull = piped(fleet.command("pinch-cp", "master", &args));
    let files = || fs::read_dir(fleet.path("here")).unwrap().count();
    wait_until("the file to be begun", || files() == 2);
    assert!(Command::new("sh").arg("-c").arg(format!("kill {}", pull.id())).status().is_ok());
    assert_eq!((pull.wait().unwrap().code(), files()), (Some(143), 1));
    assert_eq!(fleet.lines("here/huge"), ["kept"]);
    wait_until_nothing_is_left(&mut fleet);
}
