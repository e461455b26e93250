//! Shell-style patterns, as Python's `fnmatch.fnmatchcase` reads them.

/// Whether all of `text` matches. `*` and `?` match any character, a slash and a leading dot too;
/// `[a-z]` and `[!a-z]` are sets; nothing escapes. Time is at most the product of the two lengths.
pub fn glob(mut pattern: &str, mut text: &str) -> bool {
    // Only the last star ever needs to take more text, so one way back is enough.
    let mut last_star: Option<(&str, &str)> = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            if rest.is_empty() {
                return true;
            }
            (pattern, last_star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((letter, text_after)) = split_first(text) else { return pattern.is_empty() };
        if let Some(pattern_after) = take(pattern, letter) {
            (pattern, text) = (pattern_after, text_after);
            continue;
        }
        let Some((after_star, taken_to)) = last_star else { return false };
        (pattern, text) = (after_star, split_first(taken_to).map_or("", |(_, rest)| rest));
        last_star = Some((pattern, text));
    }
}

/// Whether a glob could match anything but its own text.
pub fn has_wildcards(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut letters = text.chars();
    Some((letters.next()?, letters.as_str()))
}

/// The rest of the pattern, if its first item matches `letter`.
fn take(pattern: &str, letter: char) -> Option<&str> {
    let (first, rest) = split_first(pattern)?;
    if first == '['
        && let Some((matched, after)) = set(rest, letter)
    {
        return matched.then_some(after);
    }
    (first == '?' || first == letter).then_some(rest)
}

/// Whether the set that opens `pattern` has `letter`, and what follows it; `None` if it never ends.
fn set(pattern: &str, letter: char) -> Option<(bool, &str)> {
    let negated = pattern.starts_with('!');
    let body = &pattern[usize::from(negated)..];
    // A bracket in first place is a member.
    let skipped = usize::from(body.starts_with(']'));
    let end = skipped + body[skipped..].find(']')?;
    let (mut members, mut found) = (&body[..end], false);
    while let Some((low, rest)) = split_first(members) {
        let (high, rest) = rest.strip_prefix('-').and_then(split_first).unwrap_or((low, rest));
        found |= (low..=high).contains(&letter);
        members = rest;
    }
    Some((found != negated, &body[end + 1..]))
}
