//! What a state asks of pip, as far as is needed to tell whether it is already installed.

use std::cmp::Ordering;

use pinch_runtime::{Error, Result};

use crate::check;
use crate::pkg::version::{self, Bound};

const OPERATORS: &[&str] = &["===", "==", "!=", "<=", ">=", "~=", "<", ">"];

pub struct Requirement {
    /// As it is handed to pip.
    pub text: String,
    /// Normalised; empty for a file or an address that does not say.
    pub name: String,
    bounds: Vec<Bound>,
}

/// PEP 503's form of a name.
pub fn normal(name: &str) -> String {
    name.to_lowercase()
        .split(['-', '_', '.'])
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join("-")
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let text = check::line("a requirement", text.trim())?;
        if text.is_empty() || text.starts_with('-') {
            return Err(Error::invalid("a requirement must not be empty or start with '-'"));
        }
        let egg = text.split_once("#egg=").map(|it| it.1);
        let named = egg.unwrap_or(text);
        let (name, rest) = named.split_at(
            named.find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).unwrap_or(named.len()),
        );
        let rest = rest.trim_start();
        let rest = rest
            .strip_prefix('[')
            .and_then(|it| it.split_once(']'))
            .map_or(rest, |it| it.1.trim_start());
        let is_location =
            egg.is_none() && (rest.starts_with(['+', ':', '/']) || name.ends_with(".whl"));
        let versions = match egg.is_some() || is_location || rest.starts_with('@') {
            true => "",
            false => rest.split(';').next().unwrap_or_default().trim_matches(['(', ')', ' ']),
        };
        let wheel =
            text.rsplit('/').next().and_then(|it| it.strip_suffix(".whl")).filter(|_| is_location);
        let (name, versions) = match wheel.map(|it| it.split('-').collect::<Vec<_>>()).as_deref() {
            Some([name, version, ..]) => (*name, *version),
            _ => (if is_location { "" } else { name }, versions),
        };
        Ok(Self {
            text: text.into(),
            name: normal(name),
            bounds: Bound::parse_all(versions, OPERATORS)?,
        })
    }

    pub fn accepts(&self, found: &str) -> bool {
        self.bounds.iter().all(|bound| {
            let wanted = bound.version.as_str();
            // A local label counts only against a bound that has one.
            let bare =
                if wanted.contains('+') { found } else { found.split('+').next().unwrap_or(found) };
            match (bound.operator, wanted.strip_suffix(".*")) {
                ("===", _) => found == wanted,
                ("~=", _) => {
                    let numbers = release(wanted).0;
                    compare(bare, wanted).is_ge()
                        && has_prefix(bare, &numbers[..numbers.len().saturating_sub(1)])
                }
                (operator, Some(prefix)) => {
                    has_prefix(bare, &release(prefix).0) == (operator == "==")
                }
                _ => bound.allows(compare(bare, wanted)),
            }
        })
    }
}

/// The numbers of a version, and what follows them.
fn release(version: &str) -> (Vec<u64>, &str) {
    let version = version.trim_start_matches('v');
    let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
    (version[..end].split('.').filter_map(|it| it.parse().ok()).collect(), &version[end..])
}

fn has_prefix(version: &str, prefix: &[u64]) -> bool {
    let numbers = release(version).0;
    prefix.iter().enumerate().all(|(at, number)| numbers.get(at).unwrap_or(&0) == number)
}

/// PEP 440's order, by spelling a version so that Debian's order agrees with it.
fn compare(a: &str, b: &str) -> Ordering {
    let [a, b] = [a, b].map(|version| {
        let (epoch, version) = version.split_once('!').unwrap_or(("0", version));
        let (mut numbers, rest) = release(version);
        while numbers.len() > 1 && numbers.last() == Some(&0) {
            numbers.pop();
        }
        let (rest, local) = rest.split_once('+').unwrap_or((rest, ""));
        let mut rest = rest.to_lowercase().replace(['.', '-', '_'], "");
        for (word, sign) in [
            ("alpha", "a"),
            ("beta", "b"),
            ("post", "+"),
            ("dev", "~~"),
            ("a", "~a"),
            ("b", "~b"),
            ("rc", "~c"),
        ] {
            rest = rest.replace(word, sign);
        }
        let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
        format!("{epoch}:{}{rest}-{local}", numbers.join("."))
    });
    version::compare(&a, &b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_pep_440() {
        let ascending = [
            "1.0.dev1",
            "1.0a1.dev1",
            "1.0a1",
            "1.0b2",
            "1.0rc1",
            "1.0",
            "1.0.post1",
            "1.0.1",
            "1.10",
            "1!0.1",
        ];
        for pair in ascending.windows(2) {
            assert!(compare(pair[0], pair[1]).is_lt(), "{pair:?}");
        }
        assert!(compare("2", "2.0.0").is_eq());
    }

    #[test]
    fn a_requirement_gives_its_name_and_the_versions_that_will_do() {
        for (text, name, good, bad) in [
            ("Foo_Bar[a,b] >= 1.2, <2; python_version > '3'", "foo-bar", "1.10", "2.0"),
            ("x~=1.4.2", "x", "1.4.9", "1.5"),
            ("x==1.*", "x", "1.3+local", "10.0"),
            ("/w/my_app-1.2-py3-none-any.whl", "my-app", "1.2", "1.3"),
        ] {
            let requirement = Requirement::parse(text).unwrap();
            assert_eq!(requirement.name, name);
            assert!(requirement.accepts(good) && !requirement.accepts(bad), "{text}");
        }
        assert_eq!(Requirement::parse("git+https://h/r.git#egg=My.App").unwrap().name, "my-app");
        assert_eq!(Requirement::parse("git+https://h/r.git").unwrap().name, "");
        assert!(Requirement::parse("--pre").is_err() && Requirement::parse("x=1").is_err());
    }
}
