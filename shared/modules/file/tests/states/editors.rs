use std::fs;

use pinch_files::limits::{BUFFER_BYTES, LINE_BYTES, WHOLE_FILE_BYTES};
use pinch_runtime::args;
use pinch_value::{Value, map};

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
