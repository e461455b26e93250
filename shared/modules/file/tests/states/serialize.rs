use pinch_runtime::args;
use pinch_value::{json, map};

use crate::Device;

#[test]
fn a_merge_keeps_the_spelling_of_keys_anchors_and_aliases() {
    let device = Device::new();
    let path = device.write("app.yml", "mode: &m 0640\nagain: *m\non: [2024-05-06]\n");
    device.converge("file.serialize", args![&*path, map! { "x" => 1 }; merge_if_exists = true]);
    let text = device.text("app.yml");
    for wanted in ["mode: 0640\n", "again: 0640\n", "on:\n- 2024-05-06\n", "x: 1\n"] {
        assert!(text.contains(wanted), "{text}");
    }
    device.write("app.yml", "- a list\n");
    device.refuses(
        "file.serialize",
        args![&*path, map! { "x" => 1 }; merge_if_exists = true],
        "holds",
    );
}

#[test]
fn toml_and_configparser_have_salts_layout() {
    let device = Device::new();
    let dataset = r#"{"s": {"t": {"k.x": "a\"b"}}, "n": 1, "none": null, "l": [1.5, true],
        "peers": [{"id": 1, "tls": {"on": false}}, {"id": 2}], "e": {}}"#;
    let path = device.path("out");
    device.converge(
        "file.serialize",
        args![&*path, json::parse(dataset).unwrap(); serializer = "toml"],
    );
    let wanted = "n = 1\nl = [ 1.5, true,]\n[[peers]]\nid = 1\n\n[peers.tls]\non = false\n\
                  [[peers]]\nid = 2\n\n[e]\n\n[s.t]\n\"k.x\" = \"a\\\"b\"\n\n";
    assert_eq!(device.text("out"), wanted);
    let dataset = map! { "main" => map! { "Key" => "a\nb" }, "DEFAULT" => map! { "n" => 1 } };
    device.converge("file.serialize", args![&*path, dataset; serializer = "configparser"]);
    assert_eq!(device.text("out"), "[DEFAULT]\nn = 1\n\n[main]\nkey = a\n\tb\n\n\n");
}

#[test]
fn merged_toml_means_to_pythons_reader_what_it_did() {
    let device = Device::new();
    if !device.has("python3") {
        return;
    }
    let text = "# note\ntitle = 'C:\\dir' # why\nnumbers = [0x1F, 0o640, 1_000, -inf, 1e-7,\n  +3, ]\n\
        a.\"b c\".d = \"\"\"\nx \\\n   y\\u00e9\\t\"\"\"\"\nraw = '''\nl1\nl2'''\nwhen = 1979-05-27T07:32:00Z\n\
        mixed = [1, {k = [07:32:00]}]\n[ t . u ]\ninline = { x = 1, y.z = [] }\n\
        [[p]]\n[[p.q]]\nn = 1\n[p.r]\n[[p]]\nn = 2\n";
    let (path, _) = (device.write("new", text), device.write("old", text));
    let merge = args![&*path, map! { "added" => 1 }; serializer = "toml", merge_if_exists = true];
    device.converge("file.serialize", merge.clone());
    device.sh("python3 -c 'import tomllib; old, new = (tomllib.load(open(f, \"rb\")) for f in (\"old\", \"new\")); \
        assert new == old | {\"added\": 1}, new'");
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..300 {
        let mut damaged = text.as_bytes().to_vec();
        damaged[random.usize(..text.len())] = b"[]{}\"'\\.,=#\n x"[random.usize(..14)];
        device.write("new", &damaged);
        if device.run("file.serialize", merge.clone()).is_ok() {
            assert!(device.run("file.serialize", merge.clone()).unwrap().changes.is_empty());
        }
    }
    device.write("new", format!("a = {}", "[".repeat(100_000)));
    device.refuses("file.serialize", merge, "too deep");
}
