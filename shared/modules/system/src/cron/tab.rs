//! A crontab as Salt lays it out, so that one it wrote is recognised: the user's own lines, a
//! marker, then the managed variables and jobs, each job under a comment that identifies it.

use std::fmt::{self, Display};

const MARKER: &str = "# Lines below here are managed by Salt, do not edit";
const IDENTIFIER: &str = "SALT_CRON_IDENTIFIER";
/// What old versions of Salt wrote for a job with no identifier.
const NO_IDENTIFIER: &str = "NO ID SET";
const DISABLED: &str = "#DISABLED#";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// Five fields, or one such as `@reboot`.
    pub schedule: Vec<String>,
    pub command: String,
    pub comment: Option<String>,
    pub identifier: Option<String>,
    pub commented: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Job(Job),
    Variable {
        name: String,
        value: String,
    },
    /// Anything else, kept as it is.
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tab {
    /// The lines above the marker, which are never touched.
    pub own: Vec<String>,
    pub managed: Vec<Entry>,
}

impl Job {
    fn parse(line: &str, comments: &[&str]) -> Option<Self> {
        let mut rest = line.strip_prefix(DISABLED).unwrap_or(line).trim();
        let mut job = Self { commented: line.starts_with(DISABLED), ..Self::default() };
        let fields = match rest.chars().next()? {
            '@' => 1,
            '*' | '~' | '0'..='9' => 5,
            _ => return None,
        };
        for _ in 0..fields {
            let (field, after) = rest.split_once([' ', '\t'])?;
            job.schedule.push(field.into());
            rest = after.trim_start();
        }
        job.command = rest.into();
        let lines: Vec<_> =
            comments.iter().map(|it| it.strip_prefix("# ").unwrap_or(&it[1..])).collect();
        let mut comment = lines.join("\n");
        if let Some((before, identifier)) = comment.split_once(IDENTIFIER) {
            let identifier = identifier.lines().next().and_then(|it| it.strip_prefix(':'));
            job.identifier =
                identifier.map(str::trim).filter(|it| *it != NO_IDENTIFIER).map(Into::into);
            comment = before.into();
        }
        job.comment = tidy_comment(&comment);
        Some(job)
    }

    /// A job with an identifier is known by that, and one without by its command.
    pub fn is(&self, command: &str, identifier: Option<&str>) -> bool {
        match &self.identifier {
            Some(own) => Some(own.as_str()) == identifier,
            None => self.command == command,
        }
    }
}

/// A comment as it reads back.
pub fn tidy_comment(comment: &str) -> Option<String> {
    let comment = comment.replace(IDENTIFIER, &IDENTIFIER.to_lowercase());
    let lines: Vec<_> = comment.trim().lines().map(str::trim).collect();
    Some(lines.join("\n")).filter(|it| !it.is_empty())
}

impl Tab {
    pub fn parse(text: &str) -> Self {
        let mut lines = text.lines();
        let own = lines.by_ref().take_while(|it| *it != MARKER).map(Into::into).collect();
        let (mut managed, mut comments) = (Vec::new(), Vec::new());
        let kept = |line: &str| Entry::Other(line.into());
        for line in lines.filter(|it| *it != MARKER) {
            if let Some(job) = Job::parse(line, &comments) {
                comments.clear();
                managed.push(Entry::Job(job));
            } else if line.starts_with('#') {
                comments.push(line);
            } else {
                managed.extend(comments.drain(..).map(kept));
                let variable =
                    line.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
                managed.push(match variable.filter(|(name, _)| !name.contains([' ', '\t'])) {
                    Some((name, value)) => {
                        Entry::Variable { name: name.into(), value: value.into() }
                    }
                    None => kept(line),
                });
            }
        }
        managed.extend(comments.into_iter().map(kept));
        Self { own, managed }
    }

    pub fn jobs(&mut self) -> impl Iterator<Item = &mut Job> {
        self.managed.iter_mut().filter_map(|entry| match entry {
            Entry::Job(job) => Some(job),
            _ => None,
        })
    }

    /// Sets or removes a variable. A new one goes before the jobs, so that they all see it.
    pub fn set_variable(&mut self, name: &str, value: Option<&str>) -> bool {
        let is_it = |entry: &Entry| matches!(entry, Entry::Variable { name: it, .. } if it == name);
        let old = self.managed.iter().position(is_it);
        let first_job = self.managed.iter().position(|entry| matches!(entry, Entry::Job(_)));
        self.managed.retain(|entry| !is_it(entry));
        if let Some(value) = value {
            let value = if value.is_empty() { r#""""# } else { value };
            let at = old.or(first_job).unwrap_or(self.managed.len());
            self.managed.insert(at, Entry::Variable { name: name.into(), value: value.into() });
        }
        old.is_some()
    }
}

impl Display for Tab {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "{MARKER}")?;
        self.managed.iter().try_for_each(|entry| match entry {
            Entry::Job(job) => writeln!(out, "{job}"),
            Entry::Variable { name, value } => writeln!(out, "{name}={value}"),
            Entry::Other(line) => writeln!(out, "{line}"),
        })
    }
}

impl Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = self.comment.as_ref().map(|it| format!(" {}", it.replace('\n', "\n# ")));
        let identifier = self.identifier.as_ref().map(|it| format!(" {IDENTIFIER}:{it}"));
        if comment.is_some() || identifier.is_some() {
            writeln!(out, "#{}{}", comment.unwrap_or_default(), identifier.unwrap_or_default())?;
        }
        let disabled = if self.commented { DISABLED } else { "" };
        write!(out, "{disabled}{} {}", self.schedule.join(" "), self.command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crontab_that_salt_wrote_is_understood_and_kept() {
        let text = format!(
            "0 1 * * * mine\n{MARKER}\nMAILTO=\"\"\n# two\n# lines {IDENTIFIER}:backup\n*/5 * * * \
             * tar  c /\n# {IDENTIFIER}:up\n{DISABLED}@reboot A=1 run\n# last\n"
        );
        let mut tab = Tab::parse(&text);
        assert_eq!(tab.to_string(), text);
        let jobs: Vec<_> = tab.jobs().collect();
        assert!(jobs[0].is("other", Some("backup")) && !jobs[0].is("tar  c /", Some("other")));
        assert_eq!(jobs[0].comment.as_deref(), Some("two\nlines"));
        assert!(jobs[1].commented && jobs[1].command == "A=1 run");
    }

    #[test]
    fn a_job_reads_back_the_same_whatever_its_comment() {
        let pieces = ["a", " ", "\n", "#", DISABLED, "* * * * * x", IDENTIFIER, ":", "é", "\r"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let comment: String = (0..6).map(|_| pieces[random.usize(..10)]).collect();
            let job = Job {
                schedule: vec!["@daily".into()],
                command: "run".into(),
                comment: tidy_comment(&comment),
                identifier: random.bool().then(|| "id".into()),
                commented: random.bool(),
            };
            let tab = Tab { own: Vec::new(), managed: vec![Entry::Job(job)] };
            assert_eq!(Tab::parse(&tab.to_string()), tab, "{comment:?}");
        }
    }
}
