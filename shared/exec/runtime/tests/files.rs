//! A job's files and pillar, against a master in the same process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use pinch_roots::{Digest, Roots, Served};
use pinch_runtime::limits::{HELD_FILES, MEMORY_FILES_BYTES, SMALL_FILE_BYTES, WHOLE_FILE_BYTES};
use pinch_runtime::{Cx, Detached, Error, ErrorKind, Host, Registry, Result, pillar_answer};
use pinch_value::{Map, Value, map};

const LARGE: usize = 2 * SMALL_FILE_BYTES as usize;

#[derive(Default)]
struct Link {
    is_down: bool,
    /// A download is cut after this many bytes.
    cut_after: Option<u64>,
    requests: Vec<String>,
    bytes: u64,
    pillar: Map,
}

struct Master {
    folder: tempfile::TempDir,
    roots: Roots,
    link: Mutex<Link>,
}

fn offline() -> Error {
    Error::new(ErrorKind::Offline, "the master is away")
}

impl Host for Master {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        let mut link = self.link();
        link.requests.push(name.into());
        let answer = match self.roots.serve(name, &args) {
            _ if link.is_down => return Err(offline()),
            Ok(Served::Value(value)) => value,
            _ => {
                let pillar = link.pillar.clone().into();
                pillar_answer(&pillar, &args).unwrap_or(pillar)
            }
        };
        link.bytes += pinch_value::pack::pack(&answer)?.len() as u64;
        Ok(answer)
    }

    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value> {
        let Served::File { mut file, reply, .. } =
            self.roots.serve(name, &args).map_err(Error::failed)?
        else {
            panic!("{name} is no download");
        };
        let cut_after = self.link().cut_after.take();
        file.seek(SeekFrom::Start(offset))?;
        let sent = io::copy(&mut file.take(cut_after.unwrap_or(u64::MAX)), into)?;
        self.link().bytes += sent;
        cut_after.map_or(Ok(reply), |_| Err(offline()))
    }

    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value> {
        Detached.upload(name, args, file)
    }

    fn daemon(&self, name: &str, args: Map) -> Result<Value> {
        Detached.daemon(name, args)
    }
}

impl Master {
    fn new() -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        let roots = Roots::new(&map! { "base" => folder.path().join("base").as_path() }.into());
        Arc::new(Self { folder, roots, link: Mutex::default() })
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap()
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        let path = self.path("base").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// A new job on the same device. The link's counts start again.
    fn job(self: &Arc<Self>, settings: Map) -> Cx {
        let mut config =
            map! { "cachedir" => self.path("cache").as_path(), "file_cache_size" => 1 << 28 };
        config.extend(settings);
        let mut link = self.link();
        (link.requests, link.bytes) = (Vec::new(), 0);
        Cx::new(config.into(), Arc::default(), Registry(&[]), self.clone(), None)
    }

    fn cached_bytes(&self) -> u64 {
        snapshot(&self.path("cache/files/sha256")).iter().map(|(_, size, _)| size).sum()
    }
}

/// Each file's path, size and change time. All are the owner's alone.
fn snapshot(path: &Path) -> Vec<(PathBuf, u64, (i64, i64))> {
    let metadata = fs::metadata(path).unwrap();
    assert_eq!(metadata.mode() & 0o077, 0, "{}", path.display());
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| snapshot(&entry.unwrap().path())).collect(),
        Err(_) => vec![(
            path.into(),
            metadata.len(),
            (pinch_os::file_time::changed(&metadata).tv_sec, metadata.ctime_nsec()),
        )],
    }
}

fn noise(seed: usize, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

fn read(cx: &Cx, path: &str) -> Result<Vec<u8>> {
    cx.files().read(&format!("salt://{path}"), "base")
}

#[test]
fn a_tree_comes_in_few_round_trips_and_then_costs_one_and_no_write() {
    let master = Master::new();
    (0..200).for_each(|n| master.write(&format!("app/{n}"), noise(n, 2000)));
    let run = || {
        let cx = master.job(map! {});
        (0..200).for_each(|n| assert_eq!(read(&cx, &format!("app/{n}")).unwrap().len(), 2000));
    };
    run();
    assert!(master.link().requests.len() <= 4);
    let before = snapshot(&master.path("cache/files"));
    run();
    assert_eq!(master.link().requests, ["files.manifest"]);
    assert!(master.link().bytes < 16);
    assert_eq!(snapshot(&master.path("cache/files")), before);

    master.write("app/7", noise(1000, 2000));
    run();
    assert!(master.link().bytes < 2200, "only the one entry and the one file travel");
}

#[test]
fn a_cut_download_goes_on_in_the_next_job() {
    let (master, contents) = (Master::new(), noise(1, LARGE));
    master.write("image", &contents);
    master.link().cut_after = Some(LARGE as u64 - 1000);
    assert_eq!(read(&master.job(map! {}), "image").unwrap_err().kind, ErrorKind::Offline);
    assert_eq!(read(&master.job(map! {}), "image").unwrap(), contents);
    assert!(master.link().bytes < 1100);
}

#[test]
fn what_a_power_cut_has_damaged_is_fetched_again() {
    let master = Master::new();
    master.write("small", "text");
    master.write("large", noise(1, LARGE));
    master.link().cut_after = Some(5000);
    let cx = master.job(map! {});
    assert!(read(&cx, "small").is_ok() && read(&cx, "large").is_err());
    for (path, size, _) in snapshot(&master.path("cache/files")) {
        fs::write(path, vec![0; size as usize]).unwrap();
    }
    let cx = master.job(map! {});
    assert_eq!(fs::read(cx.files().cache("salt://small", "base").unwrap()).unwrap(), b"text");
    assert_eq!(read(&cx, "large").unwrap(), noise(1, LARGE));
}

#[test]
fn a_cached_file_that_has_gone_bad_is_never_handed_out() {
    for seed in 0..24 {
        let (mut rng, master) = (fastrand::Rng::with_seed(seed), Master::new());
        let small = SMALL_FILE_BYTES as usize;
        let contents = noise(1, [10, small, small + 1, LARGE][seed as usize % 4]);
        master.write("file", &contents);
        let path = master.job(map! {}).files().cache("salt://file", "base").unwrap();
        let (mut damaged, at) = (contents.clone(), rng.usize(..contents.len()));
        match seed / 4 % 3 {
            0 => damaged[at] ^= rng.u8(1..),
            1 => damaged.truncate(at),
            _ => damaged.push(0),
        }
        fs::write(&path, &damaged).unwrap();
        assert_eq!(master.job(map! {}).files().cached(Digest::of(&contents)), None, "seed {seed}");
        fs::write(&path, &damaged).unwrap();
        let path = master.job(map! {}).files().cache("salt://file", "base").unwrap();
        assert!(fs::read(path).unwrap() == contents, "seed {seed}");
    }
}

#[test]
fn a_damaged_manifest_or_pillar_is_not_used_and_is_fetched_again() {
    let (master, pillar) = (Master::new(), map! { "key" => "the right value" });
    master.write("file", "text");
    master.link().pillar = pillar.clone();
    let job = || master.job(map! { "minion_pillar_cache" => true });
    let look = |cx: Cx| Ok::<_, Error>((cx.files().list("base", "")?.files, cx.pillar()?));
    let sound = look(job()).unwrap();
    let cached_pillar = snapshot(&master.path("cache/pillar")).remove(0).0;
    for path in [master.path("cache/files/manifest"), cached_pillar] {
        let bytes = fs::read(&path).unwrap();
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            fs::write(&path, damaged).unwrap();
            master.link().is_down = true;
            assert!(look(job()).ok().is_none_or(|seen| seen == sound), "byte {at}");
            master.link().is_down = false;
            assert!(look(job()).unwrap() == sound, "byte {at}");
        }
    }
}

#[test]
fn a_file_that_changes_after_the_manifest_is_fetched_as_it_now_is() {
    for (old, new) in [(10, 20), (LARGE, LARGE), (LARGE, LARGE + 1), (LARGE, 10), (10, LARGE)] {
        let master = Master::new();
        master.write("file", noise(1, old));
        let cx = master.job(map! {});
        cx.files().refresh().unwrap();
        master.write("file", noise(2, new));
        assert!(read(&cx, "file").unwrap() == noise(2, new), "from {old} to {new} bytes");
    }
}

#[test]
fn without_the_master_the_cache_serves_only_if_allowed_or_under_way() {
    let master = Master::new();
    master.write("top.sls", "text");
    let under_way = master.job(map! {});
    read(&under_way, "top.sls").unwrap();
    master.link().is_down = true;
    under_way.files().refresh().unwrap();
    assert!(read(&under_way, "top.sls").is_ok());
    assert_eq!(read(&master.job(map! {}), "top.sls").unwrap_err().kind, ErrorKind::Offline);
    assert!(read(&master.job(map! { "minion_pillar_cache" => true }), "top.sls").is_ok());
}

#[test]
fn small_files_work_when_nothing_can_be_written() {
    let (master, size) = (Master::new(), SMALL_FILE_BYTES as usize);
    fs::write(master.path("cache"), "a file where the folder should be").unwrap();
    let count = MEMORY_FILES_BYTES / size + 1;
    (0..count).for_each(|n| master.write(&n.to_string(), vec![n as u8; size]));
    master.write("large", noise(1, LARGE));
    let cx = master.job(map! {});
    for n in (0..count - 1).chain([0, count - 1, 0]) {
        let path = cx.files().cache(&format!("salt://{n}"), "base").unwrap();
        assert!(fs::read(path).unwrap() == vec![n as u8; size]);
    }
    assert_eq!(master.link().requests.len(), 1 + count + 1, "one is fetched again, past the bound");
    assert!(read(&cx, "large").unwrap_err().message.contains("cannot write"));
}

#[test]
fn the_cache_keeps_to_its_size_but_spares_files_in_use() {
    let master = Master::new();
    (0..4).for_each(|n| master.write(&n.to_string(), noise(n, LARGE)));
    let job = || master.job(map! { "file_cache_size" => 2 * LARGE });
    let holder = job();
    let held = holder.files().cache("salt://0", "base").unwrap();
    for n in 1..4 {
        read(&job(), &n.to_string()).unwrap();
        assert!(master.cached_bytes() <= 2 * LARGE as u64 && held.exists());
    }
    drop(holder);
    read(&master.job(map! { "file_cache_size" => 1000 }), "1").unwrap();
    assert_eq!(master.cached_bytes(), 0, "a file larger than the cache goes with its job");
}

#[test]
fn a_job_holds_only_its_latest_files() {
    let master = Master::new();
    (0..HELD_FILES + 2).for_each(|n| master.write(&n.to_string(), n.to_string()));
    let cx = master.job(map! { "file_cache_size" => 0 });
    let cache = |n| cx.files().cache(&format!("salt://{n}"), "base").unwrap();
    let paths: Vec<_> = (0..HELD_FILES + 2).map(cache).collect();
    assert!(!paths[0].exists() && paths[1..].iter().all(|path| path.exists()));
}

#[test]
fn jobs_that_want_the_same_file_at_once_all_get_it() {
    let (master, contents) = (Master::new(), noise(1, LARGE));
    master.write("image", &contents);
    let jobs: Vec<_> = (0..8).map(|_| master.job(map! {})).collect();
    std::thread::scope(|scope| {
        for cx in &jobs {
            scope.spawn(|| assert!(read(cx, "image").unwrap() == contents));
        }
    });
    assert_eq!(master.cached_bytes(), LARGE as u64);
}

#[test]
fn a_masterless_job_reads_its_roots_and_writes_nothing() {
    let master = Master::new();
    master.write("a", "text");
    File::create(master.path("base/huge")).unwrap().set_len(WHOLE_FILE_BYTES + 1).unwrap();
    let roots = map! { "dev" => master.path("base").as_path() };
    let cx = master.job(map! { "file_client" => "local", "file_roots" => roots });
    assert_eq!(read(&cx, "a?saltenv=dev").unwrap(), b"text");
    assert_eq!(cx.files().info("salt://a", "dev").unwrap().unwrap().sha256, Digest::of(b"text"));
    assert!(read(&cx, "a").unwrap_err().message.contains("not found in saltenv 'base'"));
    assert!(read(&cx, "../base/a?saltenv=dev").unwrap_err().message.contains("outside"));
    assert!(read(&cx, "huge?saltenv=dev").unwrap_err().message.contains("read whole"));
    assert!(master.link().requests.is_empty() && !master.path("cache").exists());
}

#[test]
fn a_web_file_is_fetched_once_and_its_password_is_in_no_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        for status in ["200 OK", "404 Not Found"] {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.0 {status}\r\nContent-Length: 4\r\n\r\ntext").unwrap();
        }
    });
    let cx = Master::new().job(map! {});
    pinch_runtime::process::set_variable(&cx, "no_proxy", Some("127.0.0.1"));
    let url = format!("http://{address}/file");
    assert_eq!(cx.files().info(&url, "base").unwrap().unwrap().size, 4);
    assert_eq!(cx.files().read(&url, "base").unwrap(), b"text");
    let error =
        cx.files().read(&format!("http://pi:hunter2@{address}/x?hunter2"), "base").unwrap_err();
    assert!(
        error.message.contains("cannot fetch") && !error.message.contains("hunter2"),
        "{error}"
    );
    server.join().unwrap();
}

#[test]
fn the_last_good_pillar_is_kept_only_if_asked_and_outlasts_the_master() {
    let (master, good) = (Master::new(), map! { "key" => Value::Bytes(noise(1, 1000)) });
    let pillar = |cached: bool| master.job(map! { "minion_pillar_cache" => cached }).pillar();
    master.link().pillar = good.clone();
    assert!(*pillar(false).unwrap() == good && !master.path("cache").exists());
    pillar(true).unwrap();
    let before = snapshot(&master.path("cache/pillar"));
    assert!(*pillar(true).unwrap() == good && master.link().bytes < 16);
    master.link().pillar = map! { "_errors" => vec!["a slip"] };
    assert!(pillar(true).unwrap().contains("_errors"));
    assert_eq!(snapshot(&master.path("cache/pillar")), before);
    master.link().is_down = true;
    assert_eq!(*pillar(true).unwrap(), good);
    assert_eq!(pillar(false).unwrap_err().kind, ErrorKind::Offline);
}
