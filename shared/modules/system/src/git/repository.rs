//! Runs git in one repository, with no prompt and no password on its command line.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use pinch_os::{accounts, durable};
use pinch_runtime::{Cx, Doing, Error, Result, fail};

use crate::source::Scratch;
use crate::tool::Tool;
use crate::{check, links};

/// A credential helper that answers from the environment.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$PINCH_GIT_USER" "$PINCH_GIT_PASS"; }; f"#;

pub struct Repository<'a> {
    cx: &'a Cx,
    pub folder: &'a Path,
    pub user: Option<&'a str>,
    pub access: Access,
}

/// How the remote is reached.
#[derive(Default)]
pub struct Access {
    /// With no password in it.
    pub url: String,
    login: Option<(String, String)>,
    identities: Vec<String>,
    /// Holds the keys that came from the master.
    copies: Option<Scratch>,
}

impl Access {
    /// A login in the address counts as if it were given apart.
    pub fn new(url: &str, https_user: Option<String>, https_pass: String) -> Result<Self> {
        if check::line("the repository's address", url)?.starts_with('-') {
            return Err(Error::invalid("the repository's address must not start with '-'"));
        }
        let mut access =
            Self { url: url.into(), login: https_user.zip(Some(https_pass)), ..Self::default() };
        if let Some((scheme, rest)) =
            url.split_once("://").filter(|it| it.0.starts_with("http") || it.0.starts_with("ftp"))
            && let Some((login, _)) = rest.split('/').next().and_then(|host| host.rsplit_once('@'))
        {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            access.login.get_or_insert((percent_decoded(user), percent_decoded(password)));
            access.url = format!("{scheme}://{}", &rest[login.len() + 1..]);
        }
        if let Some((user, password)) = &access.login {
            check::line("https_user", user).and(check::line("https_pass", password))?;
        }
        Ok(access)
    }

    /// Adds SSH keys. One that is not a local file is copied, since ssh takes only a key that its
    /// user alone can read.
    pub fn with_keys(
        mut self,
        cx: &Cx,
        keys: &[String],
        user: Option<&str>,
        saltenv: &str,
    ) -> Result<Self> {
        let owner = user.map(accounts::user_by_name).transpose()?.flatten();
        for key in keys {
            if let Some(rest) = key.strip_prefix("~/") {
                let home = owner.clone().or(accounts::current_user()?).map(|it| it.home);
                self.identities.push(home.unwrap_or_default().join(rest).display().to_string());
                continue;
            }
            if key.starts_with('/') {
                self.identities.push(key.clone());
                continue;
            }
            let folder = match &self.copies {
                Some(folder) => folder,
                None => self.copies.insert(Scratch::new()?),
            };
            let copy = folder.path().join(self.identities.len().to_string());
            durable::write(&copy, &cx.files().read(key, saltenv)?, 0o600)
                .and_then(|()| chown(&copy, owner.as_ref().map(|it| it.uid), None))
                .and_then(|()| fs::set_permissions(folder.path(), Permissions::from_mode(0o711)))
                .doing("copy", "an identity")?;
            self.identities.push(copy.display().to_string());
        }
        Ok(self)
    }

    fn apply(&self, tool: &mut Tool) {
        if let Some((user, password)) = &self.login {
            // For this host alone, so that a submodule elsewhere never gets the password.
            let origin: Vec<_> = self.url.splitn(4, '/').take(3).collect();
            let setting = format!("credential.{}.helper=", origin.join("/"));
            tool.args(&["-c", &setting, "-c", &format!("{setting}{HELPER}")]);
            tool.env("PINCH_GIT_USER", user).env("PINCH_GIT_PASS", password);
        }
        if !self.identities.is_empty() {
            let mut ssh = String::from("ssh -o BatchMode=yes -o IdentitiesOnly=yes");
            for (at, identity) in self.identities.iter().enumerate() {
                tool.env(&format!("PINCH_GIT_KEY_{at}"), identity);
                ssh += &format!(r#" -i "$PINCH_GIT_KEY_{at}""#);
            }
            tool.env("GIT_SSH_COMMAND", &ssh);
        }
    }
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// What a revision is on the remote.
pub struct Revision {
    /// Whole, unless it was given in short.
    pub commit: String,
    pub branch: Option<String>,
    pub tag: Option<String>,
}

impl Revision {
    pub fn plain(commit: String) -> Self {
        Self { commit, branch: None, tag: None }
    }
}

impl<'a> Repository<'a> {
    pub fn new(cx: &'a Cx, folder: &'a str, user: Option<&'a str>, access: Access) -> Result<Self> {
        let folder = Path::new(check::absolute("the repository's folder", folder)?);
        if user.is_none_or(|user| user == "root") {
            links::check(&folder.join(".git"))?;
        }
        Ok(Self { cx, folder, user, access })
    }

    /// The branch that is checked out, if one is.
    pub fn branch(&self) -> Result<Option<String>> {
        self.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])
    }

    /// git, run outside the repository.
    pub fn outside(&self, args: &[&str]) -> Tool {
        let mut tool = Tool::new(self.cx, "git");
        tool.cwd(Path::new("/")).user(self.user);
        tool.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        self.access.apply(&mut tool);
        tool.args(args);
        tool
    }

    pub fn git(&self, args: &[&str]) -> Tool {
        let mut tool = self.outside(&["-C"]);
        tool.path(self.folder).args(args);
        tool
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(self.git(args).run()?.trim().into())
    }

    pub fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        self.git(args).answer()
    }

    /// The commit that a name stands for here, if any.
    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")])
    }

    /// Nothing for the `HEAD` of a repository that has no commits yet.
    pub fn resolve(&self, rev: &str) -> Result<Option<Revision>> {
        let (branch, tag) = (format!("refs/heads/{rev}"), format!("refs/tags/{rev}"));
        let peeled = format!("{tag}^{{}}");
        let listing =
            self.outside(&["ls-remote", "--symref", "--", &self.access.url, rev, &peeled]).run()?;
        let refs: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
        let find = |name: &str| {
            refs.iter()
                .find(|it| it.1 == name && !it.0.starts_with("ref:"))
                .map(|it| it.0.to_owned())
        };
        let plain = Revision::plain;
        let is_empty =
            || self.outside(&["ls-remote", "--", &self.access.url]).run().map(|it| it.is_empty());
        Ok(Some(if let Some(commit) = find(&branch) {
            Revision { branch: Some(rev.into()), ..plain(commit) }
        } else if let Some(commit) = find(&peeled).or_else(|| find(&tag)) {
            Revision { tag: Some(rev.into()), ..plain(commit) }
        } else if let Some(commit) = find(rev) {
            let target = refs
                .iter()
                .find_map(|it| it.0.strip_prefix("ref: refs/heads/").filter(|_| it.1 == rev));
            Revision { branch: target.map(Into::into), ..plain(commit) }
        } else if rev.len() >= 4 && rev.chars().all(|c| c.is_ascii_hexdigit()) {
            plain(rev.to_lowercase())
        } else if rev == "HEAD" && is_empty()? {
            return Ok(None);
        } else {
            fail!("No revision matching '{rev}' exists in the remote repository");
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_taken_out_of_the_address() {
        let access = Access::new("https://me:p%40ss%@host/a@b.git", None, String::new()).unwrap();
        assert_eq!(access.url, "https://host/a@b.git");
        assert_eq!(access.login, Some(("me".into(), "p@ss%".into())));
    }
}
