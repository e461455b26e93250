//! Runners at the limits of their workers, which are this program again.

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use pinch_orchestrate::{Call, WORKER_FLAG, read_answer, worker_main};
use pinch_render::Pool;
use pinch_render::limits::Limits;
use pinch_runtime::{Args, args};
use pinch_value::{Value, map};

fn pool(folder: &Path, limits: Limits) -> Pool {
    Pool::of(WORKER_FLAG, &map! { "id" => "hub_master", "cachedir" => folder }.into(), limits)
}

fn call(pool: &Pool, runner: &str, args: Args) -> Result<Value, String> {
    let answer = smol::block_on(pool.run(runner, Call::default().into_task(args)))?;
    Ok(read_answer(answer).value)
}

fn a_runner_past_its_heap_or_its_return_fails_and_the_next_one_runs(folder: &Path) {
    let limits = Limits { memory_bytes: 48 << 20, output_bytes: 1 << 20, ..Limits::default() };
    let (pool, path) = (pool(folder, limits), folder.join("zeroes"));
    let read = |bytes| {
        File::create(&path).unwrap().set_len(bytes).unwrap();
        call(&pool, "salt.cmd", args!["cp.get_file_str", path.as_path()])
    };
    assert!(read(60 << 20).unwrap_err().contains("bytes of memory"));
    assert!(read(2 << 20).unwrap_err().contains("is refused"));
    assert_eq!(read(1 << 19).unwrap().as_bytes().map(<[u8]>::len), Some(1 << 19));
}

fn a_runner_past_its_time_fails(folder: &Path) {
    let pool = pool(folder, Limits { time: Duration::from_millis(200), ..Limits::default() });
    let error = call(&pool, "test.sleep", args![3600]).unwrap_err();
    assert_eq!(error, "test.sleep took more than 0.2 seconds");
}

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == WORKER_FLAG) {
        return worker_main(Vec::new());
    }
    let folder = tempfile::tempdir().unwrap();
    a_runner_past_its_heap_or_its_return_fails_and_the_next_one_runs(folder.path());
    a_runner_past_its_time_fails(folder.path());
    ExitCode::SUCCESS
}
