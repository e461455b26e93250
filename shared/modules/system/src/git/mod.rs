//! `git.latest`, which keeps a clone at a revision.

pub mod config;
mod repository;

use std::fs;
use std::path::Path;

use pinch_runtime::{OneOrMany, Only, Report, Result, Step, fail, functions, states};
use pinch_value::{Map, Value, map};

use self::repository::{Access, Repository, Revision};
use crate::tool::Tool;
use crate::{check, source};

functions! {
    /// Returns the commit that `rev` names in the repository at `cwd`.
    Volatile "git.revision" fn revision(
        cx, cwd: String, rev: String = "HEAD".into(), short: bool = false,
        user: Option<String> = None,
    ) -> String {
        let repository = Repository {
            cx,
            folder: Path::new(&cwd),
            user: user.as_deref(),
            access: Access::default(),
        };
        repository.run(&[
            "rev-parse",
            if short { "--short" } else { "--verify" },
            check::word("rev", &rev)?,
        ])
    }
}

states! {
    /// Keeps `target` a clone of the repository `name`, at the branch, tag or commit `rev`.
    ///
    /// Local work is never lost unless that is asked for: `force_reset` discards changes and
    /// commits (as `remote-changes`, only when the remote has moved), `force_checkout` changes that
    /// block a change of `branch`, `force_fetch` tags that moved, and `force_clone` a folder that
    /// is no repository. `identity` is one or more SSH keys. `update_head` must be True.
    #[lacks = "bare mirror sync_tags=True refspec_branch=* refspec_tag=* output_encoding"]
    #[ignores = "password"]
    "git.latest" fn latest(
        step, name: String, target: String, rev: String = "HEAD".into(),
        branch: Option<String> = None, user: Option<String> = None, force_checkout: bool = false,
        force_clone: bool = false, force_fetch: bool = false, force_reset: Value = false.into(),
        submodules: bool = false, remote: String = "origin".into(), fetch_tags: bool = true,
        depth: Option<u32> = None, identity: OneOrMany<String> = OneOrMany::default(),
        https_user: Option<String> = None, https_pass: String = String::new(),
        update_head: Only<true> = Only(true),
    ) {
        let Only(_) = update_head;
        let key = |it: &String| Ok(source::fetch(step, it, step.saltenv)?.display().to_string());
        let identities = identity.0.iter().map(key).collect::<Result<_>>()?;
        let access = Access::new(&name, https_user.map(|user| (user, https_pass)), identities)?;
        let folder = Path::new(check::absolute("target", &target)?);
        let repository = Repository { cx: step.cx, folder, user: user.as_deref(), access };
        let checkout = Checkout {
            step,
            branch: branch.as_deref().map(|it| check::word("branch", it)).transpose()?,
            remote: check::word("remote", &remote)?,
            depth: depth.map(|it| it.to_string()),
            reset_always: force_reset == true.into(),
            reset: force_reset.truthy(),
            force_checkout,
            force_fetch,
            fetch_tags,
            submodules,
            rev: check::word("rev", &rev)?,
            repository,
        };
        if folder.join(".git").exists() {
            checkout.update()
        } else {
            checkout.clone_anew(force_clone)
        }
    }
}

/// One run of `git.latest`.
struct Checkout<'a> {
    step: &'a Step<'a>,
    repository: Repository<'a>,
    rev: &'a str,
    branch: Option<&'a str>,
    remote: &'a str,
    depth: Option<String>,
    reset: bool,
    reset_always: bool,
    force_checkout: bool,
    force_fetch: bool,
    fetch_tags: bool,
    submodules: bool,
}

impl Checkout<'_> {
    fn clone_anew(&self, force: bool) -> Result<Report> {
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
        let named = revision.branch.as_deref().or(revision.tag.as_deref());
        let mut clone = repository.outside(&["clone", "--quiet", "--origin", self.remote]);
        clone.option("--branch", named).option("--depth", self.depth.as_deref());
        clone.flag(!self.fetch_tags, "--no-tags").args(&["--", url]).path(folder).run()?;
        let commit = self.obtain(&revision)?;
        match self.branch {
            Some(branch) => {
                repository.run(&["checkout", "--quiet", "-B", branch, &commit, "--"])?
            }
            None => repository.run(&["reset", "--quiet", "--hard", &commit, "--"])?,
        };
        self.update_submodules()?;
        changes.insert("revision", map! { "old" => (), "new" => commit });
        Ok(Report::changed(format!("{url} cloned to {target}"), changes))
    }

    fn update(&self) -> Result<Report> {
        let (repository, target) = (&self.repository, self.repository.folder.display());
        let url = &repository.access.url;
        // A reset does nothing to submodules, and one that is behind is nobody's local work.
        let status = ["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"];
        let is_dirty = !repository.run(&status)?.is_empty();
        let (revision, old) = (repository.resolve(self.rev)?, repository.commit("HEAD")?);
        let old_url =
            repository.ask(&["config", "--get", &format!("remote.{}.url", self.remote)])?;
        let on_branch = repository.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?;
        let switch = self.branch.filter(|it| Some(*it) != on_branch.as_deref());
        let moves = old.as_ref().is_none_or(|it| !it.starts_with(&revision.commit));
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
        if old_url.as_ref() != Some(url) {
            repository.run(&[
                "remote",
                if old_url.is_some() { "set-url" } else { "add" },
                "--",
                self.remote,
                url,
            ])?;
        }
        let commit = self.obtain(&revision)?;
        if self.move_to(&commit, switch, discards)? {
            changes.insert("forced update", true);
        }
        self.update_submodules()?;
        changes.extend(moves.then(|| ("revision", map! { "old" => old, "new" => commit })));
        Ok(Report::changed(format!("Repository {target} was updated"), changes))
    }

    /// Fetches the revision unless it is here, and gives its whole commit.
    fn obtain(&self, revision: &Revision) -> Result<String> {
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
        // A plain fetch joins the new commits to a shallow clone's own, which shows a fast-forward.
        let depth = self.depth.as_deref().filter(|_| self.reset || revision.branch.is_none());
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
