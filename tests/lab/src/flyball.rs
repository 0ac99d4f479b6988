//! The flyball binary, run on the client host as an operator would run it.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Deref;
use std::process::{Command, Stdio};

use crate::cluster::Cluster;
use crate::http::{self, Response};
use crate::lab::Lab;
use crate::process::Process;
use crate::time::{PATIENCE, wait_until};

/// A flyball command line in the making. Give the subcommand first.
pub struct FlyballCommand<'a> {
    lab: &'a Lab,
    command: Command,
    stdin: Stdio,
    listen: Option<String>,
}

/// A flyball process. Its log, signals and resource use are those of [`Process`].
pub struct Flyball {
    process: Process,
    listen: Option<String>,
}

impl Lab {
    /// `LAB_FLYBALL` names another binary to run in its place, such as an installed one.
    pub fn flyball(&self, built: impl AsRef<OsStr>) -> FlyballCommand<'_> {
        let binary = env::var_os("LAB_FLYBALL").unwrap_or_else(|| built.as_ref().into());
        FlyballCommand {
            lab: self,
            command: self.command(binary),
            stdin: Stdio::null(),
            listen: None,
        }
    }
}

impl FlyballCommand<'_> {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(key, value);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let file = self.lab.write(&format!("stdin-{}", self.lab.sandbox.serial()), input);
        self.stdin = File::open(file).unwrap().into();
        self
    }

    /// Adds `--bootstrap-server`.
    pub fn on(self, cluster: &Cluster) -> Self {
        self.args(["--bootstrap-server", &cluster.bootstrap()])
    }

    /// Adds `--listen` with a port of its own.
    pub fn listening(mut self) -> Self {
        let address = http::free_address(&self.lab.sandbox);
        self.listen = Some(address.clone());
        self.args(["--listen", &address])
    }

    pub fn start(mut self) -> Flyball {
        let process = Process::spawn(&self.lab.sandbox, "flyball", &mut self.command, self.stdin);
        Flyball { process, listen: self.listen }
    }

    /// Runs a short command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn succeed(self) -> String {
        let flyball = self.start();
        let status = flyball.wait_for_exit(PATIENCE);
        assert!(status.success(), "flyball ended with {status}");
        flyball.stdout()
    }
}

impl Flyball {
    pub fn address(&self) -> String {
        self.listen.clone().expect("start flyball with `listening()`")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    /// `None` if nothing answers.
    pub fn get(&self, path: &str) -> Option<Response> {
        http::request(&self.process.sandbox, "GET", &self.url(path), None)
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        wait_until("flyball is ready", || {
            assert!(self.is_running(), "flyball ended before it was ready");
            self.get("/readyz").is_some_and(|response| response.status == 200)
        });
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").expect("flyball serves no metrics").body)
    }
}

impl Deref for Flyball {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// One scrape, in Prometheus's text format.
#[derive(Debug)]
pub struct Metrics(pub(crate) String);

impl Metrics {
    /// The values of the series called `name` that have at least these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let has_label = |series: &str, (key, value): &(&str, &str)| {
            ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}={value:?}")))
        };
        (self.0.lines().filter_map(|line| line.rsplit_once(' ')))
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| has_label(series, label)))
            .map(|(_, value)| value.parse().unwrap())
            .collect()
    }

    pub fn series(&self) -> u64 {
        self.0.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).count() as u64
    }

    /// The sum of [`Self::values`], or `None` if there is no such series.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.values(name, labels).into_iter().reduce(|sum, value| sum + value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_matched_by_whole_names_and_labels() {
        let text = "# TYPE rate gauge\nrate{broker=\"1\",why=\"a b\"} 2\nrate{broker=\"11\"} 3\nrate_max 9\n";
        let metrics = Metrics(text.to_owned());
        assert_eq!(metrics.get("rate", &[]), Some(5.0));
        assert_eq!(metrics.get("rate", &[("why", "a b"), ("broker", "1")]), Some(2.0));
        assert_eq!(metrics.get("rate", &[("roker", "1")]), None);
    }
}
