//! Removes old jobs and events, and the files that no job refers to.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::now;

use super::{Master, unix_seconds};
use crate::limits::{PARTIAL_AGE, PRUNE_INTERVAL};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

pub async fn run(master: Rc<Master>) {
    let mut next_sweep = now();
    loop {
        smol::Timer::after(PRUNE_INTERVAL).await;
        let mut done = prune(&master).await.and(prune_events(&master).await);
        if now() >= next_sweep {
            next_sweep = now() + SWEEP_INTERVAL;
            done = done.and(sweep(&master).await);
        }
        // The store has logged a fault that lasts.
        if let Err(error) = done {
            log::debug!("cannot prune the job cache: {error}");
        }
    }
}

async fn remove(folder: PathBuf, names: Vec<String>) {
    if !names.is_empty() {
        smol::unblock(move || {
            names.iter().for_each(|name| drop(fs::remove_file(folder.join(name))))
        })
        .await;
    }
}

async fn prune(master: &Master) -> Result<(), String> {
    let most_bytes = master.config.job_cache_size();
    let cutoff = match master.config.keep_jobs_seconds().as_secs() {
        0 => 0,
        keep => unix_seconds().saturating_sub_unsigned(keep),
    };
    loop {
        let in_use = master.watchers.watched();
        match master.store.call(move |database| database.prune(cutoff, most_bytes, &in_use)).await?
        {
            Some(files) => remove(master.returns_folder(), files).await,
            None => return Ok(()),
        }
    }
}

async fn prune_events(master: &Master) -> Result<(), String> {
    let most_bytes = master.config.event_log_size();
    while master.store.call(move |database| database.prune_events(most_bytes)).await? {}
    match master.store.call(|database| database.prune_reactions()).await? {
        0 => {}
        count => log::warn!("the oldest {count} failed reactions are forgotten, to make room"),
    }
    Ok(())
}

/// Parts of returns and of pushed files wait for their agents until they are too old, or until
/// together they are larger than the job cache may be.
async fn sweep(master: &Master) -> Result<(), String> {
    for folder in [master.returns_folder(), crate::agents::partial_pushes(&master.config)] {
        let listed = folder.clone();
        let mut files = smol::unblock(move || list(listed)).await;
        files.sort_unstable();
        let mut room = master.config.job_cache_size();
        let stale = master.store.call(move |database| {
            let mut stale = Vec::new();
            for (age, bytes, name) in files {
                if !database.refers_to_file(&name)? {
                    room = room.saturating_sub(bytes);
                    stale.extend(
                        (age > PARTIAL_AGE || room == 0 && age > SWEEP_INTERVAL).then_some(name),
                    );
                }
            }
            Ok(stale)
        });
        remove(folder, stale.await?).await;
    }
    Ok(())
}

/// Each file's age, size and name.
fn list(folder: PathBuf) -> Vec<(Duration, u64, String)> {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((
            file.modified().ok()?.elapsed().ok()?,
            file.len(),
            entry.file_name().into_string().ok()?,
        ))
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect()
}
