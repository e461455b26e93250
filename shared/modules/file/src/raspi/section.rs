//! The filters of `config.txt`, such as `[pi4]`.
//!
//! A line applies while the filters above it hold. A filter replaces an earlier one of its own kind
//! and adds to those of other kinds; `[all]` clears them.

use pinch_runtime::{Error, Result};
use pinch_value::Sort;

/// The filters in force, sorted. None at all is `[all]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section(Vec<String>);

impl Section {
    pub fn new(filters: &[String]) -> Result<Self> {
        let mut section = Self::default();
        for filter in filters.iter().map(|filter| filter.trim().trim_matches(['[', ']'])) {
            if filter.is_empty() || filter.contains(['[', ']', '\n', '\r']) {
                return Err(Error::invalid(format!("{filter:?} is no filter, such as pi4 or all")));
            }
            section.apply(filter);
        }
        Ok(section)
    }

    pub fn apply(&mut self, filter: &str) {
        let clears = filter.eq_ignore_ascii_case("all");
        self.0.retain(|old| !clears && kind(old) != kind(filter));
        if !clears {
            self.0.push(filter.into());
            self.0.order_by_key(|filter| filter.to_ascii_lowercase());
        }
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    pub fn filters(&self) -> &[String] {
        &self.0
    }

    /// Whether this applies on every board that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.iter().all(|own| other.0.iter().any(|it| it.eq_ignore_ascii_case(own)))
    }

    /// Whether both may apply on one board. `[pi4]` takes in `[cm4]` and `[pi400]`, so models
    /// differ for certain only in their generation.
    pub fn meets(&self, other: &Self) -> bool {
        let generation = |section: &Self| {
            let model = section.0.iter().find(|it| kind(it) == "model" && !it.contains('='));
            model?.chars().find(char::is_ascii_digit)
        };
        let is_off = |section: &Self| section.0.iter().any(|it| kind(it) == "none");
        is_off(self) == is_off(other)
            && generation(self).zip(generation(other)).is_none_or(|(a, b)| a == b)
    }
}

fn kind(filter: &str) -> String {
    let filter = filter.to_ascii_lowercase();
    let word: String = filter.chars().take_while(char::is_ascii_alphabetic).collect();
    match word.as_str() {
        "pi" | "cm" | "board" => "model".into(),
        _ => word,
    }
}
