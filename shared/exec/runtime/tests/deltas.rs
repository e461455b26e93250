//! Files as deltas, between a job and masters in the same process.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use pinch_delta::limits::FRAME_BYTES;
use pinch_roots::{Digest, Hasher, Roots, Served};
use pinch_runtime::{Cx, Detached, Error, ErrorKind, Host, Registry, Result};
use pinch_served::{ServedFiles, Subject};
use pinch_value::{Map, Value, map};

const MB: usize = 1_000_000;

/// What happens when a download has brought so many bytes.
enum Cut {
    /// The job gives up.
    ForGood,
    /// The master ends it with an error, as at a data cap.
    Refused,
    /// The request is made again from where it was, of a master with this cache.
    Elsewhere(Option<ServedFiles>),
}

struct Link {
    /// `None` is a master of the first release.
    served: Option<ServedFiles>,
    cut: Option<(u64, Cut)>,
    bytes: u64,
}

struct Site {
    folder: tempfile::TempDir,
    roots: Roots,
    link: Mutex<Link>,
}

impl Host for Site {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        let served = self.link().served.clone();
        let answer = match (name, served) {
            ("files.plan", Some(served)) => {
                let plan = served.plan(self.subject(&args)?, &args);
                plan.pending.inspect(|pending| pending.wait());
                plan.answer
            }
            (_, served) => {
                if let (Some(served), "files.bundle") = (served, name) {
                    let first = &args.get("paths").and_then(Value::as_list).unwrap()[0];
                    let subject = self.subject(&map! { "saltenv" => "base", "path" => first })?;
                    served.keep(subject).inspect(|pending| pending.wait());
                }
                let Served::Value(value) = self.serve(name, &args)? else { panic!("{name}") };
                value
            }
        };
        self.link().bytes += pinch_value::pack::pack(&answer)?.len() as u64;
        Ok(answer)
    }

    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value> {
        let served = self.link().served.clone();
        let file = match (name, served) {
            ("files.delta", Some(served)) => served.delta(&self.subject(&args)?, &args),
            _ => match self.serve(name, &args)? {
                Served::File { file, .. } => Some(file),
                Served::Value(_) => panic!("{name}"),
            },
        };
        let Some(mut file) = file else { return Ok(false.into()) };
        let cut = self.link().cut.take();
        file.seek(SeekFrom::Start(offset))?;
        let mut sent = Vec::new();
        file.take(cut.as_ref().map_or(u64::MAX, |it| it.0)).read_to_end(&mut sent)?;
        self.link().bytes += sent.len() as u64;
        sent.chunks(16_000).try_for_each(|frame| into.write_all(frame))?;
        match cut {
            None => Ok(true.into()),
            Some((_, Cut::ForGood)) => Err(Error::new(ErrorKind::Offline, "the master is away")),
            Some((_, Cut::Refused)) => Err(Error::failed("no more this month")),
            Some((_, Cut::Elsewhere(served))) => {
                self.link().served = served;
                self.download(name, args, offset + sent.len() as u64, into)
            }
        }
    }

    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value> {
        Detached.upload(name, args, file)
    }

    fn daemon(&self, name: &str, args: Map) -> Result<Value> {
        Detached.daemon(name, args)
    }
}

impl Site {
    fn new() -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        ["base", "device"].iter().for_each(|it| fs::create_dir(folder.path().join(it)).unwrap());
        let roots = Roots::new(&map! { "base" => folder.path().join("base").as_path() }.into());
        let site =
            Self { folder, roots, link: Mutex::new(Link { served: None, cut: None, bytes: 0 }) };
        site.link().served = Some(site.master("served"));
        site.into()
    }

    fn master(&self, folder: &str) -> ServedFiles {
        ServedFiles::new(self.path(folder), 1 << 30)
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap()
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.path(folder)).into_iter().flatten().map(|it| it.unwrap().path()).collect()
    }

    fn serve(&self, name: &str, args: &Map) -> Result<Served> {
        self.roots.serve(name, args).map_err(Error::failed)
    }

    fn subject(&self, args: &Map) -> Result<Subject> {
        let Served::File { file, info, .. } = self.serve("files.get", args)? else { panic!() };
        Ok(Subject { id: info.sha256, size: info.size, contents: Box::new(file) })
    }

    /// In place, as `cp` does it.
    fn offer(&self, name: &str, contents: &[u8]) {
        fs::write(self.path("base").join(name), contents).unwrap();
    }

    /// A new job on the same device. The link's count starts again.
    fn job(self: &Arc<Self>, cache_bytes: usize) -> Cx {
        let config =
            map! { "cachedir" => self.path("cache").as_path(), "file_cache_size" => cache_bytes };
        self.link().bytes = 0;
        Cx::new(config.into(), Arc::default(), Registry(&[]), self.clone(), None)
    }

    /// The bytes that it takes to copy a file of the master's to the device's `to`.
    fn install(self: &Arc<Self>, name: &str, to: &str) -> Result<usize> {
        let to = self.path("device").join(to);
        assert!(self.job(100 * MB).files().install(
            &format!("salt://{name}"),
            "base",
            &to,
            false,
            None
        )?);
        assert!(fs::read(to)? == fs::read(self.path("base").join(name))?);
        Ok(self.link().bytes as usize)
    }

    fn update(self: &Arc<Self>, contents: &[u8]) -> usize {
        self.offer("app", contents);
        self.install("app", "app").unwrap()
    }

    /// The same, for a file that only goes to the cache.
    fn cache(self: &Arc<Self>, name: &str, contents: &[u8], cache_bytes: usize) -> usize {
        self.offer(name, contents);
        let cx = self.job(cache_bytes);
        let path = cx.files().cache(&format!("salt://{name}"), "base").unwrap();
        assert!(fs::read(path).unwrap() == contents);
        self.link().bytes as usize
    }

    /// What `state.fetch` does for the file `app`.
    fn foresee(self: &Arc<Self>, is_test: bool) -> Map {
        let (cx, app) = (self.job(0), self.path("device/app"));
        cx.files().begin_foreseeing(is_test);
        cx.files().replacing(&app).foresee("salt://app", "base");
        cx.files().end_foreseeing().unwrap()
    }
}

fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// It compresses to a little over half.
fn text(seed: u64, size: usize) -> Vec<u8> {
    noise(seed, size).iter().map(|byte| b'a' + byte % 16).collect()
}

fn with(old: &[u8], added: &[u8]) -> Vec<u8> {
    [&old[..old.len() / 3], added, &old[old.len() / 3..]].concat()
}

fn damage(path: &PathBuf) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() * 3 / 4;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn an_edit_costs_what_it_adds_at_any_size_and_by_any_way() {
    for size in [70_000, 512 * 1024 - 50, MB] {
        let (site, old) = (Site::new(), noise(1, size));
        let new = with(&old, &noise(2, 99));
        assert!(site.update(&old) > size);
        assert!(site.update(&new) < 500, "{size}");
        assert!(site.update(&old) < 500, "going back, at {size}");
        assert!(site.install("app", "second").unwrap() < 500, "{size}");

        let archive = noise(3, size);
        site.cache("app-1.9.tar", &archive, 100 * MB);
        assert!(site.cache("app-1.9.tar", &with(&archive, b"1"), 100 * MB) < 500, "{size}");
        assert!(site.cache("app-1.10.tar", &with(&archive, b"2"), 100 * MB) < 500, "{size}");
    }
}

#[test]
fn a_file_with_two_destinations_crosses_the_link_once() {
    let site = Site::new();
    for seed in 0..2 {
        assert!(site.update(&noise(seed, MB)) > MB);
        assert!(site.install("app", "second").unwrap() < 500);
    }
}

#[test]
fn a_cache_with_room_for_one_version_still_gets_a_delta() {
    let (site, old) = (Site::new(), noise(1, MB));
    site.cache("app", &old, 3 * MB / 2);
    assert!(site.cache("app", &with(&old, b"new"), 3 * MB / 2) < 500);
    assert_eq!(site.files_in("cache/files/sha256").len(), 1);
}

#[test]
fn a_large_file_is_written_once_and_goes_compressed_where_that_is_smaller() {
    let site = Site::new();
    assert!(site.update(&noise(1, 4000).repeat(1000)) < 50_000);
    assert!(site.update(&text(2, MB)) < MB * 6 / 10);
    assert!(site.update(&noise(3, MB)) < MB + 300);
    assert_eq!((site.files_in("device").len(), site.files_in("cache/files/sha256").len()), (1, 0));
}

#[test]
fn whatever_is_lost_or_damaged_only_costs_bytes() {
    let faults: [fn(&Site); 6] = [
        |site| damage(&site.path("device/app")),
        |site| fs::remove_file(site.path("device/app")).unwrap(),
        |site| site.files_in("served").iter().for_each(damage),
        |site| fs::remove_dir_all(site.path("served")).unwrap(),
        |site| site.link().served = Some(site.master("another")),
        |site| site.link().served = None,
    ];
    for (size, (index, fault)) in [100_000, MB]
        .into_iter()
        .flat_map(|size| faults.iter().enumerate().map(move |it| (size, it)))
    {
        let (site, old) = (Site::new(), noise(1, size));
        site.update(&old);
        fault(&site);
        assert!(site.update(&with(&old, b"new")) < size + 1000, "fault {index} at {size}");
    }
}

#[test]
fn a_delta_that_has_gone_bad_on_the_master_is_not_trusted() {
    for restarts in [false, true] {
        let (site, old) = (Site::new(), text(1, MB));
        site.update(&old);
        site.offer("app", &with(&old, &noise(2, 5000)));
        site.foresee(true);
        site.files_in("served")
            .iter()
            .filter(|it| it.to_string_lossy().contains("from"))
            .for_each(damage);
        if restarts {
            site.link().served = Some(site.master("served"));
        }
        let bytes = site.install("app", "app").unwrap();
        assert!(
            if restarts { bytes < 7000 } else { (MB / 2..MB * 7 / 10).contains(&bytes) },
            "{bytes}"
        );
    }
}

#[test]
fn a_cut_delta_goes_on_in_a_later_job_or_on_another_master() {
    let (old, added) = (text(1, 2 * MB), noise(2, MB));
    let new = with(&old, &added);
    // With the base, without it, and of the first release.
    for (master, rest) in
        [(Some("served"), 0), (Some("another"), 8 * MB / 10), (None, 14 * MB / 10)]
    {
        for is_same_job in [false, true] {
            let site = Site::new();
            site.update(&old);
            site.offer("app", &new);
            let served = master.map(|folder| site.master(folder));
            let mut bytes = 0;
            if is_same_job {
                site.link().cut = Some((800_000, Cut::Elsewhere(served)));
            } else {
                site.link().cut = Some((800_000, Cut::ForGood));
                assert_eq!(site.install("app", "app").unwrap_err().kind, ErrorKind::Offline);
                assert!(fs::read(site.path("device/app")).unwrap() == old);
                bytes = site.link().bytes as usize;
                site.link().served = served;
            }
            bytes += site.install("app", "app").unwrap();
            assert!(bytes < MB + rest + 2 * FRAME_BYTES, "{master:?} {is_same_job}: {bytes}");
            assert_eq!(site.files_in("device").len(), 1);
        }
    }
}

#[test]
fn a_delta_that_the_master_breaks_off_is_an_error_and_no_reason_to_fetch_more() {
    for size in [100_000, MB] {
        let (site, old) = (Site::new(), noise(1, size));
        site.update(&old);
        site.offer("app", &with(&old, &noise(2, size / 2)));
        site.link().cut = Some((size as u64 / 3, Cut::Refused));
        assert!(site.install("app", "app").unwrap_err().message.contains("no more this month"));
        assert!(site.link().bytes < size as u64 / 3 + 500);
    }
}

#[test]
fn the_part_of_a_version_that_was_never_finished_is_removed() {
    let site = Site::new();
    site.offer("app", &noise(1, MB));
    site.link().cut = Some((5000, Cut::ForGood));
    assert!(site.install("app", "app").is_err());
    assert_eq!(site.files_in("device").len(), 1);
    site.update(&noise(2, MB));
    assert_eq!(site.files_in("device"), [site.path("device/app")]);
}

#[test]
fn a_file_that_changes_after_the_manifest_costs_only_its_new_version() {
    let (site, old) = (Site::new(), noise(1, MB));
    site.update(&old);
    site.offer("app", &noise(2, MB));
    let cx = site.job(MB);
    cx.files().refresh().unwrap();
    site.offer("app", &with(&old, b"new"));
    cx.files().install("salt://app", "base", &site.path("device/app"), false, None).unwrap();
    assert!(fs::read(site.path("device/app")).unwrap() == with(&old, b"new"));
    assert!(site.link().bytes < 1000);
}

#[test]
fn only_one_who_has_had_a_file_gets_a_delta_from_it() {
    let (site, secret) = (Site::new(), noise(1, MB));
    site.update(&secret);
    site.offer("app", &with(&secret, b"redacted"));
    let base_for = |claim: Digest| {
        let args =
            map! { "saltenv" => "base", "path" => "app", "format" => 1, "bases" => vec![claim] };
        site.request("files.plan", args.clone()).unwrap();
        site.request("files.plan", args).unwrap().as_list().map(|plan| plan[0].clone())
    };
    let mut proof = Hasher::for_proof();
    proof.update(&secret);
    let proof = proof.finish();
    assert_eq!((base_for(Digest::of(&secret)), base_for(proof)), (None, Some(proof.into())));
}

#[test]
fn a_count_says_what_a_fetch_then_takes_and_fetches_nothing() {
    let old = text(1, MB);
    for new in
        [with(&old, &noise(2, 30_000)), noise(3, MB), text(4, MB), text(5, 200_000), text(6, 9000)]
    {
        let site = Site::new();
        site.update(&old);
        site.offer("app", &new);
        let counted = site.foresee(true).get("bytes").and_then(Value::as_int).unwrap() as usize;
        assert!(site.link().bytes < 300 && site.files_in("cache/files/sha256").is_empty());
        let taken = site.install("app", "app").unwrap();
        assert!(counted.abs_diff(taken) < 300, "{counted} were counted, and {taken} taken");
    }
}

#[test]
fn a_file_that_was_fetched_ahead_outlasts_any_other_and_is_moved_into_place() {
    let site = Site::new();
    site.offer("app", &noise(1, MB));
    assert_eq!(site.foresee(false).get("count"), Some(&1.into()));
    site.cache("other", &noise(2, MB), 0);
    let [waiting] = &site.files_in("cache/files/sha256")[..] else { panic!("one file waits") };
    let inode = waiting.metadata().unwrap().ino();
    assert_eq!(site.foresee(true).get("bytes"), Some(&0.into()));
    assert!(site.install("app", "app").unwrap() < 100);
    let installed = site.path("device/app").metadata().unwrap();
    assert_eq!((installed.ino(), installed.nlink()), (inode, 1));
}

#[test]
fn a_reserved_file_can_be_evicted_once_it_has_been_used() {
    let site = Site::new();
    site.offer("app", &noise(1, 1000));
    site.foresee(false);
    let cx = site.job(0);
    cx.files().release_used();
    assert_eq!(site.files_in("cache/files/reserved").len(), 1);
    cx.files().read("salt://app", "base").unwrap();
    cx.files().release_used();
    site.cache("other", &noise(2, MB), 0);
    assert!(site.files_in("cache/files/sha256").is_empty());
}
