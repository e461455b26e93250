use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use pinch_output::limits::{COLLECTED_BYTES, INDENT};
use pinch_output::{Format, Options, Printer};
use pinch_value::{Map, Sink, Token, Value, json, map};

#[derive(Clone, Default)]
struct Paper(Rc<RefCell<Vec<u8>>>);

impl Paper {
    fn text(&self) -> String {
        String::from_utf8(self.0.borrow().clone()).unwrap()
    }
}

impl Write for Paper {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn printer(options: Options) -> (Printer, Paper) {
    let paper = Paper::default();
    (Printer::new(Box::new(paper.clone()), options), paper)
}

fn options(format: Format) -> Options {
    Options { format: Some(format), ..Options::default() }
}

fn printed(options: Options, id: Option<&str>, value: &Value, streamed: bool) -> String {
    let (mut printer, paper) = printer(options);
    printer.begin(id, None);
    if streamed {
        printer.show_now().unwrap();
    }
    value.emit(&mut printer).unwrap();
    printer.end(false).unwrap();
    paper.text()
}

/// Returns, and what Salt 3008 printed for them.
fn recorded() -> Value {
    json::parse(include_str!("printed_by_salt.json")).unwrap()
}

#[test]
fn small_returns_are_printed_as_salt_prints_them() {
    let recorded = recorded();
    for case in recorded.get("cases").and_then(Value::as_list).unwrap() {
        let case = case.as_map().unwrap();
        let shared = || recorded.get("values")?.get(case.str("shared")?);
        let value = case.get("value").or_else(shared).unwrap();
        let config = case.get("config").and_then(Value::as_map).unwrap();
        let mut options = Options::from_config(config, false).unwrap();
        options.palette.enabled = config.contains("color");
        let text = printed(options, case.str("id"), value, false);
        assert_eq!(text, case.str("expected").unwrap(), "{:?}", case.str("name"));
    }
}

#[test]
fn a_state_run_reads_the_same_step_by_step() {
    let recorded = recorded();
    for run in [recorded.get("values").unwrap().get("run").unwrap(), &vec!["an error"].into()] {
        let print = |streamed| printed(options(Format::Highstate), Some("pi"), run, streamed);
        assert_eq!(print(true), print(false));
    }
}

#[test]
fn a_step_too_large_to_hold_is_still_counted() {
    let changes = map! { "stdout" => "x".repeat(COLLECTED_BYTES), "result" => true };
    let step = map! { "changes" => changes, "result" => false, "duration" => 2.5 };
    let run = map! { "cmd_|-big_|-big_|-run" => step };
    let text = printed(options(Format::Highstate), Some("pi"), &run.into(), false);
    assert!(text.starts_with("pi:\n----------\n          ID: big\n    Function: cmd.run\n"));
    let summary = text.split_once("Summary").unwrap().1;
    assert!(summary.contains("Succeeded: 0 (changed=1)\nFailed:    1\n"), "{summary}");
    assert!(summary.ends_with("2.500 ms\n"));
}

#[test]
fn past_the_limit_a_return_is_printed_before_it_ends() {
    for format in [Format::Nested, Format::Json, Format::Yaml, Format::Txt, Format::Raw] {
        let (mut printer, paper) = printer(options(format));
        printer.begin(Some("pi"), None);
        let mut send = |bytes| printer.token(Token::Piece(&vec![b'x'; bytes])).unwrap();
        send(COLLECTED_BYTES - 1024);
        assert_eq!(paper.text().len(), 0, "{format:?}");
        send(1024);
        assert!(paper.text().len() > COLLECTED_BYTES - 1024, "{format:?}");
    }
}

#[test]
fn one_document_is_in_order_of_id_and_parses_even_if_a_return_is_cut() {
    for format in [Format::Json, Format::Yaml] {
        let (mut printer, paper) = printer(Options { one_document: true, ..options(format) });
        printer.print(Some("b"), None, &true.into(), false).unwrap();
        printer.print(Some("a"), None, &vec![1].into(), false).unwrap();
        printer.begin(Some("c"), None);
        printer.show_now().unwrap();
        for token in [Token::Map, Token::Text(b"out"), Token::Piece(b"half")] {
            printer.token(token).unwrap();
        }
        printer.finish().unwrap();
        let read = match format {
            Format::Json => json::parse(&paper.text()).unwrap(),
            _ => pinch_yaml::load(&paper.text()).unwrap(),
        };
        assert_eq!(read.to_string(), "{'a': [1], 'b': True, 'c': {'out': 'half'}}");
    }
}

#[test]
fn one_json_document_of_no_returns_is_an_empty_map() {
    let (mut printer, paper) = printer(Options { one_document: true, ..options(Format::Json) });
    printer.finish().unwrap();
    assert_eq!(paper.text(), "{}\n");
}

#[test]
fn the_indent_is_bounded() {
    assert!(Options::default().set_indent(INDENT).is_ok());
    assert!(Options::default().set_indent(INDENT + 1).is_err());
}

fn unruly_text(random: &mut fastrand::Rng) -> Value {
    let parts: [&[u8]; 9] =
        [b"\x1b[2J", b"\x07", b"\xc2\x9b", b"\x9b", b"\r", b"\n", b"\x7f", b"_|-", b"\xc3\xa9 a"];
    Value::text((0..random.usize(..6)).flat_map(|_| parts[random.usize(..9)].to_vec()).collect())
}

/// Anything, with a leaning to the shapes that the outputters look for.
fn unruly(random: &mut fastrand::Rng, depth: u32) -> Value {
    let fields = ["result", "changes", "comment", "warnings", "duration", "start_time", "minions"];
    let count = random.usize(..5);
    match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => [Value::Null, true.into(), f64::NAN.into()][random.usize(..3)].clone(),
        1..=3 => unruly_text(random),
        4 => (0..count).map(|_| unruly(random, depth - 1)).collect(),
        kind => {
            let entry = |_| {
                let key = match kind {
                    5 => unruly(random, depth - 1),
                    6 => format!("a\x1b_|-{}_|-\x07_|-\x1b", unruly_text(random)).into(),
                    _ => fields[random.usize(..fields.len()) * random.usize(..2)].into(),
                };
                (key, unruly(random, depth - 1))
            };
            (0..count).map(entry).collect::<Map>().into()
        }
    }
}

#[test]
fn no_outputter_lets_a_control_character_through() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let value = unruly(&mut random, 3);
        for format in Format::NAMES.map(|name| name.parse().unwrap()) {
            let id = random.bool().then_some("p\x1bi");
            let text = printed(options(format), id, &value, random.bool());
            let is_harmful = |it: char| it.is_control() && it != '\n' && it != '\t';
            assert!(!text.contains(is_harmful), "{format:?}: {text:?}");
            assert!(format != Format::Json || json::parse(&text).is_ok(), "{text}");
        }
    }
}

#[test]
fn lines_do_not_depend_on_where_a_string_is_cut() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let value = unruly_text(&mut random);
        let (mut printer, paper) = printer(options(Format::Nested));
        printer.begin(Some("pi"), None);
        printer.show_now().unwrap();
        for piece in value.as_bytes().unwrap().chunks(random.usize(1..4)) {
            printer.token(Token::Piece(piece)).unwrap();
        }
        printer.token(Token::Text(b"")).unwrap();
        printer.end(false).unwrap();
        assert_eq!(paper.text(), printed(options(Format::Nested), Some("pi"), &value, false));
    }
}
