//! Declared functions bind, type and refuse arguments.

use std::io::Write;
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::limits::{NESTED_RETURN_BYTES, TAIL_BYTES};
use pinch_runtime::{
    Args, Cx, Detached, Extra, Module, Registry, Rest, TextStream, args, functions,
};
use pinch_value::{Map, Value, map};

functions! {
    /// Repeats text.
    Instant "t.repeat" fn repeat(_cx, text: String, times: u32 = 2, r#type: bool = false) -> String {
        Ok(if r#type { "str".into() } else { text.repeat(times as usize) })
    }

    /// Returns its arguments.
    Instant "t.all" fn all(_cx, first: Value, rest: Rest, extra: Extra) -> Vec<Value> {
        Ok(vec![first, rest.0.into(), extra.0.into()])
    }

    /// Calls itself.
    Volatile "t.again" fn again(cx) -> Value {
        cx.call("t.again", Args::default())
    }

    /// Prints without end.
    Volatile "t.flood" fn flood([_cx, out], bytes: u64) {
        let mut text = TextStream::new(out);
        for _ in 0..bytes / 4096 {
            text.write_all(&[b'x'; 4096])?;
        }
        text.write_all(b"end")?;
        Ok(text.finish()?)
    }
}

fn call(name: &str, args: Args) -> Result<Value, String> {
    let registry = Registry(&[&[Module::Functions(FUNCTIONS)]]);
    let cx = Cx::new(Config::from(Map::new()), Arc::default(), registry, Arc::new(Detached), None);
    cx.call(name, args).map_err(|error| error.into_message())
}

#[test]
fn arguments_bind_by_place_name_and_default() {
    assert_eq!(call("t.repeat", args![7]), Ok("77".into()));
    assert_eq!(call("t.repeat", args![; times = 3, text = "a"]), Ok("aaa".into()));
    assert_eq!(call("t.repeat", args!["a", (); r#type = true]), Ok("str".into()));
    let all = vec![1.into(), vec![2, 3].into(), Value::from(map! { "x" => 4 })];
    assert_eq!(call("t.all", args![1, 2, 3; x = 4]), Ok(all.into()));
    assert_eq!(FUNCTIONS[0].declaration.signature(), "t.repeat(text, times=2, type=False)");
}

#[test]
fn a_wrong_call_names_its_fault() {
    for (name, args, fault) in [
        ("t.repeat", args![], "missing argument 'text'"),
        ("t.repeat", args![1, 2, true, 4], "4 arguments given, but it takes 3"),
        ("t.repeat", args![1; text = 2], "'text' is given twice"),
        ("t.repeat", args![1; tiems = 2], "unknown argument 'tiems' (did you mean \"times\"?)"),
        ("t.repeat", args![1, "many"], "'times' must be an integer"),
        ("t.repaet", args![], "'t.repaet' is not available. (did you mean \"t.repeat\"?)"),
        ("t.again", args![], "more than 48 deep"),
    ] {
        let message = call(name, args).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn text_past_the_limit_keeps_head_tail_and_count() {
    let printed = NESTED_RETURN_BYTES + (1 << 20);
    let Ok(Value::Str(text)) = call("t.flood", args![printed]) else { panic!("no text") };
    let (head, rest) = text.split_once("\n[pinch: ").unwrap();
    let (dropped, tail) = rest.split_once(" bytes of output dropped]\n").unwrap();
    assert_eq!(head.len() + dropped.parse::<usize>().unwrap() + tail.len(), printed + 3);
    assert!(tail.len() == TAIL_BYTES && tail.ends_with("xend"));
}
