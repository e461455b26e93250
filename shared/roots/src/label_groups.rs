//! Labels for the first release's agents, which read `N@site:lobby` as a nodegroup's name.
//!
//! The master defines each such nodegroup for them, as a test of the labels in their pillar. One
//! that a template or an included top file makes up is not found here, and fails the run by name.

use pinch_value::{Map, Value};

use crate::limits::BUNDLE_BYTES;
use crate::serve::read_within;
use crate::{Roots, Source};

impl Roots {
    /// The tree's settings, with a nodegroup for each label that its top files and nodegroups name.
    pub(crate) fn settings_with_label_groups(&self, from: &dyn Source) -> Map {
        let mut settings = self.settings.clone();
        let mut groups =
            settings.get("nodegroups").and_then(Value::as_map).cloned().unwrap_or_default();
        let mut texts: Vec<String> = groups.values().map(Value::to_string).collect();
        for saltenv in from.environments() {
            let top = self.top_path().and_then(|top| from.finder(&saltenv)(&top));
            let bytes = top.and_then(|file| read_within(&file, BUNDLE_BYTES));
            texts.extend(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        }
        for label in texts.iter().flat_map(|text| labels_in(text)) {
            if !groups.contains(label) {
                groups.insert(label, format!("I@_labels:{label}"));
            }
        }
        settings.extend((!groups.is_empty()).then_some(("nodegroups", groups)));
        settings
    }
}

fn labels_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "'\"".contains(it));
    // A colon at the end is YAML's, after a key without quotes.
    let names = words.filter_map(|word| Some(word.strip_prefix("N@")?.trim_end_matches(':')));
    names.filter(|name| name.contains(':'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_are_found_however_a_target_is_quoted() {
        let top = "base:\n  'N@site:a* and not N@canary': [x]\n  N@ring:1:\n    - y\n  \"N@a:b\":";
        assert_eq!(Vec::from_iter(super::labels_in(top)), ["site:a*", "ring:1", "a:b"]);
    }
}
