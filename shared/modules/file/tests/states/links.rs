//! Root lends nothing to the owner of a link or of a file.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use pinch_runtime::{Args, args};
use pinch_value::map;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{Device, can};

const USER: u32 = 61_234;

/// `etc/conf` is root's secret. The user's `home/file` leads to it, and `home/dir` to its folder.
fn device() -> Option<Device> {
    let device = can(rustix::process::geteuid().is_root(), "root").then(Device::new)?;
    device.write("etc/conf", "secret=1\n");
    device.write("salt/tree/conf", "new\n");
    device.write("salt/diff", "--- conf\n+++ conf\n@@ -1 +1 @@\n-secret=1\n+new\n");
    device.sh(&format!(
        "chmod 755 .; chmod 600 etc/conf; mkdir home; ln -s ../etc/conf home/file; \
         ln -s ../etc home/dir; ln -s ../etc/new home/dangling; chown -hR {USER} home; \
         tar -C salt/tree -cf a.tar conf"
    ));
    Some(device)
}

fn roots_files(device: &Device) -> String {
    device.sh("stat -c '%n %u %g %a %h %y %z' etc etc/*; cat etc/conf")
}

fn states_on(device: &Device, file: &Path) -> Vec<(&'static str, Args)> {
    vec![
        ("file.managed", args![file; contents = "x", user = USER]),
        ("file.managed", args![file; mode = 666, replace = false]),
        ("file.decode", args![file, "eA=="]),
        ("file.serialize", args![file, map! { "a" => 1 }]),
        ("file.append", args![file, "x"]),
        ("file.prepend", args![file, "x"]),
        ("file.replace", args![file, "secret", "x"]),
        ("file.line", args![file, "x"; mode = "insert", location = "end", user = USER]),
        ("file.keyvalue", args![file, "secret", 2]),
        ("file.comment", args![file, "secret"]),
        ("file.blockreplace", args![file; content = "x", append_if_not_found = true]),
        ("file.patch", args![file, "salt://diff"]),
        ("file.touch", args![file]),
        ("ini.options_present", args![file, map! { "secret" => 2 }]),
        ("acl.present", args![file, "user", USER, "rw"]),
        ("file.copy", args![&*device.path("leak"), file; user = USER]),
        ("file.managed", args![&*device.path("leak"), file; user = USER]),
    ]
}

#[test]
fn no_state_goes_through_a_users_link_to_roots_files() {
    let Some(device) = device() else { return };
    let (folder, inside) = (device.path("home/dir"), device.path("home/dir/conf"));
    let (before, new) = (roots_files(&device), device.path("home/dir/new"));
    let mut states =
        [states_on(&device, &device.path("home/file")), states_on(&device, &inside)].concat();
    states.extend([
        ("file.managed", args![&*device.path("home/dangling"); contents = "x"]),
        ("file.managed", args![&*new.join("a/b"); contents = "x", makedirs = true]),
        ("file.absent", args![&*inside]),
        ("file.directory", args![&*new]),
        ("file.directory", args![&*folder; user = USER, follow_symlinks = true]),
        ("file.directory", args![&*folder; user = USER, recurse = vec!["user"]]),
        ("file.directory", args![&*device.path("home"); user = USER, recurse = vec!["user"], follow_symlinks = true]),
        ("file.directory", args![&*folder; clean = true]),
        ("file.recurse", args![&*folder, "salt://tree"]),
        ("file.tidied", args![&*folder]),
        ("file.retention_schedule", args![&*folder, map! { "most_recent" => 0 }]),
        ("file.symlink", args![&*inside, "x"; force = true]),
        ("file.hardlink", args![&*device.path("leak"), &*inside]),
        ("file.rename", args![&*device.path("leak"), &*inside]),
        ("file.copy", args![&*new, &*device.path("a.tar")]),
        ("archive.extracted", args![&*folder, &*device.path("a.tar"); overwrite = true, enforce_toplevel = false]),
    ]);
    for (state, args) in states {
        for test in [true, false] {
            let outcome = device.step(state, args.clone(), test);
            let said = outcome.map_or_else(|message| message, |report| report.comment);
            assert!(said.contains("is not followed"), "{state} {args:?}: {said}");
            assert_eq!(roots_files(&device), before, "{state}");
            assert!(!device.path("leak").exists(), "{state}");
        }
    }
}

#[test]
fn no_function_goes_through_a_users_link_to_roots_files() {
    let Some(device) = device() else { return };
    let (before, leak) = (roots_files(&device), device.path("leak"));
    let (file, inside, new) =
        ["home/file", "home/dir/conf", "home/dir/new"].map(|it| device.path(it)).into();
    let mut calls = vec![
        ("file.remove", args![&*inside]),
        ("file.rename", args![&*inside, &*leak]),
        ("file.move", args![&*device.path("a.tar"), &*new]),
        ("file.mkdir", args![&*new]),
        ("file.symlink", args!["x", &*new]),
        ("file.link", args![&*inside, &*leak]),
        ("file.lchown", args![&*inside, USER, USER]),
        ("file.find", args![&*device.path("home/dir"); name = "conf", delete = "f"]),
    ];
    for path in [&*file, &*inside] {
        calls.extend([
            ("file.write", args![path, "x"]),
            ("file.append", args![path, "x"]),
            ("file.touch", args![path]),
            ("file.chown", args![path, USER, USER]),
            ("file.set_mode", args![path, 666]),
            ("file.copy", args![path, &*leak]),
            ("file.copy", args![&*device.path("a.tar"), path]),
            ("file.read", args![path]),
            ("file.grep", args![path, "secret"]),
            ("file.get_hash", args![path]),
        ]);
    }
    for (function, args) in calls {
        let message = device.cx.call(function, args).unwrap_err().into_message();
        assert!(message.contains("is not followed"), "{function}: {message}");
    }
    for path in [&file, &inside, &new] {
        assert!(pinch_runtime::files::install(&mut std::io::Cursor::new("x"), path, true).is_err());
    }
    assert_eq!((roots_files(&device), leak.exists()), (before, false));
}

#[test]
fn an_archive_does_not_follow_a_users_link_inside_its_folder() {
    let Some(device) = device() else { return };
    device
        .sh("mkdir -p src/home/dir; echo x >src/home/dir/conf; tar -C src -cf b.tar home/dir/conf");
    let args = args![device.root.path(), &*device.path("b.tar"); overwrite = true];
    device.refuses("archive.extracted", args, "another owner's folder");
    assert_eq!(device.text("etc/conf"), "secret=1\n");
}

#[test]
fn a_link_is_followed_where_its_owner_could_go() {
    let Some(device) = device() else { return };
    device.write("data/own", "old\n");
    device.write("public", "open\n");
    device.sh(&format!(
        "cd home; ln -s ../data data; ln -s data/own own; ln -s ../public public; \
         chown -hR {USER} . ../data; ln -s ../etc/conf roots"
    ));
    for name in ["own", "data/new/file", "roots"] {
        let path = device.path("home").join(name);
        device.converge("file.managed", args![&*path; contents = "new", makedirs = true]);
    }
    assert_eq!(["data/own", "data/new/file", "etc/conf"].map(|it| device.text(it)), ["new\n"; 3]);
    let public = device.path("home/public");
    assert_eq!(device.cx.call("file.read", args![&*public]), Ok("open\n".into()));
    device.refuses("file.append", args![&*public, "x"], "is not followed");
    device.converge("file.absent", args![&*device.path("home/file")]);
}

#[test]
fn a_link_cannot_climb_out_through_a_folder_that_is_yet_to_be_made() {
    let Some(device) = device() else { return };
    symlink("missing/../../etc/conf", device.path("home/climb")).unwrap();
    lchown(device.path("home/climb"), Some(USER), None).unwrap();
    let args = args![&*device.path("home/climb"); contents = "x", makedirs = true];
    assert!(device.run("file.managed", args).is_err());
    assert_eq!(device.text("etc/conf"), "secret=1\n");
}

#[test]
fn swapping_a_folder_for_a_link_meanwhile_gains_nothing() {
    let Some(device) = device() else { return };
    device.write("home/real/conf", "");
    let (before, is_done) = (roots_files(&device), AtomicBool::new(false));
    let (real, link) = (device.path("home/real"), device.path("home/dir"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                renameat_with(CWD, &real, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for round in 0..150 {
            let _ = match round % 3 {
                0 => device
                    .run("file.managed", args![&*real.join("conf"); contents = round, user = USER]),
                1 => device.run(
                    "file.directory",
                    args![&*real; file_mode = 600 + round % 8, recurse = vec!["mode"]],
                ),
                _ => device.run("file.tidied", args![&*real]),
            };
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!(roots_files(&device), before);
}

#[test]
fn set_id_bits_do_not_pass_to_another_owner() {
    let Some(device) = device() else { return };
    let (tool, folder, copy) = ["bin/tool", "bin", "copy"].map(|it| device.path(it)).into();
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
    for (state, args, changed, wanted) in [
        ("file.managed", args![&*tool; user = "root"], &tool, 0o755),
        ("file.managed", args![&*tool; user = "root", contents = "new"], &tool, 0o755),
        ("file.managed", args![&*tool; group = "root", contents = "new"], &tool, 0o755),
        ("file.directory", args![&*folder; user = "root", recurse = vec!["user"]], &tool, 0o755),
        ("file.copy", args![&*copy, &*tool], &copy, 0o755),
        ("file.copy", args![&*copy, &*folder], &copy.join("tool"), 0o755),
        ("file.managed", args![&*copy, &*tool; mode = "keep"], &copy, 0o755),
        // The owner stays, or the state asks for the bits.
        ("file.managed", args![&*tool; contents = "new"], &tool, 0o6755),
        ("file.copy", args![&*copy, &*tool; preserve = true], &copy, 0o6755),
        ("file.managed", args![&*tool; user = "root", mode = 6755], &tool, 0o6755),
    ] {
        device.write("bin/tool", "old\n");
        device.sh(&format!("rm -rf copy; chown {USER}:{USER} bin/tool; chmod 6755 bin/tool"));
        device.converge(state, args.clone());
        assert_eq!(mode(changed), wanted, "{state} {args:?}");
    }
}

#[test]
fn copying_a_tree_does_not_make_a_users_link_roots() {
    let Some(device) = device() else { return };
    device.converge("file.copy", args![&*device.path("copy"), &*device.path("home")]);
    assert_eq!(fs::symlink_metadata(device.path("copy/file")).unwrap().uid(), USER);
}
