//! docs/limits.md is made from the crates' `limits.rs` files. `PINCH_BLESS=1` writes it anew.

use std::fmt::Write;
use std::fs;
use std::path::Path;

const OPENING: &str = "# Limits

Every queue, buffer, store and wait has a bound. This page is generated from each crate's
`limits.rs`. The bounds that can be set are in [Configuration](configuration.md).
";

/// A product of whole numbers, such as `4 * 1024` or `1 << 20`.
fn number(expression: &str) -> Option<u64> {
    let plain = |text: &str| text.trim().replace('_', "").parse::<u64>().ok();
    match expression.split_once("<<") {
        Some((base, shift)) => Some(plain(base)? << plain(shift)?),
        None => expression.split('*').map(plain).product(),
    }
}

fn in_largest_unit(amount: u64, units: &[(u64, &str)]) -> String {
    let (size, unit) = units
        .iter()
        .find(|(size, _)| amount >= *size && amount.is_multiple_of(*size))
        .unwrap_or(&units[units.len() - 1]);
    format!("{} {unit}", amount / size)
}

fn shown(name: &str, expression: &str) -> String {
    const TIMES: [(u64, &str); 5] =
        [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"), (1, "ms")];
    const SIZES: [(u64, &str); 4] =
        [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")];
    let within = |call: &str| number(expression.strip_prefix(call)?.strip_suffix(')')?);
    let millis = within("Duration::from_secs(")
        .map(|seconds| seconds * 1000)
        .or(within("Duration::from_millis("));
    match (millis, number(expression)) {
        (Some(millis), _) => in_largest_unit(millis, &TIMES),
        (_, Some(bytes)) if name.ends_with("BYTES") => in_largest_unit(bytes, &SIZES),
        (_, Some(count)) => count.to_string(),
        _ => format!("`{expression}`"),
    }
}

fn section(folder: &str, source: &str) -> String {
    let about: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("//! ")).collect();
    let mut text = format!(
        "\n## {folder}\n\n{}\n\n| Limit | Value | Meaning |\n|---|---|---|\n",
        about.join("\n")
    );
    for paragraph in source.split("\n\n") {
        let mut meaning = Vec::new();
        for line in paragraph.replace("=\n", "=").lines() {
            meaning.extend(line.strip_prefix("/// ").map(|words| words.replace('|', "\\|")));
            let constant = line.split_once("const ").filter(|_| line.starts_with("pub"));
            if let Some((name, rest)) = constant.and_then(|(_, constant)| constant.split_once(':'))
            {
                let expression =
                    rest.split_once('=').map_or("", |(_, it)| it.trim().trim_end_matches(';'));
                let meaning = std::mem::take(&mut meaning).join(" ");
                let meaning = if meaning.is_empty() { "See the row above." } else { &meaning };
                writeln!(text, "| `{name}` | {} | {meaning} |", shown(name, expression)).unwrap();
            }
        }
    }
    text
}

#[test]
fn the_page_of_limits_says_what_the_code_does() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut page = OPENING.to_owned();
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    let members = manifest.lines().filter_map(|it| it.strip_prefix("    \"")?.strip_suffix("\","));
    let mut folders: Vec<_> = members.collect();
    folders.sort_by_key(|folder| (!folder.starts_with("master"), *folder));
    for folder in folders {
        if let Ok(source) = fs::read_to_string(root.join(folder).join("src/limits.rs")) {
            page += &section(folder, &source);
        }
    }
    let path = root.join("docs/limits.md");
    if std::env::var_os("PINCH_BLESS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/limits.md is stale: run this test with PINCH_BLESS=1"
    );
}
