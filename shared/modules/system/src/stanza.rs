//! Debian's control format: paragraphs of `Name: value` fields. dpkg, opkg, debconf, apt's sources
//! and `update-alternatives` all use it.

/// The paragraphs of a text, each with its final newline if it has one.
pub fn paragraphs(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let length = |text: &str, blank: bool| -> usize {
            let lines = text.split_inclusive('\n');
            lines.take_while(|line| line.trim().is_empty() == blank).map(str::len).sum()
        };
        rest = &rest[length(rest, true)..];
        let paragraph;
        (paragraph, rest) = rest.split_at(length(rest, false));
        Some(paragraph).filter(|it| !it.is_empty())
    })
}

/// A paragraph's fields. A value keeps its continuation lines; comment lines between fields are
/// skipped.
pub fn fields(paragraph: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = paragraph;
    std::iter::from_fn(move || {
        loop {
            let mut lines = rest.split_inclusive('\n');
            let first = lines.next()?.len();
            let more: usize =
                lines.take_while(|it| it.starts_with([' ', '\t'])).map(str::len).sum();
            let field;
            (field, rest) = rest.split_at(first + more);
            if let Some((name, value)) = field.split_once(':').filter(|_| !field.starts_with('#')) {
                return Some((name.trim(), value.trim_start_matches([' ', '\t']).trim_end()));
            }
        }
    })
}

/// One field's value, or nothing.
pub fn field<'a>(paragraph: &'a str, name: &str) -> &'a str {
    let found = fields(paragraph).find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map_or("", |(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paragraphs_end_at_blank_lines_of_any_kind() {
        let text = "\r\nA: 1\r\n \r\n\nB: 2\n two\n# C: 3\nD:";
        let found: Vec<Vec<_>> = paragraphs(text).map(|it| fields(it).collect()).collect();
        assert_eq!(found, [vec![("A", "1")], vec![("B", "2\n two"), ("D", "")]]);
    }
}
