//! Any text loads or is refused. What loads, and the text itself as a string, keep their types
//! when they are written in any style and read again.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pinch_value::{Value, json, map};
use pinch_yaml::{Flow, Style, double_quoted, dump, load, load_with_lines, parse_arg};

fn survives(value: &Value) {
    for (flow, allow_unicode) in [(Flow::Never, true), (Flow::Always, false)] {
        let text = dump(value, &Style { flow, allow_unicode, width: 20, ..Style::default() });
        assert_eq!(load(&text).as_ref(), Ok(value), "{text}");
    }
}

fuzz_target!(|input: &str| {
    parse_arg(input);
    if let Ok((value, _)) = load_with_lines(input) {
        survives(&value);
        assert!(pinch_yaml::match_shape(input, input, "\0").is_ok());
    }
    let text = Value::from(input);
    survives(&map! { input => vec![input] }.into());
    let ascii = json::Style { ensure_ascii: true, ..json::Style::default() };
    for quoted in [double_quoted(input, false), json::to_string(&text, &ascii)] {
        assert_eq!(load(&quoted).as_ref(), Ok(&text), "{quoted}");
    }
});
