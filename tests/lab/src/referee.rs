//! The line to the Java referee: one JSON request, then one JSON reply.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::java::{Java, log_level};
use crate::process::end;
use crate::sandbox::{Host, Sandbox};

pub(crate) struct Referee {
    line: Mutex<(Child, BufReader<ChildStdout>)>,
    log: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl Referee {
    pub(crate) fn start(sandbox: &Arc<Sandbox>, java: &Java, bootstrap: &str) -> Self {
        let log = sandbox.write(&format!("logs/{}", sandbox.serial()), "");
        let mut command = java.command(sandbox, Host::Client);
        command.args([&log_level(None, "error"), "referee.Referee", bootstrap]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut wrapper = command.spawn().unwrap();
        let replies = BufReader::new(wrapper.stdout.take().unwrap());
        Self { line: Mutex::new((wrapper, replies)), log, sandbox: sandbox.clone() }
    }

    #[track_caller]
    pub(crate) fn ask<T: DeserializeOwned>(&self, operation: &str, arguments: Value) -> T {
        let reply = self.exchange(&json!({ "operation": operation, "arguments": arguments }));
        assert!(!reply.is_empty(), "the referee died:\n{}", fs::read_to_string(&self.log).unwrap());
        match serde_json::from_str::<Result<T, String>>(&reply).unwrap() {
            Ok(value) => value,
            Err(error) => panic!("{operation} {arguments} failed: {error}"),
        }
    }

    #[track_caller]
    pub(crate) fn tell(&self, operation: &str, arguments: Value) {
        self.ask::<IgnoredAny>(operation, arguments);
    }

    fn exchange(&self, request: &Value) -> String {
        let (wrapper, replies) = &mut *self.line.lock().unwrap();
        let mut reply = String::new();
        if wrapper.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).is_ok() {
            replies.read_line(&mut reply).unwrap();
        }
        reply
    }
}

impl Drop for Referee {
    fn drop(&mut self) {
        end(&mut self.line.get_mut().unwrap().0);
    }
}

/// Something that the referee does in the background until this is dropped.
pub(crate) struct Job {
    referee: Arc<Referee>,
    pub(crate) id: u16,
}

impl Job {
    #[track_caller]
    pub(crate) fn start(referee: &Arc<Referee>, operation: &str, mut arguments: Value) -> Self {
        let id = referee.sandbox.serial();
        arguments["job"] = id.into();
        referee.tell(operation, arguments);
        Self { referee: referee.clone(), id }
    }

    #[track_caller]
    pub(crate) fn ask<T: DeserializeOwned>(&self, operation: &str, mut arguments: Value) -> T {
        arguments["job"] = self.id.into();
        self.referee.ask(operation, arguments)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.ask::<()>("end", json!({}));
        }
    }
}
