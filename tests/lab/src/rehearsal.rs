//! A class-data sharing archive, which spares each JVM from parsing Kafka's classes.
//!
//! A small lab, run once, shows which classes a broker, the referee and the stock tool load.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::cache::{cached, fingerprint};
use crate::cluster::Cluster;
use crate::java::{KAFKA_VERSION, class_path, files_in, plain_java};
use crate::load::LoadSpec;
use crate::network;
use crate::plan::Plan;
use crate::process::run;
use crate::sandbox::{ClientHost, Sandbox};
use crate::spec::ClusterSpec;
use crate::time::wait_until;

const ARCHIVE: &str = "kafka.jsa";

/// The JVM option that uses the archive, for JVMs on the jars of [`KAFKA_VERSION`].
pub(crate) static SHARE_CLASSES: LazyLock<String> = LazyLock::new(|| {
    let jvm = fingerprint(run(Command::new("java").arg("--version")));
    let folder = cached(&format!("classes-{KAFKA_VERSION}-{jvm}"), make_archive);
    format!("-XX:SharedArchiveFile={}", folder.join(ARCHIVE).display())
});

fn make_archive(folder: &Path) {
    rehearse(format!("-XX:DumpLoadedClassList={}/%p.list", folder.display()));
    fs::write(folder.join("classes"), merge(&files_in(folder))).unwrap();
    run(plain_java(&class_path(KAFKA_VERSION))
        .args([
            "-Xshare:dump",
            "-XX:SharedClassListFile=classes",
            &format!("-XX:SharedArchiveFile={ARCHIVE}"),
        ])
        .current_dir(folder));
}

fn rehearse(list_classes: String) {
    let sandbox = Arc::new(Sandbox::new(ClientHost::New, None));
    network::add_bridge(&sandbox);
    let kafka =
        Cluster::boot(&sandbox, 0, ClusterSpec::brokers(1).version(KAFKA_VERSION), &list_classes);
    kafka.wait_until_up();
    kafka.create_topic("rehearsal", &[[1]]);
    let load = kafka.produce(LoadSpec::new("rehearsal", 20.0));
    let _group = kafka.consume("rehearsal", "rehearsal", Duration::from_millis(100));
    kafka.stock_tool(&Plan::for_topic("rehearsal", &[[1]])).execute(&["--throttle", "1000000"]);
    kafka.throttles();
    kafka.logs(1);
    wait_until("the rehearsal has traffic", || {
        load.acknowledged() > 0 && !kafka.groups().is_empty()
    });
}

/// Joins class lists. Their ids clash, and the referee's classes are not in the jars.
fn merge(lists: &[PathBuf]) -> String {
    let text: String = lists.iter().map(|list| fs::read_to_string(list).unwrap()).collect();
    let mut seen = HashSet::new();
    let entries =
        text.lines().map(|line| line.split_once(" id: ").map_or(line, |(class, _)| class));
    entries
        .filter(|entry| !entry.contains("referee/") && seen.insert(*entry))
        .flat_map(|entry| [entry, "\n"])
        .collect()
}
