//! An apt source, in both of its spellings: one line, or a deb822 paragraph (sources.list(5)).

use pinch_runtime::{Error, Result};
use pinch_value::{Map, Value, map};

use crate::machine::{items, sorted, words};
use crate::{check, stanza};

/// Options whose two spellings differ by more than case.
const SPELLINGS: [(&str, &str); 4] = [
    ("arch", "Architectures"),
    ("lang", "Languages"),
    ("target", "Targets"),
    ("signed-by", "Signed-By"),
];

/// Every combination of its kinds, addresses and suites. One line holds one of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// Kinds (`deb`, `deb-src`), addresses and suites.
    pub axes: [Vec<String>; 3],
    pub components: Vec<String>,
    /// By their one-line names, with commas between values.
    pub options: Map,
    pub enabled: bool,
    pub comment: String,
}

fn same(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

impl Entry {
    /// A line that is commented out is a disabled entry.
    pub fn from_line(line: &str) -> Option<Self> {
        let text = line.trim_start_matches(['#', ' ', '\t']);
        let (text, comment) = text.split_once('#').unwrap_or((text, ""));
        let (kind, rest) =
            text.split_once([' ', '\t']).filter(|it| matches!(it.0, "deb" | "deb-src"))?;
        let bracketed = rest.trim_start().strip_prefix('[');
        let (options, rest) = bracketed.map_or(Some(("", rest)), |it| it.split_once(']'))?;
        let mut rest = words(rest).into_iter();
        let (address, suite) = (rest.next().filter(|it| it.contains(':'))?, rest.next()?);
        Some(Self {
            axes: [vec![kind.into()], vec![address], vec![suite]],
            components: rest.collect(),
            options: options
                .split_whitespace()
                .map(|it| it.split_once('='))
                .collect::<Option<_>>()?,
            enabled: !line.trim_start().starts_with('#'),
            comment: comment.trim().into(),
        })
    }

    /// The entry that a user names. A long one may be wrapped.
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim();
        let entries = name.split_whitespace().filter(|it| matches!(*it, "deb" | "deb-src")).count();
        let is_wrapped = entries == 1 && !name.contains('#');
        let line =
            if is_wrapped { words(&name.replace("\\\n", " ")).join(" ") } else { name.into() };
        Self::from_line(check::line("a repository", &line)?).ok_or_else(|| {
            Error::invalid(
                "a repository is named as in sources.list: deb [OPTIONS] URI SUITE COMPONENTS",
            )
        })
    }

    pub fn from_paragraph(paragraph: &str) -> Option<Self> {
        let comments = paragraph.lines().filter_map(|line| Some(line.strip_prefix('#')?.trim()));
        let comment = comments.collect::<Vec<_>>().join("\n");
        let mut entry = Self { enabled: true, comment, ..Self::default() };
        for (name, value) in stanza::fields(paragraph) {
            match name.to_ascii_lowercase().as_str() {
                "types" => entry.axes[0] = words(value),
                "uris" => entry.axes[1] = words(value),
                "suites" => entry.axes[2] = words(value),
                "components" => entry.components = words(value),
                "enabled" => entry.enabled = !matches!(value, "no" | "false" | "0"),
                other => {
                    let short = SPELLINGS.iter().find(|it| it.1.eq_ignore_ascii_case(name));
                    // A key written out in full, or another program's note, stays as it is.
                    let verbatim = value.contains("-----BEGIN") || other.starts_with("x-");
                    let value = if verbatim { value.into() } else { words(value).join(",") };
                    entry.options.insert(short.map_or(other, |it| it.0), value);
                }
            }
        }
        entry.axes.iter().all(|axis| !axis.is_empty()).then_some(entry)
    }

    pub fn to_line(&self) -> String {
        let options: Vec<_> =
            self.options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut parts = Vec::from_iter((!self.enabled).then(|| "#".to_owned()));
        parts.extend(self.axes[0].clone());
        parts.extend((!options.is_empty()).then(|| format!("[{}]", options.join(" "))));
        parts.extend([&self.axes[1][..], &self.axes[2], &self.components].concat());
        parts.extend(
            (!self.comment.is_empty()).then(|| format!("# {}", self.comment.replace('\n', " "))),
        );
        parts.join(" ") + "\n"
    }

    pub fn to_paragraph(&self) -> String {
        let mut lines: Vec<_> = self.comment.lines().map(|line| format!("# {line}")).collect();
        let lists = ["Types", "URIs", "Suites", "Components"]
            .into_iter()
            .zip(self.axes.iter().chain([&self.components]));
        lines.extend(
            lists
                .filter(|it| !it.1.is_empty())
                .map(|(name, list)| format!("{name}: {}", list.join(" "))),
        );
        for (name, value) in &self.options {
            let (name, value) = (name.to_string(), value.to_string());
            let long = SPELLINGS.iter().find(|it| it.0 == name).map_or(name.as_str(), |it| it.1);
            let gap = if value.starts_with('\n') { "" } else { " " };
            let value = if value.contains(' ') { value } else { value.replace(',', " ") };
            lines.push(format!("{long}:{gap}{value}"));
        }
        lines.extend((!self.enabled).then(|| "Enabled: no".into()));
        crate::machine::join_lines(&lines)
    }

    /// Whether this includes the kind, address and suite of a single entry.
    pub fn covers(&self, one: &Self) -> bool {
        self.axes.iter().zip(&one.axes).all(|(all, one)| all.iter().any(|it| same(it, &one[0])))
    }

    /// As [`covers`](Self::covers), and they have a component in common, or `one` names none.
    pub fn overlaps(&self, one: &Self) -> bool {
        let shared = one.components.iter().any(|it| self.components.contains(it));
        self.covers(one) && (shared || one.components.is_empty())
    }

    /// Whether apt would take the two the same way, as far as `one` goes.
    pub fn agrees_with(&self, one: &Self) -> bool {
        self.enabled == one.enabled
            && self.options == one.options
            && sorted(self.components.clone()) == sorted(one.components.clone())
    }

    /// What is left without a single entry's kind, address and suite.
    pub fn without(&self, one: &Self) -> Vec<Self> {
        let (mut left, mut narrowed) = (Vec::new(), self.clone());
        for (at, axis) in one.axes.iter().enumerate() {
            let mut others = narrowed.clone();
            others.axes[at].retain(|it| !same(it, &axis[0]));
            left.extend((!others.axes[at].is_empty()).then_some(others));
            narrowed.axes[at] = axis.clone();
        }
        left
    }

    /// Each combination as a single entry.
    pub fn singles(&self) -> Vec<Self> {
        let mut singles = vec![self.clone()];
        for (at, axis) in self.axes.iter().enumerate() {
            for entry in std::mem::take(&mut singles) {
                singles.extend(axis.iter().map(|value| {
                    let mut single = entry.clone();
                    single.axes[at] = vec![value.clone()];
                    single
                }));
            }
        }
        singles
    }

    /// Salt's description of a single entry.
    pub fn describe(&self, file: &str) -> Map {
        let [kind, address, suite] = self.axes.each_ref().map(|axis| Value::from(axis.first()));
        map! {
            "file" => file, "type" => kind, "uri" => address, "dist" => suite,
            "comps" => self.components.clone(), "disabled" => !self.enabled,
            "enabled" => self.enabled,
            "architectures" => items(self.options.str("arch").unwrap_or_default()),
            "signedby" => self.options.str("signed-by").unwrap_or_default(),
            "line" => self.to_line().trim_end(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_say_the_same() {
        let line =
            "# deb [arch=armhf,arm64 signed-by=/k.gpg] https://a/b stable main extra # why\n";
        let entry = Entry::from_line(line).unwrap();
        assert_eq!(entry.to_line(), line);
        assert_eq!(Entry::from_paragraph(&entry.to_paragraph()), Some(entry));
        assert_eq!(Entry::from_line("# deb packages are listed below"), None);
    }

    #[test]
    fn a_key_written_in_a_paragraph_is_kept() {
        let text =
            "Types: deb\nURIs: http://a\nSuites: ./\nSigned-By:\n -----BEGIN PGP\n .\n a,b\n";
        assert_eq!(Entry::from_paragraph(text).unwrap().to_paragraph(), text);
    }

    #[test]
    fn taking_one_source_out_of_a_paragraph_leaves_each_of_the_others_once() {
        let text = "Types: deb deb-src\nURIs: a:1 a:2/\nSuites: x y z\nComponents: main\n";
        let all = Entry::from_paragraph(text).unwrap();
        for one in all.singles() {
            let left: Vec<_> = all.without(&one).iter().flat_map(Entry::singles).collect();
            assert_eq!(left.len(), 11);
            assert!(all.singles().iter().all(|it| left.contains(it) != (*it == one)));
        }
    }
}
