//! What the file server offers.

use pinch_git::{Care, Purpose, Remote, Remotes, Snapshot};
use pinch_runtime::{Cx, Error, OneOrMany, Result, fail, functions};
use pinch_value::{Map, map};

functions! {
    /// Lists the environments.
    Volatile "fileserver.envs" fn envs(cx) -> Vec<String> {
        cx.files().environments()
    }

    /// Lists the files of an environment.
    Volatile "fileserver.file_list" fn file_list(cx, saltenv: String = "base".into()) -> Vec<String> {
        Ok(cx.files().list(&saltenv, "")?.files)
    }

    /// Lists the folders of an environment.
    Volatile "fileserver.dir_list" fn dir_list(cx, saltenv: String = "base".into()) -> Vec<String> {
        Ok(cx.files().list(&saltenv, "")?.folders)
    }

    /// Fetches every `gitfs` remote now, or those named in `remotes`, and returns `True`. A remote
    /// that fails is an error, and still serves what it did. `file_roots` need no update.
    Volatile "fileserver.update" fn update(
        cx, backend: OneOrMany<String> = OneOrMany::default(), remotes: OneOrMany<String> = OneOrMany::default(),
    ) -> bool {
        let names = || backend.0.iter().flat_map(|names| names.split(','));
        let is_git = |name: &str| name == "git" || name == "gitfs";
        let is_chosen = names().any(is_git) || names().all(|it| it.strip_prefix('-').is_some_and(|it| !is_git(it)));
        let named = |remote: &Remote| remotes.0.is_empty() || remotes.0.iter().any(|it| remote.goes_by(it));
        if is_chosen && fetch(cx, Purpose::Files, &named)?.is_empty() && !remotes.0.is_empty() {
            fail!("no gitfs remote has such a name or URL");
        }
        Ok(true)
    }

    /// Fetches every `git_pillar` remote now, or those with this branch and URL, and says for each
    /// whether it has changed.
    Volatile "git_pillar.update" fn update_pillar(cx, branch: Option<String> = None, repo: Option<String> = None) -> Map {
        let changed = fetch(cx, Purpose::Pillar, &|remote| {
            branch.as_ref().is_none_or(|it| remote.branch() == Some(it)) && repo.as_ref().is_none_or(|it| remote.goes_by(it))
        })?;
        if changed.is_empty() {
            fail!("there is no such git_pillar remote in ext_pillar");
        }
        Ok(changed)
    }

    /// Lists each git remote with the commit that it serves in each environment, and why its last
    /// update failed if it did. The exit code is then 1.
    Volatile "fileserver.status" fn status([cx, out]) {
        let mut all = Vec::new();
        for remote in Remotes::configured(cx.config()).map_err(Error::failed)?.all {
            let waiting = || Snapshot { trees: Vec::new(), error: Some("it has not been fetched yet".into()) };
            let snapshot = remote.snapshot().unwrap_or_else(waiting);
            if snapshot.error.is_some() {
                out.set_retcode(1);
            }
            all.push(map! {
                "remote" => remote.label,
                "for" => remote.purpose.name(),
                "commits" => snapshot.commits(),
                "error" => snapshot.error,
            });
        }
        Ok(out.value(all.into())?)
    }
}

/// Whether each remote now serves other commits. One that fails keeps none of the others from
/// being fetched.
fn fetch(cx: &Cx, purpose: Purpose, is_wanted: &dyn Fn(&Remote) -> bool) -> Result<Map> {
    let remotes = Remotes::configured(cx.config()).map_err(Error::failed)?;
    let (mut changed, mut failures) = (Map::new(), Vec::new());
    for remote in remotes.of(purpose).filter(|remote| is_wanted(remote)) {
        let before = remote.snapshot().unwrap_or_default();
        match remote.update(cx, Care::Usual).map_err(Error::into_message) {
            Ok(Snapshot { error: None, trees }) => {
                changed.set(&remote.label, trees != before.trees)
            }
            Ok(Snapshot { error: Some(why), .. }) | Err(why) => {
                failures.push(format!("{remote} is not updated: {why}"));
            }
        }
    }
    if failures.is_empty() { Ok(changed) } else { Err(Error::failed(failures.join("\n"))) }
}
