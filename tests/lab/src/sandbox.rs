//! The namespaces that hold a lab.
//!
//! The first process of a new PID namespace reads a pipe from us. However we end, the pipe closes
//! and that process exits; the kernel then kills the rest and frees the network and the tmpfs.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::{env, fs};

use crate::process::run;
use crate::turn::Turn;

/// The lab's files, as its own processes name them.
pub(crate) const FILES: &str = "/run/lab";
/// `unshare` arguments for a private network that an ordinary user may configure.
pub(crate) const PRIVATE_NETWORK: [&str; 3] = ["--user", "--map-root-user", "--net"];
/// Debian keeps `ip` and `tc` off an ordinary user's path.
const SHELL_PRELUDE: &str = "PATH=$PATH:/usr/sbin:/sbin";

/// Whose network namespace is the client host.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientHost {
    New,
    /// This process already has a private network.
    ThisProcess,
}

/// Where a program runs.
#[derive(Clone, Copy)]
pub(crate) enum Host<'a> {
    Client,
    Named(&'a str),
}

pub(crate) struct Sandbox {
    holder: Child,
    client_host: ClientHost,
    serial: AtomicU16,
    _turn: Option<Turn>,
}

impl Sandbox {
    pub(crate) fn new(client_host: ClientHost, turn: Option<Turn>) -> Self {
        let mut unshare = Command::new("unshare");
        if client_host == ClientHost::New {
            unshare.args(PRIVATE_NETWORK);
        }
        let script =
            format!("mount -n -t tmpfs -o size=90% lab /run; mkdir {FILES}; echo ready; exec cat");
        unshare.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", &script]);
        let mut holder = unshare
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the lab needs unshare");
        let mut greeting = String::new();
        BufReader::new(holder.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        let sandbox = Self { holder, client_host, serial: AtomicU16::new(1), _turn: turn };
        assert_eq!(
            greeting, "ready\n",
            "the lab needs user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"
        );
        sandbox
    }

    /// A number that this sandbox has not given out before, for file names and ports.
    pub(crate) fn serial(&self) -> u16 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// The name of a path in the sandbox that works both inside and outside it.
    pub(crate) fn shared(&self, inner: impl AsRef<Path>) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), inner.as_ref().display()).into()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.shared(FILES).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The command's process is a wrapper, whose only child is `program` and dies with it.
    pub(crate) fn command(&self, host: Host, program: impl AsRef<OsStr>) -> Command {
        let holder = self.holder.id();
        let mut command = Command::new("nsenter");
        command.args([
            &format!("--target={holder}"),
            "--mount",
            &format!("--pid=/proc/{holder}/ns/pid_for_children"),
        ]);
        if self.client_host == ClientHost::New {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.arg(match host {
            Host::Client => "--net".to_owned(),
            Host::Named(name) => format!("--net={}/{name}", self.shared("/run/netns").display()),
        });
        // nsenter's own fork would stop along with a paused child, and then outlive the lab.
        command.args(["--no-fork", "unshare", "--fork", "--kill-child", "--wd"]);
        command.arg(env::current_dir().unwrap()).arg(program);
        command
    }

    pub(crate) fn shell(&self, host: Host, script: &str) -> String {
        run(self.command(host, "sh").args(["-ec", &format!("{SHELL_PRELUDE}\n{script}")]))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the holder's pipe first.
        let _ = self.holder.wait();
    }
}
