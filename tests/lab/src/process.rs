//! Programs that run in the background of a lab.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::Sandbox;
use crate::time::{PATIENCE, wait_for, wait_until};

const TAIL_LINES: usize = 60;

/// Runs a command to its end and returns its standard output. Panics if it fails.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A program whose output is captured. Dropping it kills it, and during a panic prints the end of
/// its log.
pub struct Process {
    name: String,
    wrapper: Mutex<Child>,
    stdout: PathBuf,
    stderr: PathBuf,
    quiet: bool,
    pub(crate) sandbox: Arc<Sandbox>,
}

impl Process {
    pub(crate) fn spawn(
        sandbox: &Arc<Sandbox>,
        name: &str,
        command: &mut Command,
        stdin: Stdio,
    ) -> Self {
        let [stdout, stderr] =
            [(); 2].map(|()| sandbox.write(&format!("logs/{}", sandbox.serial()), ""));
        command
            .stdin(stdin)
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        let wrapper = Mutex::new(command.spawn().expect("the lab needs nsenter"));
        Self {
            name: name.to_owned(),
            wrapper,
            stdout,
            stderr,
            quiet: false,
            sandbox: sandbox.clone(),
        }
    }

    /// Keeps its log out of a panic's output, unless it has ended.
    pub(crate) fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Standard output, then standard error.
    pub fn log(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// Returns the first line of the log that contains `text`, once there is one.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(PATIENCE, &format!("{} logs {text:?}", self.name), || {
            let running = self.is_running();
            let line = self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
            assert!(running || line.is_some(), "{} ended without logging {text:?}", self.name);
            line
        })
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// After SIGKILL, some versions of `unshare` report exit code 1 instead of the signal.
    #[track_caller]
    pub fn wait_for_exit(&self, limit: Duration) -> ExitStatus {
        wait_for(limit, &format!("{} exits", self.name), || self.exit_status())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.program().pid).unwrap(), signal).unwrap();
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit(PATIENCE)
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        wait_until("a killed process is gone", || !self.is_running());
    }

    /// Leaves it only the processor time that others do not want, as if it had a machine of its own.
    pub fn step_back(&self) {
        for thread in self.program().tasks().unwrap().flatten() {
            // A thread may end meanwhile.
            _ = rustix::process::setpriority_process(Pid::from_raw(thread.tid), 19);
        }
    }

    /// The most memory that has been resident at once, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.program().status().unwrap().vmhwm.unwrap() * 1024
    }

    /// The memory that is resident now, in bytes.
    pub fn rss(&self) -> u64 {
        self.program().status().unwrap().vmrss.unwrap() * 1024
    }

    /// How many files and sockets it has open.
    pub fn descriptors(&self) -> u64 {
        self.program().fd_count().unwrap() as u64
    }

    /// User and system time so far.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.program().stat().unwrap();
        Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.wrapper.lock().unwrap().try_wait().unwrap()
    }

    fn program(&self) -> procfs::process::Process {
        let wrapper = self.wrapper.lock().unwrap().id();
        wait_for(PATIENCE, &format!("{} starts", self.name), || {
            assert!(self.is_running(), "{} has ended", self.name);
            child_of(wrapper)
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() && !(self.quiet && self.is_running()) {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            eprintln!("---- end of the log of {} ----\n{tail}", self.name);
        }
        end(self.wrapper.get_mut().unwrap());
    }
}

/// Kills the program under a sandbox's wrapper, which then reaps it and exits.
///
/// Killing the wrapper would hand the program to this machine's init, and the lab cannot end until
/// that reaps it.
pub(crate) fn end(wrapper: &mut Child) {
    while let Ok(None) = wrapper.try_wait() {
        if let Some(program) = child_of(wrapper.id()) {
            let _ = kill_process(Pid::from_raw(program.pid).unwrap(), Signal::KILL);
            let _ = wrapper.wait();
        }
    }
}

fn child_of(parent: u32) -> Option<procfs::process::Process> {
    let mut processes = procfs::process::all_processes().unwrap().flatten();
    processes.find(|process| process.stat().is_ok_and(|stat| stat.ppid == parent as i32))
}
