//! Grouped output, tables and CSV.

use pinch_output::Options;
use pinch_output::layout::{Grouped, Layout, Table};
use pinch_value::{Map, Value, map};

fn printed(mut layout: impl Layout, returns: Vec<(&str, Value, bool)>) -> String {
    let (mut out, options) = (Vec::new(), Options::default());
    for (id, value, failed) in returns {
        layout.take(&mut out, &options, Some(id.into()), value, failed).unwrap();
    }
    layout.finish(&mut out, &options).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn each_answer_is_printed_once_and_failures_last() {
    let returns = vec![
        ("d", true.into(), true),
        ("c", map! { "x" => 1, "y" => 2 }.into(), false),
        ("a", "\x1b[2J".into(), false),
        ("b", map! { "y" => 2, "x" => 1 }.into(), false),
    ];
    let wanted = "2 devices: b, c\n    ----------\n    x:\n        1\n    y:\n        2\n\n\
                  1 device: a\n    ?[2J\n\n1 device: d\n    True\n";
    assert_eq!(printed(Grouped::default(), returns), wanted);
}

#[test]
fn runs_are_grouped_step_by_step_whatever_their_times_and_pids() {
    let run = |pid: i64, ran: bool, result: bool| {
        let changes = if ran {
            map! { "pid" => pid, "retcode" => 0 }
        } else {
            Map::new()
        };
        let step = |number: i64, result: bool, changes: Map| {
            map! { "result" => result, "changes" => changes, "__run_num__" => number, "start_time" => pid, "duration" => pid }
        };
        Value::from(map! {
            "cmd_|-restart_|-restart_|-run" => step(0, true, changes),
            "pkg_|-vim_|-vim_|-installed" => step(1, result, Map::new()),
        })
    };
    let returns = vec![
        ("a", run(1, true, true), false),
        ("b", run(2, true, false), true),
        ("c", run(3, false, true), false),
        ("d", run(4, false, true), true),
    ];
    let text = printed(Grouped::default(), returns);
    let is_kept = |line: &&str| {
        !line.starts_with("     ") && !line.contains(['-', '.']) || line.contains("ID:")
    };
    let outline: Vec<_> =
        text.lines().filter(is_kept).map(str::trim).filter(|it| !it.is_empty()).collect();
    let wanted = [
        "1 device: c",
        "No changes",
        "2 devices: a, b",
        "ID: restart",
        "1 device: b",
        "ID: vim",
        "1 device: d",
        "Failed, though no state did",
    ];
    assert_eq!(outline, wanted, "{text}");
}

#[test]
fn no_cell_of_a_csv_file_is_a_formula_or_a_second_row() {
    for (given, cell) in [
        (Value::from("=1+1"), "'=1+1"),
        ("\t @SUM(A1)".into(), "'  @SUM(A1)"),
        ("-2+3".into(), "'-2+3"),
        ((-2).into(), "-2"),
        ("a;=cmd|x".into(), "\"a;'=cmd|x\""),
        ("a\r\n=b, \"c\"\x1b".into(), "\"a  =b, \"\"c\"\"?\""),
        (vec!["+a", "b"].into(), "'+a b"),
        (Value::Null, ""),
    ] {
        let row = map! { "=x" => map! { "y" => given }, "id" => "other" };
        let text = printed(Table::csv(), vec![("@a", row.into(), false)]);
        assert_eq!(text, format!("id,'=x.y,return.id\n'@a,{cell},other\n"));
    }
}

#[test]
fn a_table_lines_up_and_leaves_out_empty_columns() {
    let row =
        |os: &str, note: Option<&str>| map! { "os" => os, "none" => (), "note" => note }.into();
    let returns =
        vec![("zürich", row("Debian", None), false), ("a", row("Alpine 3", Some("x\ny")), false)];
    let wanted = "ID      OS        NOTE\na       Alpine 3  x y\nzürich  Debian    -\n";
    assert_eq!(printed(Table::aligned(Vec::new()), returns), wanted);
}
