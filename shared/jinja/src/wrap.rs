//! Filling lines with words, as Python's `textwrap` does.

/// The lines of one paragraph, each at most `width` characters unless it is one word that may not
/// be cut. Space at a break is dropped.
pub fn wrap(paragraph: &str, width: usize, cut_words: bool, at_hyphens: bool) -> Vec<String> {
    let chars: Vec<char> = paragraph.chars().collect();
    let (mut lines, width) = (Vec::new(), width.max(1));
    // The words and the spaces still to place, the next one last.
    let mut chunks: Vec<&[char]> = Vec::new();
    let mut end = chars.len();
    for at in (0..chars.len()).rev().filter(|at| *at == 0 || is_boundary(&chars, *at, at_hyphens)) {
        chunks.push(&chars[at..std::mem::replace(&mut end, at)]);
    }
    let is_space = |chunk: &mut &[char]| chunk.iter().all(|c| c.is_whitespace());
    while !chunks.is_empty() {
        let (mut line, mut room) = (Vec::new(), width);
        if !lines.is_empty() {
            chunks.pop_if(is_space);
        }
        while let Some(chunk) = chunks.pop_if(|chunk| chunk.len() <= room) {
            room -= chunk.len();
            line.push(chunk);
        }
        match chunks.last_mut().filter(|chunk| chunk.len() > width) {
            // A word too long for any line starts on this one.
            Some(chunk) if cut_words => {
                let hyphen = chunk[..room].iter().rposition(|c| *c == '-' && at_hyphens);
                let hyphen = hyphen.filter(|at| chunk[..*at].iter().any(|c| *c != '-'));
                let (head, rest) = chunk.split_at(hyphen.map_or(room, |at| at + 1));
                line.push(head);
                *chunk = rest;
            }
            Some(_) if line.is_empty() => line.extend(chunks.pop()),
            _ => {}
        }
        line.pop_if(is_space);
        if !line.is_empty() {
            lines.push(line.into_iter().flatten().collect());
        }
    }
    lines
}

/// Whether a line may break before `chars[at]`.
fn is_boundary(chars: &[char], at: usize, at_hyphens: bool) -> bool {
    let near = |by: isize| at.checked_add_signed(by).and_then(|at| chars.get(at)).copied();
    let letter = |by| near(by).is_some_and(|c| c.is_alphabetic() || c == '_');
    let two_letters = |first: isize, step: isize| {
        letter(first)
            && (letter(first + step) || near(first + step) == Some('-') && letter(first + 2 * step))
    };
    chars[at].is_ascii_whitespace() != chars[at - 1].is_ascii_whitespace()
        || at_hyphens && chars[at - 1] == '-' && two_letters(-2, -1) && two_letters(0, 1)
}
