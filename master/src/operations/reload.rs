//! Takes up nodegroups, roots and grants when the master's config files change.

use std::cell::{Cell, RefCell};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Config, Role};
use smol::lock::Mutex;

use super::{Operations, Principal};
use crate::access::Rules;
use crate::runtime::Runtime;

/// How long the files must stay as they are, so that one which is being saved is not read by half.
const SETTLING: Duration = Duration::from_millis(200);

/// A file's inode, size and time of change.
type Stamp = Option<(u64, u64, i64, i64)>;

/// The files and folders that the config was last read from, and how each was then.
#[derive(Default)]
pub struct ConfigFiles {
    seen: RefCell<Vec<(PathBuf, Stamp)>>,
    /// Whether the main file has ever been there. Without it, the roots would be the default ones.
    had_main: Cell<bool>,
    /// Held while they are read.
    pub turn: Mutex<()>,
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}

impl ConfigFiles {
    pub const LOOK_INTERVAL: Duration = Duration::from_secs(2);

    /// Takes the files as they are now for those that `config` was read from.
    pub fn begin(&self, config: &Config) {
        let loaded = Config::load(Role::Master, Some(&config.conf_dir()));
        let files = loaded.map_or_else(|invalid| invalid.rest.files, |loaded| loaded.files);
        self.watch(&config.conf_file(), &files);
    }

    /// Reads again the files that `config` came from.
    pub async fn load(
        &self,
        runtime: &Runtime,
        config: &Config,
    ) -> Result<(Rules, Config), String> {
        let main = config.conf_file();
        for _ in 0..10 {
            if !self.have_changed() {
                break;
            }
            self.stamp_again();
            runtime.sleep(SETTLING).await;
        }
        let (folder, is_gone) = (config.conf_dir(), self.had_main.get() && !main.exists());
        let load = move || match Config::load(Role::Master, Some(&folder)) {
            Ok(loaded) => (pinch_render::with_sdb_values(&loaded.config), loaded.files),
            Err(invalid) => (Err(invalid.to_string()), invalid.rest.files),
        };
        let (newer, read) = runtime.unblock(load).await;
        self.watch(&main, &read);
        let newer = if is_gone { Err(format!("{} is gone", main.display())) } else { newer };
        newer.and_then(|newer| Ok((Rules::read(&newer)?, newer)))
    }

    pub fn have_changed(&self) -> bool {
        self.seen.borrow().iter().any(|(path, before)| stamp(path) != *before)
    }

    fn stamp_again(&self) {
        self.seen.borrow_mut().iter_mut().for_each(|(path, before)| *before = stamp(path));
    }

    /// A folder changes when a file that a glob would include appears in it.
    fn watch(&self, main: &Path, files: &[PathBuf]) {
        let mut paths = vec![main.into(), main.with_added_extension("d")];
        let included = files.iter().filter(|file| file.file_name() != main.file_name());
        paths.extend(included.flat_map(|file| file.ancestors().take(2)).map(PathBuf::from));
        self.had_main.update(|had| had || main.exists());
        paths.sort();
        paths.dedup();
        let mut seen = self.seen.borrow_mut();
        // One that was watched keeps its stamp from before it was read, in case it has changed since.
        let earlier = |path: &Path| seen.iter().find(|(it, _)| it == path).map(|(_, stamp)| *stamp);
        *seen =
            paths.iter().map(|it| (it.clone(), earlier(it).unwrap_or_else(|| stamp(it)))).collect();
    }
}

impl Operations {
    pub async fn follow_config(self: Rc<Self>) {
        self.config_files.begin(&self.config);
        loop {
            self.runtime.sleep(ConfigFiles::LOOK_INTERVAL).await;
            self.notice_config().await;
        }
    }

    /// Each command waits for this, so one that follows an edit sees it.
    pub async fn notice_config(&self) {
        let _turn = self.config_files.turn.lock().await;
        if self.config_files.have_changed()
            && let Err(reason) = self.load_config().await
        {
            log::error!("{reason}");
        }
    }

    /// Gives the warnings about grants.
    pub(super) async fn reload_config(&self) -> Result<Vec<String>, String> {
        let _turn = self.config_files.turn.lock().await;
        self.load_config().await
    }

    async fn load_config(&self) -> Result<Vec<String>, String> {
        let newer = self.config_files.load(&self.runtime, &self.config).await;
        let row = self.audit.row(&Principal::console("master"), "reload", "");
        self.audit.write(row, if newer.is_ok() { "succeeded" } else { "failed" }, "");
        let (rules, newer) = newer.map_err(|reason| {
            format!("grants, nodegroups and roots stay as they were: {reason}")
        })?;
        let changed = self.fleet.pillars().sources().settings().take(&newer);
        if !changed.is_empty() {
            log::info!("reloaded {}", changed.join(", "));
        }
        Ok(self.access.reload(rules).await)
    }
}
