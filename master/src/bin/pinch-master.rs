use std::process::ExitCode;

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(flag) if flag == pinch_render::WORKER_FLAG => pinch_render::worker_main(),
        Some(flag) if flag == pinch_orchestrate::WORKER_FLAG => {
            pinch_orchestrate::worker_main(pinch_master::coordinator::runners().collect())
        }
        _ => pinch_master::daemon::main(),
    }
}
