use pinch_value::json::{Style, Writer, parse, to_string};
use pinch_value::limits::DEPTH;
use pinch_value::{Map, Sink, Token, Value, map};

const PLAIN: Style = Style { indent: None, sort_keys: false, ensure_ascii: false };

#[test]
fn the_layout_is_pythons() {
    let list = vec![Value::from(1.0), Map::new().into(), Value::List(vec![])];
    let value = Value::from(map! { "b" => list, "a" => "é😀\n" });
    assert_eq!(to_string(&value, &PLAIN), r#"{"b": [1.0, {}, []], "a": "é😀\n"}"#);
    assert_eq!(
        to_string(&value, &Style { indent: Some(1), sort_keys: true, ensure_ascii: true }),
        "{\n \"a\": \"\\u00e9\\ud83d\\ude00\\n\",\n \"b\": [\n  1.0,\n  {},\n  []\n ]\n}"
    );
}

#[test]
fn odd_keys_and_numbers_still_make_json() {
    let value = map! { 80 => f64::NAN, () => f64::NEG_INFINITY, vec!["a\"", "b"] => "\u{9b}\x7f" };
    assert_eq!(
        to_string(&value.into(), &PLAIN),
        r#"{"80": "NaN", "null": "-Infinity", "['a\"', 'b']": "\u009b\u007f"}"#
    );
}

#[test]
fn any_bytes_cut_anywhere_are_read_back_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut bytes = Vec::new();
        for _ in 0..random.usize(..20) {
            match random.u8(..3) {
                0 => bytes.push(random.u8(..)),
                1 => bytes.extend(random.char(..).to_string().bytes()),
                _ => bytes.extend("plain é".bytes()),
            }
        }
        let style = Style { ensure_ascii: random.bool(), ..PLAIN };
        let mut writer = Writer::new(Vec::new(), &style);
        bytes.chunks(random.usize(1..9)).for_each(|it| writer.token(Token::Piece(it)).unwrap());
        writer.token(Token::Text(b"")).unwrap();
        let (text, value) = (String::from_utf8(writer.into_inner()).unwrap(), Value::text(bytes));
        assert_eq!(text, to_string(&value, &style));
        assert_eq!(parse(&text), Ok(value));
    }
}

#[test]
fn reads_a_file_as_people_save_it() {
    let value =
        parse("\u{feff}{\r\n\"z\": [-0.5e1, 18446744073709551616], \"a\": null}\r\n").unwrap();
    assert_eq!(value.to_string(), "{'z': [-5.0, 1.8446744073709552e+19], 'a': None}");
}

#[test]
fn an_error_gives_its_place() {
    let error = parse("{\n \"é\": [1,]}").unwrap_err();
    assert_eq!(error.to_string(), "line 2, column 10: expected a value");
    for bad in ["", "01", "1.", "[,1]", "{\"a\":1,}", "\"\\x\"", "\"\n\"", "\"\\u12\"", "1 2", "-"]
    {
        assert!(parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth: usize| parse(&("[".repeat(depth) + &"]".repeat(depth)));
    assert!(nested(DEPTH).is_ok());
    assert_eq!(nested(DEPTH + 1).unwrap_err().message, "nested more than 100 deep");
}

#[test]
fn damaged_text_is_refused_or_read_and_never_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let good: Vec<char> =
        r#"{"a": [1.5e3, -2, "\ud83d\ude00 é\\"], "b": {"c": true}}"#.chars().collect();
    for _ in 0..5000 {
        let text: String = good.iter().filter(|_| random.u8(..25) > 0).collect();
        if let Ok(value) = parse(&text) {
            assert_eq!(parse(&to_string(&value, &PLAIN)), Ok(value));
        }
    }
}
