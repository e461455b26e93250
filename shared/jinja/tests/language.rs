//! The language against what Salt 3008.4 made of the same templates.
//!
//! In `cases/`, a template is one line and the next is `=> OUTPUT` or `refused`; `⏎` is a newline.

mod fixture;
mod python;

use fixture::Device;

const CASES: [&str; 3] = [
    include_str!("cases/language.txt"),
    include_str!("cases/methods.txt"),
    include_str!("cases/filters.txt"),
];

fn cases() -> impl Iterator<Item = (String, &'static str)> {
    CASES.iter().flat_map(|file| file.split("\n\n")).map(|case| {
        let (template, wanted) = case.trim_end_matches('\n').split_once('\n').unwrap();
        (template.replace('⏎', "\n"), wanted)
    })
}

#[test]
fn templates_render_as_in_salt() {
    let mut differences = String::new();
    for (template, wanted) in cases() {
        let result = Device::default().render(&template);
        let got = result
            .as_ref()
            .map_or("refused".into(), |it| format!("=> {}", it.text.replace('\n', "⏎")));
        if got != wanted {
            differences +=
                &format!("{template}\n  wanted {wanted}\n     got {got} {:?}\n", result.err());
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn a_damaged_template_renders_or_is_refused_at_one_of_its_lines() {
    const SCRAPS: [&str; 16] = [
        "",
        "é",
        "-",
        "0",
        "9223372036854775807",
        "-9223372036854775807 - 1",
        "1e999",
        "None",
        "''",
        "[]",
        "{{",
        "%}",
        "(",
        "\\",
        "\n",
        "nope",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (template, _) in cases() {
        let pieces: Vec<&str> = template.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        for _ in 0..50 {
            let mut damaged: Vec<String> = pieces.iter().map(|piece| (*piece).into()).collect();
            let piece = &mut damaged[random.usize(..pieces.len())];
            let word = if random.bool() {
                piece.len()
            } else {
                piece.len() - piece.trim_start_matches(char::is_alphanumeric).len()
            };
            piece.replace_range(..word, SCRAPS[random.usize(..SCRAPS.len())]);
            let damaged = damaged.concat();
            if let Err(error) = Device::default().render(&damaged) {
                let lines = 1..=damaged.split('\n').count();
                assert!(lines.contains(&error.line), "{damaged}\n{error}");
            }
        }
    }
}

#[test]
fn a_file_as_people_save_it_renders_like_a_clean_one() {
    let device = Device::default();
    assert_eq!(device.text("\u{feff}a: {{ 1 }}\r\nb\r\n"), "a: 1\nb\n");
    assert_eq!(device.text("\u{feff}a\r\nb"), "a\nb");
    assert_eq!(device.text(""), "");
}
