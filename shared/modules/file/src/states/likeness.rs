//! When two texts count as the same, for `ignore_ordering` and the arguments that imply it.

use pinch_value::Sort;

pub struct Likeness {
    ignores_whitespace: bool,
    /// Each starts a comment that runs to the end of its line.
    comment_marks: Vec<String>,
}

impl Likeness {
    /// `None` if only the same bytes are the same.
    pub fn new(ordering: bool, ignores_whitespace: bool, marks: Vec<String>) -> Option<Self> {
        let comment_marks: Vec<String> = marks.into_iter().filter(|it| !it.is_empty()).collect();
        let ignores_any = ordering || ignores_whitespace || !comment_marks.is_empty();
        ignores_any.then_some(Self { ignores_whitespace, comment_marks })
    }

    pub fn holds(&self, old: &str, new: &str) -> bool {
        self.lines(old) == self.lines(new)
    }

    fn lines(&self, text: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for whole in text.lines() {
            let end = self.comment_marks.iter().filter_map(|mark| whole.find(mark)).min();
            let line = &whole[..end.unwrap_or(whole.len())];
            let line = if self.ignores_whitespace { line.trim() } else { line };
            lines.extend((!line.is_empty()).then(|| line.to_owned()));
        }
        lines.order();
        lines
    }
}
