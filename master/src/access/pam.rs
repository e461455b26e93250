//! The backend `pam`. A static program cannot load PAM, so a helper asks it.

use std::process::Stdio;

use pinch_config::Config;
use smol::io::AsyncWriteExt;
use smol::process::Command;

const HELPER: &str = include_str!("pam.py");

/// The helper's exit code for a wrong name or password.
const REFUSED: i32 = 3;

/// Gives the user's groups if the password is right and the account may be used.
pub(super) async fn check(
    config: &Config,
    name: &str,
    password: &str,
) -> Result<Option<Vec<String>>, String> {
    let python = config.pam_python();
    let failed = |error| format!("cannot ask PAM by way of {python} (auth.pam.python): {error}");
    let mut helper = Command::new(python)
        .args(["-I", "-c", HELPER])
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| failed(error.to_string()))?;
    if let Some(mut input) = helper.stdin.take() {
        // A helper that has not read this says why when it ends.
        let question = [config.pam_service(), name, password].join("\0");
        let _ = input.write_all(question.as_bytes()).await;
    }
    let output = helper.output().await.map_err(|error| failed(error.to_string()))?;
    match output.status.code() {
        Some(0) => {
            // PAM's modules may print too.
            let said = String::from_utf8_lossy(&output.stdout).into_owned();
            let mut parts = said.split('\0').skip(1);
            match parts.next() {
                Some("accepted") => Ok(Some(parts.map(Into::into).collect())),
                _ => Err(failed("it gave no answer".into())),
            }
        }
        Some(REFUSED) => Ok(None),
        _ => {
            let said = String::from_utf8_lossy(&output.stderr);
            Err(failed(said.lines().last().map_or(output.status.to_string(), Into::into)))
        }
    }
}
