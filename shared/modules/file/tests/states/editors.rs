use std::fs;

use pinch_files::limits::{BUFFER_BYTES, LINE_BYTES, WHOLE_FILE_BYTES};
use pinch_runtime::args;
use pinch_value::{Map, Value, map};

use crate::Device;

#[test]
fn every_editor_keeps_the_bom_crlf_and_stray_bytes() {
    let device = Device::new();
    let path = device.path("conf");
    let saved = |lines: &str| {
        let bytes = lines.replace('\n', "\r\n").into_bytes();
        [b"\xef\xbb\xbf", &bytes[..], b"# caf\xe9\r\n"].concat()
    };
    for (state, args, wanted) in [
        ("file.replace", args![&*path, "^a=.*$", "a=2"], "a=2\n"),
        ("file.line", args![&*path, "b=1"; mode = "ensure", after = "^a=1$"], "a=1\nb=1\n"),
        ("file.keyvalue", args![&*path, "a", 2], "a=2\n"),
        ("file.comment", args![&*path, "^a=1$"], "#a=1\n"),
        ("file.prepend", args![&*path, "top"], "top\na=1\n"),
        ("ini.options_present", args![&*path, map! { "a" => 2 }], "a = 2\n"),
        (
            "file.blockreplace",
            args![&*path, "<", ">"; content = "x", prepend_if_not_found = true],
            "<\nx\n>\na=1\n",
        ),
    ] {
        device.write("conf", saved("a=1\n"));
        device.converge(state, args);
        assert_eq!(fs::read(&path).unwrap(), saved(wanted), "{state}");
    }
}

#[test]
fn a_pattern_that_names_returns_can_remove_them() {
    let device = Device::new();
    device.converge("file.replace", args![&*device.write("script", "a\r\nb\r\n"), r"\r$", ""]);
    assert_eq!(device.text("script"), "a\nb\n");
}

#[test]
fn an_indented_line_is_inserted_once() {
    let device = Device::new();
    let path = device.write("conf", "  a\n");
    device.converge("file.line", args![&*path, "b"; mode = "ensure", after = "a"]);
    device.converge("file.line", args![&*path, "c"; mode = "insert", location = "end"]);
    assert_eq!(device.text("conf"), "  a\n  b\nc\n");
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let device = Device::new();
    let path = device.write("long", "x".repeat(LINE_BYTES) + "\r\n");
    device.converge("file.append", args![&*path, "end"]);
    device.write("long", "x".repeat(LINE_BYTES + 1));
    device.refuses("file.append", args![&*path, "end"], "has a line longer");
}

#[test]
fn only_line_editors_take_a_file_past_the_whole_file_limit() {
    let device = Device::new();
    let path = device.write("big", ("x".repeat(4095) + "\n").repeat(WHOLE_FILE_BYTES / 4096));
    assert_eq!(device.cx.call("file.search", args![&*path, "x"]), Ok(true.into()));
    device.converge("file.prepend", args![&*path, "top"]);
    assert_eq!(path.metadata().unwrap().len(), WHOLE_FILE_BYTES as u64 + 4);
    device.refuses("file.replace", args![&*path, "x", "y"], "larger than");
}

#[test]
fn binary_files_and_pipes_are_refused() {
    let device = Device::new();
    device.refuses("file.replace", args![&*device.write("binary", "a\0"), "a", "b"], "binary");
    let pipe = device.path("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    device.refuses("file.append", args![&*pipe, "x"], "not a regular file");
    assert!(device.cx.call("file.read", args![&*pipe]).is_err());
}

#[test]
fn reading_and_searching_span_buffers() {
    let device = Device::new();
    let bytes = [&vec![0xff; BUFFER_BYTES - 3][..], b"needle"].concat();
    let path = device.write("data", &bytes);
    assert_eq!(device.cx.call("file.contains", args![&*path, "needle"]), Ok(true.into()));
    assert_eq!(device.cx.call("file.contains", args![&*path, "needles"]), Ok(false.into()));
    assert_eq!(device.cx.call("file.read", args![&*path, true]), Ok(Value::Bytes(bytes)));
}

#[test]
fn a_value_cannot_add_options_of_its_own() {
    let device = Device::new();
    let (path, value) = (device.write("conf", "a=1\n"), "x\nadmin=1");
    device.refuses("ini.options_present", args![&*path, map! { "a" => value }], "one option");
    device.refuses("file.keyvalue", args![&*path, "a", value], "one line");
}

#[test]
fn a_key_is_set_in_place_whatever_the_blanks_around_its_separator() {
    let device = Device::new();
    for (old, separator, new) in [
        ("retries = 3\n", "=", "retries = 5\n"),
        ("retries=3\n", " = ", "retries=5\n"),
        ("  retries\t3\n", " ", "  retries\t5\n"),
        ("retries:x: 3\n", ": ", "retries:x: 3\nretries: 5\n"),
    ] {
        let path = device.write("conf", old);
        let args = args![&*path, "retries", 5; separator = separator, append_if_not_found = true];
        device.converge("file.keyvalue", args);
        assert_eq!(device.text("conf"), new);
    }
}

#[test]
fn a_block_with_a_longer_name_is_another_and_content_cannot_hold_a_marker() {
    let device = Device::new();
    let other = "# begin cam10\nten\n# end cam10\n";
    let path = device.write("conf", other);
    let block = |content| args![&*path, "# begin cam1", "# end cam1"; content = content, append_if_not_found = true];
    device.converge("file.blockreplace", block("one"));
    assert_eq!(device.text("conf"), format!("{other}# begin cam1\none\n# end cam1\n"));
    device.refuses("file.blockreplace", block("# begin cam1\nx\n# end cam1\n"), "has a marker");
}

#[test]
fn uncommenting_takes_the_mark_and_no_more() {
    let device = Device::new();
    let path = device.write("run.bat", "REM MERGE\n");
    device.converge("file.uncomment", args![&*path, "MERGE", "REM "]);
    assert_eq!(device.text("run.bat"), "MERGE\n");
}

#[test]
fn a_file_without_sections_keeps_the_spacing_of_its_other_options() {
    let device = Device::new();
    let path = device.write("defaults", "A=1\nB=2\n");
    device.converge("ini.options_absent", args![&*path, map! { "B" => Value::Null }]);
    assert_eq!(device.text("defaults"), "A=1\n");
}

#[test]
fn a_test_run_does_not_fail_for_a_file_that_it_has_left_unwritten() {
    let device = Device::new();
    let (path, other) = (device.path("conf"), device.path("other"));
    let edits = [
        ("file.blockreplace", args![&*path; content = "b", append_if_not_found = true]),
        ("file.replace", args![&*path, "a", "b"]),
        ("file.line", args![&*path, "b"; mode = "ensure", after = "a"]),
        ("file.keyvalue", args![&*path, "a", 2]),
        ("file.comment", args![&*path, "a"]),
        ("file.uncomment", args![&*path, "a"]),
        ("file.exists", args![&*path]),
        ("file.copy", args![&*other, &*path]),
        ("file.hardlink", args![&*other, &*path]),
        ("acl.present", args![&*path, "user", "root", "r"]),
    ];
    for (state, args) in &edits {
        assert!(device.dry_run(state, args.clone()).is_err(), "{state}");
    }
    device.dry_run("file.managed", args![&*path; contents = "a=1"]).unwrap();
    for (state, args) in edits {
        assert_eq!(device.dry_run(state, args.clone()).unwrap().result, None, "{state}");
        assert!(device.run(state, args).is_err(), "{state}");
    }
}

/// Comparing each of these with each line would take many minutes.
#[test]
fn very_many_lines_are_set_in_a_file_of_very_many() {
    let device = Device::new();
    let lines = |from: u32| (from..from + 30_000).map(|it| format!("key{it} = {it}\n"));
    let pairs: Map = (15_000..45_000).map(|it| (format!("key{it}"), it)).collect();
    let path = device.path("conf");
    for (state, args) in [
        ("file.append", args![&*path, lines(15_000).collect::<Value>()]),
        (
            "file.keyvalue",
            args![&*path; key_values = pairs.clone(), separator = " = ", append_if_not_found = true],
        ),
        ("ini.options_present", args![&*path, pairs.clone()]),
    ] {
        device.write("conf", lines(0).collect::<String>());
        device.converge(state, args);
        assert!(
            device.text("conf") == lines(0).chain(lines(30_000).take(15_000)).collect::<String>(),
            "{state}"
        );
    }
}
