//! OpenSSH's server on loopback, with keys made for it, as whoever runs the test.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use crate::fleet::reserve_port;
use crate::{Fleet, Process, wait_until};

/// As root it insists on a folder in /run, and so is given a /run of its own.
fn sshd() -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "unshare" } else { "env" });
    if is_root {
        let setup = "mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec \"$@\"";
        command.args(["-m", "sh", "-c", setup, "sh"]);
    }
    command.arg("/usr/sbin/sshd");
    command
}

pub struct Sshd {
    pub port: u16,
    /// For `ssh -F`. It leads any host name to this server, and trusts no other.
    pub client_config: PathBuf,
    _server: (Process, TcpListener),
}

impl Sshd {
    /// `None` if OpenSSH is not installed, or cannot run here.
    pub fn start(fleet: &Fleet) -> Option<Self> {
        let (port, reserved) = reserve_port();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey @ROOT@/ssh/host\nPidFile none\nStrictModes no\n\
             AuthorizedKeysFile @ROOT@/ssh/user.pub\nAuthenticationMethods publickey\n\
             Subsystem sftp internal-sftp\n"
        );
        let config = fleet.write("ssh/sshd_config", &settings);
        for key in ["ssh/host", "ssh/user"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(fleet.path(key))
                .status()
                .ok()?;
        }
        sshd().arg("-tf").arg(&config).status().ok().filter(|it| it.success())?;
        fleet.write("ssh/known_hosts", &format!("server {}\n", fleet.lines("ssh/host.pub")[0]));
        let settings = format!(
            "HostName 127.0.0.1\nPort {port}\nHostKeyAlias server\nIdentityFile @ROOT@/ssh/user\n\
             IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile @ROOT@/ssh/known_hosts\n\
             BatchMode yes\n"
        );
        let mut command = sshd();
        command.arg("-Def").arg(config);
        let server = Process::start(command, &fleet.path("ssh/log"));
        wait_until("sshd's port", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        Some(Self {
            port,
            client_config: fleet.write("ssh/config", &settings),
            _server: (server, reserved),
        })
    }
}
