use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use pinch_files::limits::{DIFF_INPUT_BYTES, LISTED_PATHS, TREE_DEPTH};
use pinch_os::limits::LINK_HOPS;
use pinch_runtime::args;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::Device;

#[test]
fn a_replaced_file_keeps_its_mode_and_attributes_and_readers_keep_the_old_one() {
    let device = Device::new();
    let path = device.write("etc/app", "old\n");
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let has_attributes = setxattr(&path, "user.note", b"kept", XattrFlags::empty()).is_ok();
    let reader = fs::File::open(&path).unwrap();
    device.converge("file.managed", args![&*path; contents = "new"]);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(path.metadata().unwrap().mode() & 0o7777, 0o640);
    assert_eq!(getxattr(&path, "user.note", &mut [0; 8]).is_ok(), has_attributes);
    assert_eq!(device.names_in("etc"), ["app"]);
}

#[test]
fn a_run_without_changes_writes_nothing() {
    let device = Device::new();
    device.write("salt/app", "key=1\n");
    let path = device.write("etc/app", "key=1\n");
    let stamps = || {
        [&path, &device.path("etc")]
            .map(|it| it.metadata().unwrap())
            .map(|it| (it.ino(), pinch_os::file_time::changed(&it).tv_sec, it.ctime_nsec()))
    };
    let before = stamps();
    for (state, args) in [
        ("file.managed", args![&*path; source = "salt://app"]),
        ("file.replace", args![&*path, "key=.*", "key=1"]),
        ("file.append", args![&*path, "key=1"]),
        ("file.keyvalue", args![&*path, "key", 1]),
        ("ini.options_present", args![&*path, pinch_value::map! { "key" => 1 }]),
    ] {
        assert!(device.run(state, args).unwrap().changes.is_empty(), "{state}");
    }
    assert_eq!(stamps(), before);
    assert!(!device.path("cache").exists());
}

#[test]
fn a_download_needs_a_hash_and_is_not_fetched_if_the_file_has_it() {
    let device = Device::new();
    let (path, url) = (device.write("app", "hello\n"), "ftp://user:secret@127.0.0.1:0/app");
    let message = device.run("file.managed", args![&*path, url]).unwrap_err();
    assert!(message.contains("source_hash") && !message.contains("secret"), "{message}");
    let report =
        device.run("file.managed", args![&*path, url, "md5=b1946ac92492d2347c6235b4d2611184"]);
    assert!(report.unwrap().changes.is_empty());
}

#[test]
fn a_large_file_is_replaced_without_a_diff_and_backed_up() {
    let device = Device::new();
    let new = "x".repeat(DIFF_INPUT_BYTES + 1);
    device.write("salt/big", &new);
    let path = device.write("big", "old\n");
    let changes = device.converge("file.managed", args![&*path, "salt://big"; backup = "minion"]);
    assert_eq!(changes.str("diff"), Some("Replace large file"));
    assert_eq!(device.text("big"), new);
    let backups = format!("cache/file_backup{}", device.root.path().display());
    assert_eq!(device.text(&format!("{backups}/{}", device.names_in(&backups)[0])), "old\n");
}

#[test]
fn arguments_that_cannot_be_honoured_are_refused() {
    let device = Device::new();
    let path = device.path("app");
    device.refuses(
        "file.managed",
        args![&*path; template = "jinja", signature = true],
        "not supported",
    );
    device.refuses("file.managed", args![&*path; mode = 999], "octal");
    assert!(!path.exists());
}

#[test]
fn a_tree_is_never_copied_or_moved_over_itself() {
    let device = Device::new();
    let (file, folder) = (device.write("a/b/file", "kept"), device.path("a"));
    device.refuses("file.copy", args![&*folder, &*file; force = true], "inside");
    device.refuses("file.copy", args![&*folder.join("b/again"), &*folder], "inside");
    device.refuses("file.rename", args![&*folder, &*file; force = true], "inside");
    assert_eq!(device.text("a/b/file"), "kept");
}

#[test]
fn cleaning_spares_what_is_excluded_and_what_links_lead_to() {
    let device = Device::new();
    device.write("data/old/keep.log", "");
    device.write("data/old/junk", "");
    symlink(device.write("other/file", "kept").parent().unwrap(), device.path("data/link"))
        .unwrap();
    device.converge(
        "file.directory",
        args![&*device.path("data"); clean = true, exclude_pat = "*.log"],
    );
    assert_eq!([device.names_in("data"), device.names_in("data/old")], [["old"], ["keep.log"]]);
    assert_eq!(device.text("other/file"), "kept");
}

#[test]
fn links_are_followed_up_to_the_limit() {
    let device = Device::new();
    for hop in 1..=LINK_HOPS + 1 {
        symlink((hop - 1).to_string(), device.path(&hop.to_string())).unwrap();
    }
    let from = |hop: usize| args![&*device.path(&hop.to_string()); contents = "x"];
    device.refuses("file.managed", from(LINK_HOPS + 1), "loop");
    device.converge("file.managed", from(LINK_HOPS));
    assert_eq!(device.text("0"), "x\n");
}

#[test]
fn a_walk_stops_at_the_depth_limit() {
    let device = Device::new();
    let usage = || device.cx.call("file.diskusage", args![device.root.path()]);
    device.write(&format!("{}file", "d/".repeat(TREE_DEPTH - 1)), "123");
    assert_eq!(usage(), Ok(3.into()));
    device.write(&format!("{}file", "d/".repeat(TREE_DEPTH)), "");
    assert!(usage().unwrap_err().message.contains("folders deep"));
}

#[test]
fn paths_past_the_limit_are_changed_but_not_listed() {
    let device = Device::new();
    (0..=LISTED_PATHS).for_each(|number| drop(device.write(&format!("spool/old/{number}"), "")));
    let changes = device.converge("file.directory", args![&*device.path("spool"); clean = true]);
    assert_eq!(changes.get("removed").unwrap().as_list().unwrap().len(), LISTED_PATHS);
    assert!(device.names_in("spool").is_empty());
}

#[test]
fn tidying_by_age_alone_spares_young_files() {
    let device = Device::new();
    let old = fs::File::open(device.write("logs/old.log", "")).unwrap();
    pinch_os::file_time::set(&old, pinch_os::file_time::UNCHANGED, Default::default()).unwrap();
    device.write("logs/young.log", "x");
    let logs = device.path("logs");
    device.converge("file.tidied", args![logs.as_path(); age = 7, time_comparison = "mtime"]);
    assert_eq!(device.names_in("logs"), ["young.log"]);
}

#[test]
fn a_folder_is_replaced_only_by_a_whole_copy() {
    let device = Device::new();
    device.write("new/app", "new");
    device.write("opt/app/settings", "old");
    let socket = device.path("new/socket");
    std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let copy = args![&*device.path("opt/app"), &*device.path("new"); force = true];
    device.refuses("file.copy", copy.clone(), "socket");
    assert_eq!([device.names_in("opt"), device.names_in("opt/app")], [["app"], ["settings"]]);
    fs::remove_file(socket).unwrap();
    device.run("file.copy", copy).unwrap();
    assert_eq!([device.names_in("opt"), device.names_in("opt/app")], [["app"], ["app"]]);
}

#[test]
fn a_change_only_in_what_is_ignored_is_made_and_sets_nothing_off() {
    let device = Device::new();
    let path = device.write("conf", "b\n  a # note\n");
    for (text, is_quiet) in [("a\nb\n", true), ("a\nc\n", false)] {
        let args = args![&*path; contents = text, ignore_whitespace = true, ignore_comment_characters = "#"];
        assert_eq!(device.run("file.managed", args).unwrap().extra.contains("skip_req"), is_quiet);
        assert_eq!(device.text("conf"), text);
    }
}

#[test]
fn an_immutable_file_is_updated_and_stays_immutable() {
    let device = Device::new();
    let path = device.write("resolv.conf", "");
    let works = "chattr +i resolv.conf && chattr -i resolv.conf && echo yes || true";
    // Not even CI can count on this: a container lacks the capability.
    if device.sh(works).is_empty() {
        return eprintln!("skipped: this test needs chattr +i");
    }
    for text in ["one", "two"] {
        device.converge("file.managed", args![&*path; contents = text, attrs = "i"]);
        assert!(fs::write(&path, "").is_err() && device.text("resolv.conf").trim() == text);
    }
    device.converge("file.managed", args![&*path; attrs = ""]);
    fs::write(&path, "").unwrap();
}

#[test]
fn a_schedule_keeps_the_latest_and_the_first_of_each_period() {
    let device = Device::new();
    let days = [
        "2023-03-01",
        "2023-12-31",
        "2024-01-01",
        "2024-01-15",
        "2024-02-01",
        "2024-02-02",
        "2024-02-03",
    ];
    days.iter().for_each(|day| drop(device.write(&format!("backups/db-{day}.gz"), "")));
    device.write("backups/db-2024-02-30.gz", "");
    let retain =
        pinch_value::map! { "most_recent" => 1, "first_of_month" => 1, "first_of_year" => "all" };
    let args = args![&*device.path("backups"), retain, "db-%Y-%m-%d.gz"];
    let predicted = device.dry_run("file.retention_schedule", args.clone()).unwrap();
    assert_eq!(device.converge("file.retention_schedule", args), predicted.changes);
    let kept = ["2023-03-01", "2024-01-01", "2024-02-01", "2024-02-03", "2024-02-30"];
    assert_eq!(device.names_in("backups"), kept.map(|day| format!("db-{day}.gz")));
    device.sh("cd backups; touch -d 2020-01-01 *; touch db-2023*");
    device.converge(
        "file.retention_schedule",
        args![&*device.path("backups"), pinch_value::map! { "most_recent" => 1 }],
    );
    assert_eq!(device.names_in("backups"), ["db-2023-03-01.gz"]);
}

/// `check_cmd: salt-call file.copy A B` is how formulas keep a backup, and gets a path appended.
#[test]
fn copying_a_file_passes_over_a_third_argument() {
    let device = Device::new();
    let (file, backup) = (device.write("folder/conf", "old"), device.path("backup"));
    device.cx.call("file.copy", args![&*file, &*backup, "/tmp/draft"]).unwrap();
    assert_eq!(device.text("backup"), "old");
    let folders = args![&*device.path("folder"), &*device.path("other"), "/tmp/draft"];
    assert!(device.cx.call("file.copy", folders).is_err());
}
