//! Filling lines with words, as Python's `textwrap` does.

/// The lines of one paragraph, each at most `width` characters unless it is one word that may not
/// be cut. Space at a break is dropped.
pub fn wrap(paragraph: &str, width: usize, cut_words: bool, at_hyphens: bool) -> Vec<String> {
    let chars: Vec<char> = paragraph.chars().collect();
    let (mut lines, mut start, width) = (Vec::new(), 0, width.max(1));
    let is_boundary = |at: usize| {
        let letter =
            |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphabetic());
        let in_compound =
            [at.checked_sub(3), at.checked_sub(2), Some(at), Some(at + 1)].into_iter().all(letter);
        at == chars.len()
            || chars[at].is_whitespace() != chars[at - 1].is_whitespace()
            || at_hyphens && chars[at - 1] == '-' && in_compound
    };
    while start < chars.len() {
        let limit = start.saturating_add(width).min(chars.len());
        let fitting = (start + 1..=limit).rev().find(|at| is_boundary(*at));
        let next = fitting.unwrap_or(start);
        let end = if cut_words {
            // A word too long for any line starts on this one.
            let reach = next.saturating_add(width).min(chars.len());
            if (next + 1..=reach).any(is_boundary) { next } else { limit }
        } else {
            fitting.or_else(|| (limit..=chars.len()).find(|at| is_boundary(*at))).unwrap_or(limit)
        };
        let line = chars[start..end].iter().collect::<String>().trim_end().to_owned();
        lines.extend(Some(line).filter(|line| !line.is_empty()));
        start = end + chars[end..].iter().take_while(|c| c.is_whitespace()).count();
    }
    lines
}
