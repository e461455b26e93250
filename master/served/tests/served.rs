//! What making deltas costs a master.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::{fs, io};

use pinch_delta::Contents;
use pinch_roots::{Digest, Hasher};
use pinch_served::limits::{HUGE_BYTES, WAITING_TASKS};
use pinch_served::{ServedFiles, Subject};
use pinch_value::{Map, Value, map};

#[derive(Default)]
struct Source {
    bytes: Vec<u8>,
    bytes_read: AtomicUsize,
    /// Reading waits while a test holds this.
    gate: RwLock<()>,
}

struct Shared(Arc<Source>);

impl Contents for Shared {
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        drop(self.0.gate.read());
        self.0.bytes_read.fetch_add(into.len(), Relaxed);
        (&self.0.bytes[..]).fill(into, offset)
    }
}

fn source(seed: u64, size: usize) -> Arc<Source> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Source { bytes, ..Source::default() }.into()
}

fn subject(source: &Arc<Source>) -> Subject {
    let (id, size) = (Digest::of(&source.bytes), source.bytes.len() as u64);
    Subject { id, size, contents: Box::new(Shared(source.clone())) }
}

fn having(base: &Source) -> Map {
    let mut proof = Hasher::for_proof();
    proof.update(&base.bytes);
    map! { "format" => pinch_delta::FORMAT, "bases" => vec![proof.finish()] }
}

fn keep(served: &ServedFiles, source: &Arc<Source>) {
    served.keep(subject(source)).inspect(|pending| pending.wait());
}

#[test]
fn a_thousand_devices_that_ask_at_once_get_one_delta() {
    let folder = tempfile::tempdir().unwrap();
    let (served, old) = (ServedFiles::new(folder.path().into(), 1 << 30), source(1, 100_000));
    let new = Arc::new(Source { bytes: [b"new", &old.bytes[..]].concat(), ..Source::default() });
    keep(&served, &old);
    let (args, closed) = (having(&old), new.gate.write());
    let plans: Vec<_> = (0..1000).map(|_| served.plan(subject(&new), &args)).collect();
    drop(closed);
    plans.iter().for_each(|plan| plan.pending.as_ref().expect("it is being made").wait());
    let answer = served.plan(subject(&new), &args).answer;
    assert!(answer.as_list().unwrap()[3].as_int() < Some(100));
    assert!((0..100).all(|_| served.plan(subject(&new), &args).answer == answer));
    assert_eq!(new.bytes_read.load(Relaxed), 2 * new.bytes.len(), "for the delta, and to keep it");
}

#[test]
fn a_huge_file_holds_up_no_other_and_a_full_queue_holds_up_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let (served, slow) = (ServedFiles::new(folder.path().into(), 1 << 30), source(1, 0));
    let (args, _closed) = (having(&slow), slow.gate.write());
    let ask = |n: usize| {
        let id = Digest::of(&n.to_le_bytes());
        served.plan(Subject { id, size: HUGE_BYTES + 1, ..subject(&slow) }, &args)
    };
    assert!((0..WAITING_TASKS).all(|n| ask(n).pending.is_some()));
    // The thread may have taken one by now.
    let answers = [ask(WAITING_TASKS).answer, ask(WAITING_TASKS + 1).answer];
    assert!(answers.contains(&Value::Null));
    keep(&served, &source(2, 100_000));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn the_cache_keeps_to_its_size_and_to_the_files_that_are_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let served = ServedFiles::new(folder.path().into(), 1_000_000);
    let sizes = || fs::read_dir(&folder).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
    let popular = source(100, 100_001);
    for seed in 0..30 {
        // File times move in ticks, so age the others by hand.
        for entry in fs::read_dir(&folder).unwrap() {
            fs::File::open(entry.unwrap().path())
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
        }
        keep(&served, &popular);
        keep(&served, &source(seed, 100_000));
        assert!(sizes().sum::<u64>() <= 1_000_000 && sizes().any(|size| size == 100_001));
    }
    assert_eq!(popular.bytes_read.load(Relaxed), 100_001);
    keep(&served, &source(50, 500_001));
    assert!(sizes().all(|size| size < 500_000));
}

#[test]
fn a_master_with_no_room_sends_files_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    let zeros = Arc::new(Source { bytes: vec![0; 100_000], ..Source::default() });
    for (name, limit_bytes) in [("off", 0), ("file/below", 1 << 30)] {
        let served = ServedFiles::new(folder.path().join(name), limit_bytes);
        served.plan(subject(&zeros), &having(&zeros)).pending.inspect(|it| it.wait());
        assert_eq!(served.plan(subject(&zeros), &having(&zeros)).answer, Value::Null);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
