//! All that is wrong with a configuration, whoever finds it.

use pinch_config::{Config, ErrorKind, Invalid, Loaded, key};
use pinch_os::accounts;
use pinch_value::Map;

use crate::Check;

#[derive(Default)]
pub(crate) struct Problems {
    /// One line each.
    pub lines: Vec<String>,
    /// The keys that the files set, less those that any file gets wrong.
    pub valid: Map,
    faulty: Vec<&'static str>,
}

impl Problems {
    /// Parts what loading gave into what is usable and what is wrong.
    pub fn of(loaded: Result<Loaded, Invalid>) -> (Loaded, Self) {
        let (errors, rest) = match loaded {
            Ok(loaded) => (Vec::new(), loaded),
            Err(Invalid { errors, rest }) => (errors, rest),
        };
        let mut problems = Self { valid: rest.valid.clone(), ..Self::default() };
        problems.valid.retain(|_, value| !value.is_null());
        for error in errors {
            problems.lines.push(error.to_string());
            if let ErrorKind::Value(key) = error.kind {
                problems.valid.remove(key.as_str());
                problems.faulty.push(key.as_str());
            }
        }
        (rest, problems)
    }

    /// Adds what only the daemon knows to be wrong.
    pub fn check(&mut self, config: &Config, check: Check) {
        // There is nothing to check if not even the folder could be read.
        if config.map().is_empty() {
            return;
        }
        for line in check(config).err().unwrap_or_default().lines() {
            // A key that has been left out for its error would be blamed a second time.
            let subject = line.split([' ', ':']).next().unwrap_or_default();
            self.lines.extend((!self.faulty.contains(&subject)).then(|| line.into()));
        }
        let user = config.user();
        // An empty root has no passwd file to find root in.
        if !matches!(user, "" | "root") && matches!(accounts::user_by_name(user), Ok(None)) {
            self.valid.remove(key::user.as_str());
            self.lines.push(format!("cannot run as the user {user}: no such user"));
        }
    }
}
