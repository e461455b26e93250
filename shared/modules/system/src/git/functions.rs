//! The `git` functions, which only ask.

use pinch_runtime::process::split_words;
use pinch_runtime::{Cx, Error, OneOrMany, Result, functions};
use pinch_value::{Map, Value};

use super::repository::{Access, Repository};
use crate::{check, machine};

functions! {
    /// Returns the commit that `rev` names in the repository at `cwd`.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.revision" fn revision(
        cx, cwd: String, rev: String = "HEAD".into(), short: bool = false,
        user: Option<String> = None,
    ) -> String {
        let how = if short { "--short" } else { "--verify" };
        ask(cx, &cwd, &user, &["rev-parse", how, check::word("rev", &rev)?])
    }

    /// Returns what `git rev-parse` prints.
    #[lacks = "git_opts ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.rev_parse" fn rev_parse(
        cx, cwd: String, rev: Option<String> = None, opts: String = String::new(),
        user: Option<String> = None,
    ) -> String {
        let mut tool = open(cx, &cwd, &user)?.git(&["rev-parse"]);
        tool.strings(&split_words(&opts)?).strings(rev.as_slice());
        Ok(tool.run()?.trim().into())
    }

    /// Returns the branch that is checked out, or "HEAD".
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.current_branch" fn current_branch(cx, cwd: String, user: Option<String> = None) -> String {
        ask(cx, &cwd, &user, &["rev-parse", "--abbrev-ref", "HEAD"])
    }

    /// Names a revision by the nearest tag, or else by its commit.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.describe" fn describe(
        cx, cwd: String, rev: String = "HEAD".into(), user: Option<String> = None,
    ) -> String {
        ask(cx, &cwd, &user, &["describe", "--always", check::word("rev", &rev)?])
    }

    /// Returns the local branches, or with `remote` those that are tracked.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.list_branches" fn list_branches(
        cx, cwd: String, remote: bool = false, user: Option<String> = None,
    ) -> Vec<String> {
        refs(cx, &cwd, &user, if remote { "refs/remotes/" } else { "refs/heads/" })
    }

    /// Returns the tags.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.list_tags" fn list_tags(cx, cwd: String, user: Option<String> = None) -> Vec<String> {
        refs(cx, &cwd, &user, "refs/tags/")
    }

    /// Returns whether a folder is in a repository's working tree.
    #[lacks = "output_encoding"]
    #[ignores = "password"]
    Volatile "git.is_worktree" fn is_worktree(cx, cwd: String, user: Option<String> = None) -> bool {
        let answer = open(cx, &cwd, &user)?.ask(&["rev-parse", "--is-inside-work-tree"])?;
        Ok(answer.as_deref() == Some("true"))
    }

    /// Returns an option of the repository at `cwd`, or with `global` of a user; with `all`, each
    /// of its values. None if it is not set.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.config_get" fn config_get(
        cx, key: String, cwd: Option<String> = None, user: Option<String> = None,
        global: bool = false, all: bool = false,
    ) -> Value {
        let folder = cwd.or(global.then(|| "/".into()));
        let folder = folder.ok_or_else(|| Error::invalid("'cwd' argument required unless global=True"))?;
        let scope = if global { "--global" } else { "--local" };
        let found = open(cx, &folder, &user)?.ask(&["config", scope, "--get-all", "--", &key])?;
        let values = found.map(|text| machine::lines(&text));
        Ok(if all { values.into() } else { values.and_then(|mut it| it.pop()).into() })
    }

    /// Returns the commit of each ref of the repository at `url`, or only of `heads` or `tags`.
    #[lacks = "ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.remote_refs" fn remote_refs(
        cx, url: String, heads: bool = false, tags: bool = false, user: Option<String> = None,
        identity: OneOrMany<String> = OneOrMany::default(), https_user: Option<String> = None,
        https_pass: String = String::new(), saltenv: String = "base".into(), filter: Option<String> = None,
    ) -> Map {
        let access = Access::new(&url, https_user, https_pass)?.with_keys(cx, &identity.0, user.as_deref(), &saltenv)?;
        let options = [heads.then_some("--heads"), tags.then_some("--tags")];
        let options: Vec<_> = options.into_iter().flatten().map(Into::into).collect();
        list_remote(&Repository::new(cx, "/", user.as_deref(), access)?, &options, filter)
    }

    /// As `git.remote_refs`, for an address or a remote of the repository at `cwd`.
    #[lacks = "git_opts ignore_retcode output_encoding"]
    #[ignores = "password"]
    Volatile "git.ls_remote" fn ls_remote(
        cx, cwd: String = "/".into(), remote: String = "origin".into(), r#ref: Option<String> = None,
        opts: String = String::new(), user: Option<String> = None,
        identity: OneOrMany<String> = OneOrMany::default(), https_user: Option<String> = None,
        https_pass: String = String::new(), saltenv: String = "base".into(),
    ) -> Map {
        let access = Access::new(&remote, https_user, https_pass)?.with_keys(cx, &identity.0, user.as_deref(), &saltenv)?;
        let options = split_words(&opts)?;
        list_remote(&Repository::new(cx, &cwd, user.as_deref(), access)?, &options, r#ref)
    }

    /// Returns git's own version.
    #[lacks = "versioninfo"]
    Volatile "git.version" fn version(cx) -> Option<String> {
        Ok(ask(cx, "/", &None, &["--version"])?.split(' ').nth(2).map(Into::into))
    }
}

fn open<'a>(cx: &'a Cx, cwd: &'a str, user: &'a Option<String>) -> Result<Repository<'a>> {
    Repository::new(cx, cwd, user.as_deref(), Access::default())
}

fn ask(cx: &Cx, cwd: &str, user: &Option<String>, args: &[&str]) -> Result<String> {
    open(cx, cwd, user)?.run(args)
}

fn refs(cx: &Cx, cwd: &str, user: &Option<String>, prefix: &str) -> Result<Vec<String>> {
    Ok(machine::lines(&ask(cx, cwd, user, &["for-each-ref", "--format=%(refname:short)", prefix])?))
}

fn list_remote(
    repository: &Repository,
    options: &[String],
    pattern: Option<String>,
) -> Result<Map> {
    let mut tool = repository.git(&["ls-remote"]);
    tool.strings(options).args(&["--", &repository.access.url]).strings(pattern.as_slice());
    Ok(tool
        .run()?
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|it| (it.1, it.0))
        .collect())
}
