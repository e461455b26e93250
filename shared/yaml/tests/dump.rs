//! Values are written as PyYAML writes them, and read back as themselves.

use fastrand::Rng;
use pinch_value::{Value, map};
use pinch_yaml::{Flow, Place, Style, dump, dump_scalar, load};

#[test]
fn collections_are_laid_out_in_each_flow_style() {
    let value = load("{b: [1, [2.0, no], {c: ~}], a: {d: [], e: '1'}}").unwrap();
    for (flow, wanted) in [
        (Flow::Never, "a:\n  d: []\n  e: '1'\nb:\n- 1\n- - 2.0\n  - false\n- c: null\n"),
        (Flow::Leaves, "a:\n  d: []\n  e: '1'\nb:\n- 1\n- [2.0, false]\n- {c: null}\n"),
        (Flow::Always, "{a: {d: [], e: '1'}, b: [1, [2.0, false], {c: null}]}\n"),
    ] {
        assert_eq!(dump(&value, &Style { flow, ..Style::default() }), wanted);
    }
}

#[test]
fn a_string_gets_the_lightest_quotes_that_keep_it() {
    for (text, wanted) in [
        ("it's é", "it's é"),
        ("", "''"),
        ("0644", "'0644'"),
        ("2024-03-01", "'2024-03-01'"),
        ("20261225133000123456", "'20261225133000123456'"),
        ("'a': b", "'''a'': b'"),
        ("a\nb", "'a\n\n  b'"),
        ("a\t\x1b", r#""a\t\e""#),
    ] {
        assert_eq!(dump(&text.into(), &Style::default()), format!("{wanted}\n"));
    }
}

#[test]
fn a_streamed_scalar_folds_as_in_a_whole_document() {
    let (value, style) = (Value::from("word ".repeat(40) + "end"), Style::default());
    let streamed = dump_scalar(&value, Place { column: 5, indent: 2, key: false }, &style);
    assert_eq!(streamed.lines().count(), 3);
    assert_eq!(format!("key: {streamed}\n"), dump(&map! { "key" => value }.into(), &style));
}

fn any_value(random: &mut Rng, depth: usize) -> Value {
    let pieces = [
        "word", " ", " ", "\n", "\t", "é", "🍓", "\u{2028}", ":", "#", "-", "'", "\"", "0", ".",
        ",", "no",
    ];
    let length = random.usize(..4);
    match random.u8(..if depth == 0 { 7 } else { 11 }) {
        0 => random.i64(..).into(),
        1 => (random.f64() * 10_f64.powi(random.i32(-30..30))).into(),
        2 => Value::Bytes((0..random.usize(..130)).map(|_| random.u8(..)).collect()),
        3..7 => (0..length * length * length)
            .filter_map(|_| random.choice(pieces))
            .collect::<String>()
            .into(),
        7..9 => (0..length).map(|_| any_value(random, depth - 1)).collect(),
        _ => Value::Map(
            (0..length).map(|_| (any_value(random, 0), any_value(random, depth - 1))).collect(),
        ),
    }
}

#[test]
fn any_value_in_any_style_is_read_back_as_itself() {
    let mut random = Rng::with_seed(2);
    for _ in 0..5000 {
        let value = any_value(&mut random, 3);
        let style = Style {
            flow: random.choice([Flow::Never, Flow::Always, Flow::Leaves]).unwrap(),
            sort_keys: random.bool(),
            indent: random.usize(..11),
            width: random.usize(..40),
            allow_unicode: random.bool(),
        };
        let text = dump(&value, &style);
        assert_eq!(load(&text), Ok(value), "{text}");
    }
}
