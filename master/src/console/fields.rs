//! The fields of a query or a form, and links that are made of them.

use std::str::FromStr;

use maud::{Markup, html};
use pinch_http::formats::{escaped, form};
use pinch_http::{Problem, Result};
use pinch_value::Value;

/// In their order. An empty one counts as not given.
#[derive(Clone, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(text: &str) -> Self {
        let mut fields = Self::default();
        for (name, value) in form(text) {
            for value in value.as_list().unwrap_or(std::slice::from_ref(&value)) {
                fields = fields.and(&name.to_string(), Value::to_string(value));
            }
        }
        fields
    }

    pub(super) fn of<const N: usize>(pairs: [(&str, &str); N]) -> Self {
        pairs.into_iter().fold(Self::default(), |fields, (name, value)| fields.and(name, value))
    }

    /// Empty if it is not given.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn given(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    pub(super) fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.given(name)?.parse().ok()
    }

    /// Where the page that `skip` asks for starts. Past the end it is the last page.
    pub(super) fn skipped(&self, size: usize, total: usize) -> usize {
        self.parsed("skip").unwrap_or(0).min(total.saturating_sub(1) / size * size)
    }

    pub(super) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(its, _)| its == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// With one more, even if it has that name already.
    pub(super) fn and(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        self.0.extend((!value.is_empty()).then(|| (name.into(), value)));
        self
    }

    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        self.without(&[name]).and(name, value)
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| !names.contains(&&**name)).cloned().collect())
    }

    pub(super) fn only(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| names.contains(&&**name)).cloned().collect())
    }

    pub(super) fn link(&self, path: &str) -> String {
        let pairs =
            self.iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value)));
        let query = Vec::from_iter(pairs).join("&");
        if query.is_empty() { path.into() } else { format!("{path}?{query}") }
    }

    pub(super) fn hidden(&self) -> Markup {
        html! { span hidden { @for (name, value) in self.iter() { input type="hidden" name=(name) value=(value); } } }
    }
}

/// The commands read a bare number as seconds or bytes, which nobody means in a form.
pub(super) fn need_unit(label: &str, text: &str, example: &str) -> Result<()> {
    match text.parse::<f64>() {
        Ok(number) if number != 0.0 => {
            Err(Problem::bad_request(format!("\"{label}\" needs a unit, as in {example}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn link<const N: usize>(path: &str, pairs: [(&str, &str); N]) -> String {
    Fields::of(pairs).link(path)
}

pub(super) fn device_link(id: &str) -> String {
    format!("devices/{}", escaped(id))
}

pub(super) fn return_link(jid: pinch_proto::Jid, id: &str) -> String {
    format!("jobs/{jid}/{}", escaped(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_past_the_end_is_the_last_one() {
        let skipped = |query, total| Fields::parse(query).skipped(50, total);
        assert_eq!([0, 1, 50, 51].map(|total| skipped("skip=999", total)), [0, 0, 0, 50]);
        assert_eq!(["", "skip=-1", "skip=50"].map(|query| skipped(query, 200)), [0, 0, 50]);
    }

    #[test]
    fn any_text_comes_back_from_a_link_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<_> = "a &=+%#?/\"'<é\n💥".chars().collect();
        for _ in 0..500 {
            let text: String =
                (0..random.usize(1..9)).map(|_| letters[random.usize(..letters.len())]).collect();
            let link = link("", [("q", &text), ("none", ""), ("q", "2")]);
            let fields = Fields::parse(&link[1..]);
            assert_eq!(Vec::from_iter(fields.iter()), [("q", &*text), ("q", "2")]);
        }
    }
}
