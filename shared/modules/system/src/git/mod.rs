//! The `git` states, which keep a clone at a revision.

mod checkout;
pub mod config;
pub mod functions;
mod repository;

use pinch_runtime::{OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use self::checkout::Checkout;
use self::repository::{Access, Repository};
use crate::check;

states! {
    /// Keeps `target` a clone of the repository `name`, at the branch, tag or commit `rev`.
    ///
    /// Local work is never lost unless that is asked for: `force_reset` discards changes and
    /// commits (as `remote-changes`, only when the remote has moved), `force_checkout` changes that
    /// block a change of `branch`, `force_fetch` tags that moved, and `force_clone` a folder that
    /// is no repository. `identity` is one or more SSH keys. Without `update_head` the revision is
    /// fetched, and HEAD stays where it is.
    #[lacks = "bare mirror sync_tags=True refspec_branch=* refspec_tag=* output_encoding"]
    #[ignores = "password"]
    "git.latest" fn latest(
        step, name: String, target: String, rev: String = "HEAD".into(),
        branch: Option<String> = None, user: Option<String> = None, force_checkout: bool = false,
        force_clone: bool = false, force_fetch: bool = false, force_reset: Value = false.into(),
        submodules: bool = false, remote: String = "origin".into(), fetch_tags: bool = true,
        depth: Option<u32> = None, identity: OneOrMany<String> = OneOrMany::default(),
        https_user: Option<String> = None, https_pass: String = String::new(),
        update_head: bool = true,
    ) {
        let access = Access::new(&name, https_user, https_pass)?;
        let checkout = Checkout {
            branch: branch.as_deref().map(|it| check::word("branch", it)).transpose()?,
            depth: depth.map(|it| it.to_string()),
            reset_always: force_reset == true.into(),
            reset: force_reset.truthy(),
            force_checkout, force_fetch, fetch_tags, submodules, update_head,
            ..Checkout::new(step, open(step, &target, &user, access, &identity.0)?, &rev, &remote)?
        };
        if checkout.exists() { checkout.update() } else { checkout.clone_anew(force_clone) }
    }

    /// Keeps `target` at `rev`, on no branch. `hard_reset` and `force_checkout` discard local
    /// changes. Without `fetch_remote`, an existing clone must have the revision already.
    #[lacks = "output_encoding"]
    #[ignores = "password"]
    "git.detached" fn detached(
        step, name: String, rev: String, target: String, remote: String = "origin".into(),
        user: Option<String> = None, force_clone: bool = false, force_checkout: bool = false,
        fetch_remote: bool = true, hard_reset: bool = false, submodules: bool = false,
        identity: OneOrMany<String> = OneOrMany::default(), https_user: Option<String> = None,
        https_pass: String = String::new(),
    ) {
        let access = Access::new(&name, https_user, https_pass)?;
        let checkout = Checkout {
            reset: hard_reset, detach: true, force_fetch: true, force_checkout, submodules,
            ..Checkout::new(step, open(step, &target, &user, access, &identity.0)?, &rev, &remote)?
        };
        match checkout.exists() {
            true => checkout.update_detached(fetch_remote),
            false => checkout.clone_anew(force_clone),
        }
    }

    /// Clones the repository `name` to `target` once, and keeps it on `branch`. Nothing is fetched
    /// after that.
    #[lacks = "output_encoding"]
    #[ignores = "password"]
    "git.cloned" fn cloned(
        step, name: String, target: String, branch: Option<String> = None,
        user: Option<String> = None, identity: OneOrMany<String> = OneOrMany::default(),
        https_user: Option<String> = None, https_pass: String = String::new(),
    ) {
        let access = Access::new(&name, https_user, https_pass)?;
        let repository = open(step, &target, &user, access, &identity.0)?;
        let checkout = Checkout::new(step, repository, branch.as_deref().unwrap_or("HEAD"), "origin")?;
        if checkout.exists() { switch(&checkout, branch.as_deref()) } else { checkout.clone_anew(false) }
    }

    /// Makes the folder `name` a repository, by default a bare one. `shared` and `template` are
    /// options of `git init`.
    #[lacks = "force separate_git_dir output_encoding"]
    #[ignores = "password"]
    "git.present" fn present(
        step, name: String, bare: bool = true, template: Option<String> = None,
        shared: Option<String> = None, user: Option<String> = None,
    ) {
        let repository = Repository::new(step, &name, user.as_deref(), Access::default())?;
        let kind = if bare { "bare repository" } else { "repository" };
        if repository.folder.join(if bare { "HEAD" } else { ".git" }).exists() {
            return Ok(Report::unchanged(format!("{name} is already a {kind}")));
        }
        if bare && !crate::machine::names_in(repository.folder).is_empty() {
            fail!("Target '{name}' exists, is non-empty, and is not a git repository");
        }
        let changes = map! { "new" => &name };
        if step.test {
            return Ok(Report::pending(format!("New {kind} would be created"), changes));
        }
        let shared = shared.map(|it| format!("--shared={}", it.to_lowercase()));
        let mut init = repository.outside(&["init", "--quiet"]);
        init.flag(bare, "--bare").option("--template", template.as_deref());
        init.strings(shared.as_slice()).args(&["--", &name]).run()?;
        Ok(Report::changed(format!("Initialized {kind} in {name}"), changes))
    }
}

fn open<'a>(
    step: &Step<'a>,
    target: &'a str,
    user: &'a Option<String>,
    access: Access,
    keys: &[String],
) -> Result<Repository<'a>> {
    let access = access.with_keys(step, keys, user.as_deref(), step.saltenv)?;
    Repository::new(step.cx, target, user.as_deref(), access)
}

fn switch(checkout: &Checkout, branch: Option<&str>) -> Result<Report> {
    let repository = &checkout.repository;
    let old = repository.branch()?;
    // A clone of a tag is on no branch.
    let is_at = |name| {
        Ok(old.is_none()
            && repository.commit(&format!("refs/tags/{name}"))? == repository.commit("HEAD")?)
    };
    let is_there: Result<bool> = branch.map_or(Ok(true), is_at);
    if is_there? || old.as_deref() == branch {
        let comment = format!("Repository already exists at {}", repository.folder.display());
        return Ok(Report::unchanged(comment));
    }
    let branch = checkout.rev;
    let changes: Map = map! { "branch" => map! { "old" => old, "new" => branch } };
    if checkout.step.test {
        return Ok(Report::pending(format!("Branch would be changed to '{branch}'"), changes));
    }
    repository.run(&["checkout", "--quiet", branch, "--"])?;
    Ok(Report::changed(format!("Branch changed to '{branch}'"), changes))
}
