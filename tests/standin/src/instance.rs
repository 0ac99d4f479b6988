//! `flyball run` beside a scene.

use std::{
    fs,
    io::{self, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use lab::{PATIENCE, wait_for, wait_until};
use procfs::process::Process;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::Scene;

/// Dropping it kills the process, and during a panic prints the end of its log.
pub struct Instance<'a> {
    binary: &'a str,
    scene: &'a Scene,
    child: Child,
    log: NamedTempFile,
}

impl<'a> Instance<'a> {
    /// Returns once it governs the moves and every flow.
    pub fn start(binary: &'a str, scene: &'a Scene) -> Self {
        Self::start_with(binary, scene, &[])
    }

    /// The same, with these variables in its environment.
    pub fn start_with(binary: &'a str, scene: &'a Scene, variables: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command(binary, scene, &["run", "--latency", "5s", "--listen", "127.0.0.1:0"])
            .args(["--connect-url", &scene.connect_url])
            .envs(variables.iter().copied())
            .stderr(log.reopen().unwrap())
            .spawn();
        let instance = Self { binary, scene, child: child.unwrap(), log };
        wait_until("flyball governs", || instance.is_governing() && scene.home.quotas() > 0);
        instance
    }

    /// Any other command, on the scene's home cluster.
    pub fn command(&self, words: &[&str]) -> Command {
        command(self.binary, self.scene, words)
    }

    /// Hands over the scene's plan, and returns once its first moves run.
    pub fn submit_plan(&self) {
        let mut command = self.command(&["move", "-", "--soak", "5s"]);
        let mut submitter = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        submitter.stdin.take().unwrap().write_all(self.scene.plan.as_bytes()).unwrap();
        wait_until("the plan runs", || {
            assert_eq!(submitter.try_wait().unwrap(), None);
            self.status()["plan"].is_object() && self.scene.home.moves() > 0
        });
        submitter.kill().and_then(|()| submitter.wait()).unwrap();
    }

    pub fn is_governing(&self) -> bool {
        let instance = &self.status()["instance"];
        let mut duties = instance["duties"].as_array().into_iter().flatten();
        instance["ready"] == true && duties.all(|duty| duty["role"] == "active")
    }

    /// `HOST:PORT` of its endpoints.
    pub fn address(&self) -> String {
        wait_for(PATIENCE, "flyball listens", || {
            Some(self.log().split_once("serving http://")?.1.split_once('/')?.0.to_owned())
        })
    }

    pub fn status(&self) -> Value {
        let mut stream = TcpStream::connect(self.address()).expect("flyball is running");
        stream.write_all(b"GET /status HTTP/1.0\r\n\r\n").unwrap();
        let reply = io::read_to_string(stream).unwrap();
        serde_json::from_str(reply.split_once("\r\n\r\n").expect("flyball answers").1).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// The most memory that has been resident at once, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.process().status().unwrap().vmhwm.unwrap() * 1024
    }

    pub fn cpu_time(&self) -> Duration {
        let stat = self.process().stat().unwrap();
        Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32
    }

    fn process(&self) -> Process {
        Process::new(self.child.id() as i32).unwrap()
    }
}

impl Drop for Instance<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            eprintln!("{}", &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]);
        }
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn command(binary: &str, scene: &Scene, words: &[&str]) -> Command {
    let mut command = Command::new(binary);
    command.args(words).args(["--bootstrap-server", &scene.home.bootstrap()]);
    command
}
