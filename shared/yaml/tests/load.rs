//! Documents and arguments load as Salt loads them, and bad ones are refused with their place.

use pinch_value::limits::DEPTH;
use pinch_value::{Value, map};
use pinch_yaml::{load, load_with_lines, parse_arg, parse_args};

/// Checks each text against the Python `repr` of its value.
fn check(read: fn(&str) -> Value, cases: &[(&str, &str)]) {
    for (text, wanted) in cases {
        assert_eq!(read(text).repr().to_string(), *wanted, "{text:?}");
    }
}

fn loaded(text: &str) -> Value {
    load(text).unwrap()
}

#[test]
fn scalars_take_salts_types() {
    check(
        loaded,
        &[
            ("[0644, 00, -010, 08, 0o7, 1_000, +12]", "[644, 0, -8, '08', '0o7', 1000, 12]"),
            ("[0x48, -0b101, 0xZ, 0x_]", "[72, -5, '0xZ', '0x_']"),
            ("[2:10, 1:02:03, 07:30, 12:75, 1:30.5]", "[130, 3723, '07:30', '12:75', 90.5]"),
            ("[1.10, 3., .5, -.5, 1e3, 1.5e3]", "[1.1, 3.0, 0.5, '-.5', '1e3', '1.5e3']"),
            ("[1.5e+3, -.inf, 1.2.3, .]", "[1500.0, -inf, '1.2.3', '.']"),
            (
                "[yes, Off, y, tRUE, 'no', ~, None]",
                "[True, False, 'y', 'tRUE', 'no', None, 'None']",
            ),
            ("2024-03-01 10:20:30", "'2024-03-01 10:20:30'"),
            ("-9223372036854775808", "-9223372036854775808"),
            ("20261225133000123456", "'20261225133000123456'"),
            ("[!!str 1, !!int '2', !!float 3, !!binary /w==]", r"['1', 2, 3.0, b'\xff']"),
            ("# nothing", "None"),
        ],
    );
}

#[test]
fn merged_keys_yield_to_own_keys_and_to_earlier_sources() {
    let text = "- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 0, <<: [*a, *b], '<<': 3}";
    let merged = &loaded(text).as_list().unwrap()[2].to_string();
    assert_eq!(merged, "{'y': 1, 'z': 2, 'x': 0, '<<': 3}");
}

#[test]
fn a_block_scalar_may_end_without_a_newline() {
    check(
        loaded,
        &[
            ("|\n a\n b", r"'a\nb'"),
            (">\n a\n b", "'a b'"),
            ("|\n  a\n ", r"'a\n'"),
            ("|+\n  a\n\n ", r"'a\n\n'"),
            ("|", "''"),
            ("\u{feff}|\r\n a\r\n b\r\n", r"'a\nb\n'"),
        ],
    );
}

#[test]
fn a_bang_before_a_comma_is_text_wherever_it_is_no_tag() {
    check(loaded, &[("[hi!, '!a,b'] # !c,", "['hi!', '!a,b']"), ("\u{ff21}", "'\u{ff21}'")]);
}

#[test]
fn a_refusal_names_the_place_and_the_cause() {
    for (text, wanted) in [
        ("a: 1\nb: 2\na: 3", "line 3, column 1: found conflicting ID 'a'"),
        ("a: {{ b }}", "line 1, column 5: found unacceptable key"),
        ("a: b: c", "line 1, column 5: mapping values are not allowed"),
        ("a: *b", "line 1, column 4: found undefined alias *b"),
        ("&a [*a]", "line 1, column 5: found undefined alias *a"),
        ("<<: 1", "line 1, column 1: expected a mapping for merging"),
        ("a\n---\nb", "line 2, column 1: expected a single document"),
        ("a:\n  é\x1b", "line 2, column 4: control characters are not allowed"),
        ("a: !!python/name:os.system x", "line 1, column 4: the tag"),
        ("[!!str, x]", "line 1, column 2: found character that cannot start any token"),
        ("\"a\\", "line 1, column 4: found unexpected end of stream"),
    ] {
        let message = load(text).unwrap_err().to_string();
        assert!(message.starts_with(wanted), "{message}");
    }
}

#[test]
fn a_no_break_space_is_pointed_out() {
    let message = load("# id\nid:\u{a0}a\nmaster: b").unwrap_err().message;
    assert!(message.contains("line 2 has a no-break space"), "{message}");
}

#[test]
fn nesting_is_bounded_through_aliases_too() {
    let nest = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(load(&nest(DEPTH, "")).is_ok());
    let aliased = format!("- &a {}\n- {}", nest(DEPTH - 1, ""), nest(1, "*a"));
    for text in [nest(DEPTH + 1, ""), "[".repeat(1 << 20), "- ".repeat(1 << 20), aliased] {
        assert!(load(&text).unwrap_err().message.contains("levels deep"));
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("- &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let bomb = |levels| "- &a0 x\n".to_owned() + &(1..=levels).map(level).collect::<String>();
    assert!(load(&bomb(4)).is_ok());
    assert!(load(&bomb(30)).unwrap_err().message.contains("expand past"));
}

#[test]
fn every_node_has_its_line_and_span() {
    let text = "\u{feff}base: &b {é: 1}\nlist:\n  - 'one'\n  - <<: *b\n    k: [2]\n\nend:\n";
    let (_, lines) = load_with_lines(text).unwrap();
    let list = lines.get("list").unwrap();
    assert_eq!((list.line(), &text[list.key_span().unwrap()]), (2, "list"));
    assert_eq!(&text[list.span()], "- 'one'\n  - <<: *b\n    k: [2]");
    assert_eq!(&text[list.index(0).unwrap().span()], "'one'");
    let line = |key| list.index(1).unwrap().get(key).unwrap().line();
    assert_eq!((line("é"), line("k")), (1, 5));
}

#[test]
fn no_text_panics_and_spans_stay_inside_it() {
    let pieces: Vec<_> =
        "a~1~é~\u{2028}~\u{feff}~\n~\r~\t~ ~  ~: ~:~- ~? ~,~[~]~{~}~!~!!str~!<~>~|~|+~\"~'~\\~\
                          \\u~&a~*a~<<: ~#~%~%TAG ~%YAML 1.1~---~...~@~0x~."
            .split('~')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let text: String =
            (0..random.usize(..12)).filter_map(|_| random.choice(&pieces).copied()).collect();
        if let Ok((_, lines)) = load_with_lines(&text) {
            assert!(text.get(lines.span()).is_some(), "{text:?}");
        }
    }
}

#[test]
fn an_argument_is_typed_only_where_nothing_is_lost() {
    check(
        parse_arg,
        &[
            ("0644", "644"),
            ("None", "None"),
            ("'1'", "'1'"),
            (" padded ", "'padded'"),
            ("{a: [yes]}", "{'a': [True]}"),
            ("5 # five", "5"),
        ],
    );
    for word in
        ["", " ", "1_000", "a: b", "- a", "[open", "echo #x", "#", "|", "!", "*", "1\n", "..."]
    {
        assert_eq!(parse_arg(word), word.into());
    }
}

#[test]
fn only_a_name_before_one_equals_sign_makes_a_keyword() {
    let positional = ["b==2", "f g=1", "1l=4", "=5", "/p=q", "a=1\nb"];
    let keywords = ["n=1", "n=2", "h.i-j=k=l", "é="];
    let words: Vec<_> = positional.iter().chain(&keywords).map(ToString::to_string).collect();
    let wanted = map! { "n" => 2, "h.i-j" => "k=l", "é" => "" };
    assert_eq!(parse_args(&words), (positional.map(Value::from).to_vec(), wanted));
}

#[test]
fn a_surrogate_pair_is_one_character_where_it_is_an_escape() {
    let pair = r"\ud83d\uDCF6";
    let text = format!("- \"a{pair}{pair}\"\n- '{pair}'\n- {pair}\n- |\n  {pair}\n");
    let wanted = vec!["a\u{1f4f6}\u{1f4f6}", pair, pair, &format!("{pair}\n")].into();
    assert_eq!(pinch_yaml::load(&text), Ok(wanted));
    for half in [r#""\ud83d""#, r#""\\ud83d\udcf6""#] {
        assert!(pinch_yaml::load(half).is_err(), "{half}");
    }
}

#[test]
fn every_device_of_a_fleet_may_merge_the_same_defaults() {
    let defaults: String = (0..50).map(|n| format!("  key{n}: value\n")).collect();
    let devices: String =
        (0..3000).map(|n| format!("device-{n}: {{<<: *all, id: {n}}}\n")).collect();
    let fleet = pinch_yaml::load(&format!("defaults: &all\n{defaults}{devices}")).unwrap();
    assert_eq!(fleet.get("device-2999").unwrap().as_map().unwrap().len(), 51);
}
