//! docs/limits.md and docs/constants.md are made from the crates' `limits.rs` files.
//! `PINCH_BLESS=1` writes them anew.
//!
//! A doc comment and the constants under it are one row. With a line such as `// Subject: Jobs` above
//! the comment, the row is in limits.md under that heading. Any other row is in constants.md.

use std::fs;
use std::path::Path;

const SUBJECTS: &[&str] = &[
    "Jobs",
    "Targets",
    "Returns",
    "Commands and output",
    "Enrolment",
    "Connections",
    "Labels, holds and history",
    "Grains, pillar and mine",
    "Serving files",
    "Files and archives on a device",
    "States",
    "Templates, YAML and patterns",
    "Functions",
    "Your own modules",
    "Releases and health checks",
    "Undo",
    "Updates and reboots",
    "Events and the reactor",
    "Schedules and beacons",
    "Runners and returners",
    "Logins and audit",
    "The API",
    "The console",
    "Shell sessions",
    "Metered links",
    "Devices with no agent",
    "Configuration and storage",
    "Several masters",
];

const LIMITS_OPENING: &str = "# Limits

These are the fixed limits that you can meet in use, and what happens at each. Those that you can set are in
[Configuration](configuration.md), and pinch's inner bounds are in [Constants](constants.md). This page is generated from the code.

A *durable* job may change something, and a *volatile* one only reads. A *packed* size is that of a value as it is sent, which may be compressed.
Where a row has several values, they are in the order in which it mentions them.
";

const CONSTANTS_OPENING: &str = "# Constants

These are the inner bounds of each crate, for those who work on pinch. The ones that users can meet are in [Limits](limits.md).
Both pages are generated from the crates' `limits.rs` files, as [Contributing](contributing.md#limits) explains.
";

const TIMES: &[(u64, &str)] =
    &[(86_400_000, " d"), (3_600_000, " h"), (60_000, " min"), (1000, " s"), (1, " ms")];
const SIZES: &[(u64, &str)] = &[(1 << 30, " GiB"), (1 << 20, " MiB"), (1 << 10, " KiB"), (1, " B")];

/// One crate's `limits.rs`.
struct Source {
    folder: String,
    /// The crate's name in a path, such as `pinch_proto`.
    name: String,
    text: String,
}

#[derive(Clone, Copy)]
struct Constant<'a> {
    name: &'a str,
    kind: &'a str,
    expression: &'a str,
}

#[derive(Default)]
struct Row<'a> {
    subject: Option<&'a str>,
    comment: Vec<&'a str>,
    constants: Vec<Constant<'a>>,
}

impl Source {
    fn new(folder: &str, name: &str, text: &str) -> Self {
        let text = text.replace("=\n", "=").replace("pub(crate) ", "pub ");
        Self { folder: folder.to_owned(), name: name.replace('-', "_"), text }
    }

    fn constant(&self, name: &str) -> Option<Constant<'_>> {
        self.text.lines().map(str::trim).filter_map(constant).find(|it| it.name == name)
    }

    /// A struct's field, with the first value that the file gives it.
    fn field<'a>(&'a self, line: &'a str) -> Option<Constant<'a>> {
        let (name, kind) = line.strip_prefix("pub ")?.strip_suffix(',')?.split_once(": ")?;
        let value =
            |it: &'a str| it.trim().strip_prefix(name)?.strip_prefix(": ")?.strip_suffix(',');
        Some(Constant { name, kind, expression: self.text.lines().find_map(value)? })
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let folder = &self.folder;
        let (mut rows, mut row) = (Vec::new(), Row::default());
        for line in self.text.lines().map(str::trim).chain([""]) {
            let found = constant(line).or_else(|| row.subject.and(self.field(line)));
            if let Some(found) = found {
                assert!(!row.comment.is_empty(), "{folder}: {} has no comment", found.name);
                row.constants.push(found);
                continue;
            }
            assert!(!line.starts_with("pub const "), "{folder}: cannot read `{line}`");
            if !row.constants.is_empty() {
                rows.push(std::mem::take(&mut row));
            }
            if let Some(subject) = line.strip_prefix("// Subject:").map(str::trim) {
                assert!(SUBJECTS.contains(&subject), "{folder}: unknown subject `{subject}`");
                row.subject = Some(subject);
            } else if let Some(words) = line.strip_prefix("/// ") {
                row.comment.push(words);
            } else {
                assert!(row.subject.is_none(), "{folder}: a subject has no constant under it");
                row = Row::default();
            }
        }
        rows
    }

    /// The constant that `path` names in this file, and the file that defines it.
    fn resolve<'a>(&'a self, path: &str, all: &'a [Source]) -> Option<(&'a Self, Constant<'a>)> {
        let imported = || {
            let mut uses = self.text.lines().filter_map(|it| it.strip_prefix("use "));
            let line =
                uses.find(|it| it.split([':', '{', '}', ',', ' ', ';']).any(|it| it == path));
            Some((line?.split_once("::")?.0, path))
        };
        let (source, name) = match path.split_once("::limits::").or_else(imported) {
            Some((owner, name)) => (all.iter().find(|it| it.name == owner)?, name),
            None => (self, path),
        };
        Some((source, source.constant(name)?))
    }

    /// The value of an expression. That of a `Duration` is in milliseconds.
    fn evaluate(&self, expression: &str, all: &[Source]) -> Option<u64> {
        let text = expression.trim().trim_start_matches("std::time::");
        let of = |part| self.evaluate(part, all);
        let within = |opening| of(text.strip_prefix(opening)?.strip_suffix(')')?);
        // The operator that binds least is split first.
        match [&["<<"][..], &["+"], &["*", "/"], &[" as "]].iter().find_map(|it| split(text, it)) {
            Some((left, "<<", right)) => Some(of(left)? << of(right)?),
            Some((left, "+", right)) => Some(of(left)? + of(right)?),
            Some((left, "*", right)) => Some(of(left)? * of(right)?),
            Some((left, "/", right)) => Some(of(left)? / of(right)?),
            Some((cast, ..)) => of(cast),
            None => (text.replace('_', "").parse().ok())
                .or_else(|| within("("))
                .or_else(|| within("Duration::from_millis("))
                .or_else(|| Some(1000 * within("Duration::from_secs(")?))
                .or_else(|| {
                    let (source, constant) = self.resolve(text, all)?;
                    source.evaluate(constant.expression, all)
                }),
        }
    }

    fn value(&self, constant: Constant, all: &[Source]) -> String {
        let Constant { name, kind, expression } = constant;
        let (scale, units) = match name.to_uppercase().rsplit('_').next() {
            _ if kind.contains("Duration") => (1, TIMES),
            Some("SECONDS") => (1000, TIMES),
            Some("BYTES") => (1, SIZES),
            _ => (1, &[(1, "")][..]),
        };
        let tuple = kind.starts_with('(').then(|| &expression[1..expression.len() - 1]);
        let shown = tuple.unwrap_or(expression).split(',').map(|part| {
            let Some(amount) = self.evaluate(part, all) else {
                panic!("{}: cannot show {name}, which is `{expression}`", self.folder)
            };
            in_largest_unit(amount * scale, units)
        });
        shown.collect::<Vec<_>>().join("; ")
    }

    /// A row's names, values and meaning. A constant that the comment links to is given its value.
    fn cells(&self, row: &Row, all: &[Source]) -> [String; 3] {
        let names: Vec<_> = row.constants.iter().map(|it| format!("`{}`", it.name)).collect();
        let values: Vec<_> = row.constants.iter().map(|it| self.value(*it, all)).collect();
        let mut meaning = row.comment.join(" ").replace('|', "\\|");
        while let Some((before, rest)) = meaning.split_once("[`")
            && let Some((path, after)) = rest.split_once("`]")
        {
            let Some((source, constant)) = self.resolve(path, all) else {
                panic!("{}: a comment links to {path}, which is no constant", self.folder)
            };
            meaning =
                format!("{before}`{}` ({}){after}", constant.name, source.value(constant, all));
        }
        [names.join(", "), values.join("; "), meaning]
    }
}

fn constant(line: &str) -> Option<Constant<'_>> {
    let (name, rest) = line.strip_prefix("pub const ")?.strip_suffix(';')?.split_once(": ")?;
    let (kind, expression) = rest.split_once(" = ")?;
    Some(Constant { name, kind, expression: expression.trim() })
}

/// Splits at the last of `operators` that is outside parentheses.
fn split<'a>(text: &'a str, operators: &[&'a str]) -> Option<(&'a str, &'a str, &'a str)> {
    text.char_indices().rev().find_map(|(at, _)| {
        let (left, rest) = text.split_at(at);
        let operator = operators.iter().find(|it| rest.starts_with(**it))?;
        let is_outside = left.matches('(').count() == left.matches(')').count();
        is_outside.then(|| (left, *operator, &rest[operator.len()..]))
    })
}

fn in_largest_unit(amount: u64, units: &[(u64, &str)]) -> String {
    let (size, unit) = units
        .iter()
        .find(|(size, _)| amount >= *size && amount.is_multiple_of(*size))
        .unwrap_or(&units[units.len() - 1]);
    let mut digits = (amount / size).to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits + unit
}

fn limits_page(all: &[Source]) -> String {
    let (mut contents, mut sections) = (Vec::new(), String::new());
    for subject in SUBJECTS {
        let anchor = subject.to_lowercase().replace(',', "").replace(' ', "-");
        contents.push(format!("[{subject}](#{anchor})"));
        sections += &format!("\n## {subject}\n\n| Limit | Value | In the code |\n|---|---|---|\n");
        for source in all {
            for row in source.rows().iter().filter(|it| it.subject == Some(subject)) {
                let [names, values, meaning] = source.cells(row, all);
                let file = format!("../{}/src/limits.rs", source.folder);
                sections += &format!("| {meaning} | {values} | [{names}]({file}) |\n");
            }
        }
    }
    format!("{LIMITS_OPENING}\n{}\n{sections}", contents.join(" ·\n"))
}

fn constants_page(all: &[Source]) -> String {
    let mut page = CONSTANTS_OPENING.to_owned();
    for source in all {
        let mut rows = source.rows();
        rows.retain(|it| it.subject.is_none());
        if rows.is_empty() {
            continue;
        }
        let about: Vec<_> = source.text.lines().filter_map(|it| it.strip_prefix("//! ")).collect();
        page += &format!("\n## {}\n\n{}\n\n", source.folder, about.join("\n"));
        page += "| Constant | Value | Meaning |\n|---|---|---|\n";
        for row in &rows {
            page += &format!("| {} |\n", source.cells(row, all).join(" | "));
        }
    }
    page
}

/// The `limits.rs` of each crate of the workspace that has one, the master's crates first.
fn sources(root: &Path) -> Vec<Source> {
    let read = |folder: &str, file| fs::read_to_string(root.join(folder).join(file));
    let workspace = read(".", "Cargo.toml").unwrap();
    let members = workspace.lines().filter_map(|it| it.strip_prefix("    \"")?.strip_suffix("\","));
    let mut folders: Vec<_> = members.collect();
    folders.sort_by_key(|folder| (!folder.starts_with("master"), *folder));
    let source = |folder| {
        let text = read(folder, "src/limits.rs").ok()?;
        let manifest = read(folder, "Cargo.toml").unwrap();
        let name = manifest.lines().find_map(|it| it.strip_prefix("name = ")).unwrap();
        Some(Source::new(folder, name.trim_matches('"'), &text))
    };
    folders.into_iter().filter_map(source).collect()
}

#[test]
fn the_pages_of_limits_and_constants_say_what_the_code_does() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let all = sources(&root);
    for (file, page) in
        [("docs/limits.md", limits_page(&all)), ("docs/constants.md", constants_page(&all))]
    {
        if std::env::var_os("PINCH_BLESS").is_some() {
            fs::write(root.join(file), &page).unwrap();
        }
        assert!(
            fs::read_to_string(root.join(file)).unwrap() == page,
            "{file} is stale: run this test with PINCH_BLESS=1"
        );
    }
}

/// Both pages for a crate with this `limits.rs`, beside one crate that it can refer to.
fn pages_of(text: &str) -> (String, String) {
    let other = "/// A block.\npub const BLOCK_BYTES: usize = 1 << 10;";
    let all = [Source::new("one", "pinch-one", text), Source::new("two", "pinch-two", other)];
    (limits_page(&all), constants_page(&all))
}

#[test]
fn references_arithmetic_and_tuples_are_shown_as_values() {
    let (_, constants) = pages_of(
        "use pinch_two::limits::BLOCK_BYTES;
        /// Sizes, from [`BLOCK_BYTES`].
        pub const A_BYTES: u64 = (BLOCK_BYTES + 2 * pinch_two::limits::BLOCK_BYTES) as u64;
        pub const B: u64 = A_BYTES * 3 / 4;
        /// Pauses.
        pub const C: (Duration, Duration) =
            (Duration::from_millis(100), std::time::Duration::from_secs(2 * 60));",
    );
    let sizes = "| `A_BYTES`, `B` | 3 KiB; 2,304 | Sizes, from `BLOCK_BYTES` (1 KiB). |";
    assert!(constants.contains(&format!("{sizes}\n| `C` | 100 ms; 2 min | Pauses. |")));
}

#[test]
fn a_subject_moves_one_row_to_the_page_of_limits() {
    let (limits, constants) = pages_of(
        "// Subject: Jobs\n/// Met.\npub const A: u8 = 1;\n\n/// Inner.\npub const B: u8 = 2;",
    );
    assert!(limits.contains("| Met. | 1 | [`A`](../one/src/limits.rs) |\n\n## Targets"));
    assert!(constants.contains("Inner.") && !constants.contains("Met."));
}

#[test]
#[should_panic(expected = "one: unknown subject `Job`")]
fn an_unknown_subject_is_refused() {
    pages_of("// Subject: Job\n/// Met.\npub const A: u8 = 1;");
}

#[test]
#[should_panic(expected = "one: cannot show A, which is `size_of::<u64>()`")]
fn a_value_that_cannot_be_shown_is_refused() {
    pages_of("/// A word.\npub const A: usize = size_of::<u64>();");
}
