//! The pool with real worker processes, which are this program again.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use pinch_config::Config;
use pinch_render::limits::Limits;
use pinch_render::{Pool, WORKER_FLAG, has_pillar, worker_main};
use pinch_value::{Value, map};
use smol::future::{poll_once, zip};
use tempfile::TempDir;

/// Each agent's `task` grain says how its pillar misbehaves.
const PILLAR: &str = "
{% if grains.task == 'hang' %}{% do salt['test.sleep'](3600) %}{% endif %}
{% if grains.task == 'crash' %}{% do salt['cmd.shell']('kill -9 $PPID') %}{% endif %}
{% if grains.task == 'grow' %}{% do salt['cp.get_file_str'](opts.cachedir ~ '/large') %}{% endif %}
{% if grains.task == 'flood' %}flood: {{ 'x' * 100000 }}{% endif %}
{% if grains.task == 'fail' %}{{ secret_of_another }}{% endif %}
owner: {{ grains.id }}
worker: {{ salt['cmd.shell']('echo $PPID') }}
";

fn config(folder: &Path) -> Config {
    let roots = map! { "base" => vec![folder] };
    let mut config =
        map! { "pillar_roots" => roots, "cachedir" => folder, "state_top" => "top.sls" };
    config.insert("pillar_safe_render_error", true);
    config.into()
}

fn pool(limits: Limits) -> (Pool, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    assert!(!has_pillar(&config(folder.path())));
    fs::write(folder.path().join("top.sls"), "base: {'*': [data]}").unwrap();
    fs::write(folder.path().join("data.sls"), PILLAR).unwrap();
    assert!(has_pillar(&config(folder.path())));
    (Pool::with_limits(&config(folder.path()), limits), folder)
}

async fn render(pool: &Pool, task: &str) -> Result<Value, String> {
    let grains = map! { "task" => task, "id" => "forged" };
    pool.run("pillar", map! { "id" => "kiosk", "grains" => grains }).await
}

async fn worker_id(pool: &Pool) -> String {
    render(pool, "none").await.unwrap().get("worker").unwrap().to_string()
}

async fn a_device_cannot_pass_for_another_by_its_grains() {
    let (pool, _folder) = pool(Limits::default());
    assert_eq!(render(&pool, "none").await.unwrap().get("owner"), Some(&"kiosk".into()));
}

async fn the_reason_for_an_error_stays_on_the_master() {
    let (pool, _folder) = pool(Limits::default());
    let errors = vec!["Rendering SLS 'data' failed. Please see master log for details."];
    assert_eq!(render(&pool, "fail").await, Ok(map! { "_errors" => errors }.into()));
}

async fn tasks_share_the_workers_there_may_be() {
    let (pool, _folder) = pool(Limits { workers: 1, ..Limits::default() });
    let (first, second) = zip(worker_id(&pool), worker_id(&pool)).await;
    assert_eq!(first, second);
}

async fn an_idle_worker_ends() {
    let (pool, _folder) = pool(Limits { idle: Duration::from_millis(20), ..Limits::default() });
    let (process, began) = (Path::new("/proc").join(worker_id(&pool).await), Instant::now());
    while process.exists() {
        assert!(began.elapsed() < Duration::from_secs(60), "the worker is still there");
        smol::Timer::after(Duration::from_millis(5)).await;
    }
}

async fn a_worker_past_a_limit_fails_its_own_task_alone() {
    let limits = Limits { memory_bytes: 48 << 20, output_bytes: 50_000, ..Limits::default() };
    let (pool, folder) = pool(limits);
    fs::File::create(folder.path().join("large")).unwrap().set_len(60 << 20).unwrap();
    for (task, reason) in
        [("crash", "ended with signal: 9"), ("grow", "bytes of memory"), ("flood", "refused")]
    {
        let (bad, good) = zip(render(&pool, task), render(&pool, "none")).await;
        assert!(bad.as_ref().is_err_and(|error| error.contains(reason)), "{task}: {bad:?}");
        assert!(good.is_ok(), "{good:?}");
    }
}

async fn a_task_that_hangs_is_stopped() {
    let (pool, _folder) = pool(Limits { time: Duration::from_millis(200), ..Limits::default() });
    assert!(render(&pool, "hang").await.unwrap_err().contains("took more than"));
}

async fn a_slow_task_makes_way_for_the_next() {
    let (pool, _folder) = pool(Limits { workers: 1, slow_workers: 1, ..Limits::default() });
    let mut hanging = Box::pin(render(&pool, "hang"));
    assert!(poll_once(&mut hanging).await.is_none());
    assert!(smol::future::or(hanging, render(&pool, "none")).await.is_ok());
}

async fn a_full_queue_refuses_until_a_task_is_dropped() {
    let (pool, _folder) = pool(Limits { queue_bytes: 1000, ..Limits::default() });
    let mut hanging = Box::pin(render(&pool, "hang"));
    assert!(poll_once(&mut hanging).await.is_none());
    assert!(render(&pool, "none").await.unwrap_err().contains("too much waiting"));
    drop(hanging);
    assert!(render(&pool, "none").await.is_ok());
}

macro_rules! run_tests {
    ($($test:ident),* $(,)?) => {$(
        smol::block_on($test());
        println!("test {} ... ok", stringify!($test));
    )*};
}

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == WORKER_FLAG) {
        return worker_main();
    }
    run_tests![
        a_device_cannot_pass_for_another_by_its_grains,
        the_reason_for_an_error_stays_on_the_master,
        tasks_share_the_workers_there_may_be,
        an_idle_worker_ends,
        a_worker_past_a_limit_fails_its_own_task_alone,
        a_task_that_hangs_is_stopped,
        a_slow_task_makes_way_for_the_next,
        a_full_queue_refuses_until_a_task_is_dropped,
    ];
    ExitCode::SUCCESS
}
