//! Brings a clone to a revision, losing no local work unless that is asked for.

use std::fs;

use pinch_runtime::{Report, Result, Step, fail};
use pinch_value::{Map, map};

use super::repository::{Repository, Revision};
use crate::check;
use crate::tool::Tool;

/// What is wanted of one clone.
pub struct Checkout<'a> {
    pub step: &'a Step<'a>,
    pub repository: Repository<'a>,
    pub rev: &'a str,
    pub branch: Option<&'a str>,
    pub remote: &'a str,
    pub depth: Option<String>,
    pub reset: bool,
    pub reset_always: bool,
    pub force_checkout: bool,
    pub force_fetch: bool,
    pub fetch_tags: bool,
    pub submodules: bool,
    pub update_head: bool,
    pub detach: bool,
}

impl<'a> Checkout<'a> {
    /// With nothing forced.
    pub fn new(
        step: &'a Step<'a>,
        repository: Repository<'a>,
        rev: &'a str,
        remote: &'a str,
    ) -> Result<Self> {
        Ok(Self {
            step,
            repository,
            rev: check::word("rev", rev)?,
            remote: check::word("remote", remote)?,
            branch: None,
            depth: None,
            reset: false,
            reset_always: false,
            force_checkout: false,
            force_fetch: false,
            fetch_tags: true,
            submodules: false,
            update_head: true,
            detach: false,
        })
    }

    pub fn exists(&self) -> bool {
        self.repository.folder.join(".git").exists()
    }

    pub fn clone_anew(&self, force: bool) -> Result<Report> {
        let (repository, folder) = (&self.repository, self.repository.folder);
        let (url, target) = (&repository.access.url, folder.display());
        let mut changes = map! { "new" => format!("{url} => {target}") };
        let occupied = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        if occupied && !force {
            fail!(
                "Target '{target}' exists, is non-empty and is not a git repository. Set \
                 'force_clone' to True to remove it."
            );
        }
        changes.extend(occupied.then_some(("forced clone", true)));
        if self.step.test {
            return Ok(Report::pending(
                format!("Repository {url} would be cloned to {target}"),
                changes,
            ));
        }
        // The remote must answer before anything is removed.
        let revision = repository.resolve(self.rev)?;
        if occupied {
            // As the user, who may have made the path lead elsewhere.
            let mut find = Tool::new(self.step, "find");
            find.user(repository.user)
                .path(&folder.join(""))
                .args(&["-mindepth", "1", "-delete"])
                .run()?;
        }
        let named = revision.as_ref().and_then(|it| it.branch.as_deref().or(it.tag.as_deref()));
        let mut clone = repository.outside(&["clone", "--quiet", "--origin", self.remote]);
        clone.option("--branch", named).option("--depth", self.depth.as_deref());
        clone.flag(!self.fetch_tags, "--no-tags").args(&["--", url]).path(folder).run()?;
        let Some(revision) = revision else {
            if let Some(branch) = self.branch {
                repository.run(&["checkout", "--quiet", "-B", branch])?;
            }
            return Ok(Report::changed(format!("{url} cloned to {target}, and is empty"), changes));
        };
        let commit = self.obtain(&revision, true)?;
        match self.branch {
            None if self.detach => {
                repository.run(&["checkout", "--quiet", "--detach", &commit, "--"])?
            }
            Some(branch) => {
                repository.run(&["checkout", "--quiet", "-B", branch, &commit, "--"])?
            }
            None => repository.run(&["reset", "--quiet", "--hard", &commit, "--"])?,
        };
        self.update_submodules()?;
        let key = if self.detach { "HEAD" } else { "revision" };
        changes.insert(key, map! { "old" => (), "new" => commit });
        Ok(Report::changed(format!("{url} cloned to {target}"), changes))
    }

    pub fn update(&self) -> Result<Report> {
        let (repository, target) = (&self.repository, self.repository.folder.display());
        let url = &repository.access.url;
        let (is_dirty, old, old_url) =
            (self.is_dirty()?, repository.commit("HEAD")?, self.old_url()?);
        let revision = match (repository.resolve(self.rev)?, &old) {
            (Some(revision), _) => revision,
            (None, None) => {
                return Ok(Report::unchanged(format!(
                    "Repository {target} is up-to-date, and empty"
                )));
            }
            (None, Some(_)) => fail!("The remote repository is empty, and {target} is not"),
        };
        let on_branch = repository.branch()?;
        let switch = self.branch.filter(|it| Some(*it) != on_branch.as_deref());
        let moves = old.as_ref().is_none_or(|it| !it.starts_with(&revision.commit));
        if moves && !self.update_head && switch.is_none() && old.is_some() {
            if !self.step.test {
                self.set_url(&old_url)?;
                self.obtain(&revision, false)?;
            }
            return Ok(Report::unchanged(format!(
                "Local HEAD does not match {}, but update_head=False. HEAD has not been updated locally.",
                self.rev
            )));
        }
        let discards = is_dirty && (self.reset_always || self.reset && moves);
        let mut changes = Map::new();
        changes.extend(
            (old_url.as_ref() != Some(url)).then(|| ("new", format!("{url} => {}", self.remote))),
        );
        changes.extend(
            switch.map(|new| ("local branch", map! { "old" => on_branch.clone(), "new" => new })),
        );
        changes.extend(discards.then_some(("forced update", true)));
        changes.extend(
            moves.then(|| ("revision", map! { "old" => old.clone(), "new" => &revision.commit })),
        );
        if changes.is_empty() && !self.lacks_submodules()? {
            let but = if is_dirty {
                ", but with uncommitted changes. Set 'force_reset' to True to purge them."
            } else {
                ""
            };
            return Ok(Report::unchanged(format!("Repository {target} is up-to-date{but}")));
        }
        if changes.is_empty() {
            changes.insert("submodules", "updated");
        }
        if is_dirty && moves && !self.reset && !(switch.is_some() && self.force_checkout) {
            fail!(
                "Repository would be updated, but there are uncommitted changes. Set \
                 'force_reset' to True to force this update and discard these changes."
            );
        }
        if self.step.test {
            return Ok(Report::pending(format!("Repository {target} would be updated"), changes));
        }
        self.set_url(&old_url)?;
        let commit = self.obtain(&revision, self.reset)?;
        if self.move_to(&commit, switch, discards)? {
            changes.insert("forced update", true);
        }
        self.update_submodules()?;
        changes.extend(moves.then(|| ("revision", map! { "old" => old, "new" => commit })));
        Ok(Report::changed(format!("Repository {target} was updated"), changes))
    }

    /// Checks the revision out on no branch. Without `fetch`, it must be here already.
    pub fn update_detached(&self, fetch: bool) -> Result<Report> {
        let repository = &self.repository;
        let (old, old_url) = (repository.commit("HEAD")?, self.old_url()?);
        let here = repository.commit(self.rev)?;
        let is_commit = here.as_ref().is_some_and(|it| it.starts_with(&self.rev.to_lowercase()));
        let revision = match fetch && !is_commit {
            true => repository.resolve(self.rev)?,
            false => repository
                .commit(&format!("{}/{}", self.remote, self.rev))?
                .or(here)
                .map(Revision::plain),
        };
        let Some(revision) = revision else { fail!("Revision '{}' does not exist", self.rev) };
        let mut changes = Map::new();
        let url = &repository.access.url;
        changes.extend(
            (old_url.as_ref() != Some(url)).then(|| ("new", format!("{url} => {}", self.remote))),
        );
        changes.extend((self.reset && self.is_dirty()?).then_some(("forced update", true)));
        let moves = old.as_ref().is_none_or(|it| !it.starts_with(&revision.commit));
        changes.extend(moves.then(|| ("HEAD", map! { "old" => old, "new" => &revision.commit })));
        changes.extend((!moves && self.lacks_submodules()?).then_some(("submodules", "updated")));
        if changes.is_empty() {
            return Ok(Report::unchanged("Already checked out at correct revision"));
        }
        let place = format!("checked out at {}", repository.folder.display());
        if self.step.test {
            return Ok(Report::pending(
                format!("Commit ID {} would be {place}", revision.commit),
                changes,
            ));
        }
        self.set_url(&old_url)?;
        let commit = self.obtain(&revision, false)?;
        let mut checkout = repository.git(&["checkout", "--quiet", "--detach"]);
        checkout.flag(self.force_checkout || self.reset, "--force").args(&[&commit, "--"]).run()?;
        self.update_submodules()?;
        Ok(Report::changed(format!("Commit ID {commit} was {place}"), changes))
    }

    fn is_dirty(&self) -> Result<bool> {
        // A reset does nothing to submodules, and one that is behind is nobody's local work.
        let status = ["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"];
        Ok(!self.repository.run(&status)?.is_empty())
    }

    fn old_url(&self) -> Result<Option<String>> {
        self.repository.ask(&["config", "--get", &format!("remote.{}.url", self.remote)])
    }

    fn set_url(&self, old: &Option<String>) -> Result<()> {
        let url = &self.repository.access.url;
        if old.as_ref() != Some(url) {
            let verb = if old.is_some() { "set-url" } else { "add" };
            self.repository.run(&["remote", verb, "--", self.remote, url])?;
        }
        Ok(())
    }

    /// Fetches the revision unless it is here, and gives its whole commit. Unless it may stand
    /// `alone`, it is joined to a shallow clone's own commits, which shows a fast-forward.
    fn obtain(&self, revision: &Revision, alone: bool) -> Result<String> {
        let repository = &self.repository;
        if let Some(commit) = repository.commit(&revision.commit)? {
            return Ok(commit);
        }
        let tracking =
            |branch: &str| format!("+refs/heads/{branch}:refs/remotes/{}/{branch}", self.remote);
        let wanted = match (&revision.branch, &revision.tag) {
            (Some(branch), _) => tracking(branch),
            (_, Some(tag)) => format!("refs/tags/{tag}:refs/tags/{tag}"),
            _ if self.rev.starts_with("refs/") => self.rev.into(),
            _ if self.depth.is_some() => revision.commit.clone(),
            _ => tracking("*"),
        };
        let depth = self.depth.as_deref().filter(|_| alone);
        let mut fetch = repository.git(&["fetch", "--quiet"]);
        fetch.flag(self.force_fetch, "--force").flag(!self.fetch_tags, "--no-tags");
        fetch.option("--depth", depth).args(&["--", self.remote, &wanted]).run()?;
        match repository.commit(&revision.commit)? {
            Some(commit) => Ok(commit),
            None => fail!("No revision matching '{}' exists in the remote repository", self.rev),
        }
    }

    /// Returns whether it took force.
    fn move_to(&self, commit: &str, switch: Option<&str>, discard: bool) -> Result<bool> {
        let repository = &self.repository;
        let from =
            repository.commit(&switch.map_or("HEAD".into(), |it| format!("refs/heads/{it}")))?;
        let is_forward = match &from {
            Some(from) => repository.ask(&["merge-base", "--is-ancestor", from, commit])?.is_some(),
            None => true,
        };
        if !is_forward && !self.reset {
            fail!(
                "Repository would be updated to {commit}, but this is not a fast-forward merge. \
                 Set 'force_reset' to True to force this update."
            );
        }
        if let Some(branch) = switch {
            let mut checkout = repository.git(&["checkout", "--quiet"]);
            checkout
                .flag(self.force_checkout || discard, "--force")
                .args(&["-B", branch, commit, "--"])
                .run()?;
        } else if self.reset && (discard || from.as_deref() != Some(commit)) {
            repository.run(&["reset", "--quiet", "--hard", commit, "--"])?;
        } else {
            repository.run(&["merge", "--quiet", "--ff-only", commit])?;
        }
        Ok(!is_forward)
    }

    /// Whether one is missing or at another commit, as after a run that lost its connection.
    fn lacks_submodules(&self) -> Result<bool> {
        let status = || self.repository.git(&["submodule", "status", "--recursive"]).run();
        Ok(self.submodules && status()?.lines().any(|line| line.starts_with(['-', '+'])))
    }

    fn update_submodules(&self) -> Result<()> {
        if self.submodules {
            self.repository.run(&["submodule", "--quiet", "update", "--init", "--recursive"])?;
        }
        Ok(())
    }
}
