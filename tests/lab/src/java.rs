//! Kafka's jars, the lab's own Java classes, and JVMs that start cheaply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::{cached, fingerprint};
use crate::process::run;
use crate::sandbox::{FILES, Host, Sandbox};

/// The brokers' default version, and always that of the referee and the stock tool.
pub(crate) const KAFKA_VERSION: &str = "4.4.0";
/// The newest version whose `connect-mirror` resolves from Maven Central.
const MIRROR_VERSION: &str = "4.1.0";

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java");

const JVM_OPTIONS: &[&str] = &[
    "-Xms256m",
    "-Xmx768m",
    // The cheapest collector, with pauses kept to a few milliseconds by a small young generation.
    "-XX:+UseSerialGC",
    "-Xmn64m",
    "-XX:+UseTransparentHugePages",
    // The optimising compiler and the verifier cost more than they return in a short life.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    // These would write to /tmp, and to the referee's standard output.
    "-XX:-UsePerfData",
    "-Xlog:disable",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
];

const TEMPLATE_CONTROLLER: &str = "\
process.roles=controller
node.id=1
controller.quorum.voters=1@localhost:9093
controller.listener.names=CONTROLLER
listeners=CONTROLLER://localhost:9093
log.dirs=data
";

/// A class path to start JVMs from.
pub(crate) struct Java {
    class_path: String,
    class_sharing: Option<String>,
}

impl Java {
    /// `class_sharing` is the option that uses, or prepares, the default version's class archive.
    pub(crate) fn kafka(version: &str, class_sharing: &str) -> Self {
        let class_sharing = (version == KAFKA_VERSION).then(|| class_sharing.to_owned());
        Self { class_path: class_path(version), class_sharing }
    }

    pub(crate) fn mirror() -> Self {
        Self { class_path: fetch("mirror", MIRROR_VERSION), class_sharing: None }
    }

    pub(crate) fn referee(class_sharing: &str) -> Self {
        let kafka = Self::kafka(KAFKA_VERSION, class_sharing);
        let classes = compile(&kafka.class_path);
        Self { class_path: format!("{}:{}", kafka.class_path, classes.display()), ..kafka }
    }

    /// A `java` command that lacks only further options, the main class and its arguments.
    pub(crate) fn command(&self, sandbox: &Sandbox, host: Host) -> Command {
        let mut java = sandbox.command(host, "java");
        java.args(JVM_OPTIONS).args(&self.class_sharing);
        java.args([&format!("-Djava.io.tmpdir={FILES}"), "-cp", &self.class_path]);
        java
    }
}

/// A `java` command outside any lab.
pub(crate) fn plain_java(class_path: &str) -> Command {
    let mut java = Command::new("java");
    java.args(JVM_OPTIONS).args(["-cp", class_path]);
    java
}

/// The jars of a broker and its tools.
pub(crate) fn class_path(version: &str) -> String {
    fetch("broker", version)
}

/// The Java agent that serves JMX as Prometheus metrics.
pub(crate) fn exporter_jar() -> PathBuf {
    Path::new(&fetch("exporter", MIRROR_VERSION))
        .with_file_name("jmx_prometheus_javaagent-1.0.1.jar")
}

/// A worker's jars, and the one that asks its REST clients for a password.
pub(crate) fn basic_auth_class_path() -> String {
    let extension = format!("connect-basic-auth-extension-{MIRROR_VERSION}.jar");
    let extension = Path::new(&fetch("basic-auth", MIRROR_VERSION)).with_file_name(extension);
    format!("{}:{}", fetch("mirror", MIRROR_VERSION), extension.display())
}

/// Downloads whatever a lab of these broker versions might need.
pub(crate) fn fetch_all<'a>(versions: impl Iterator<Item = &'a str>) {
    fetch("mirror", MIRROR_VERSION);
    for version in versions.chain([KAFKA_VERSION]) {
        class_path(version);
    }
}

/// The option that sets the log level of one logger, or of all.
pub(crate) fn log_level(logger: Option<&str>, level: &str) -> String {
    let key = logger.map_or("defaultLogLevel".to_owned(), |logger| format!("log.{logger}"));
    format!("-Dorg.slf4j.simpleLogger.{key}={level}")
}

/// A controller's freshly formatted log directory. Only its `meta.properties` is particular to a
/// cluster.
pub(crate) fn formatted_storage(version: &str) -> PathBuf {
    let folder = cached(&format!("storage-{version}"), |folder| {
        fs::write(folder.join("server.properties"), TEMPLATE_CONTROLLER).unwrap();
        run(plain_java(&class_path(version))
            .args(["kafka.tools.StorageTool", "format", "--config", "server.properties"])
            .args(["--cluster-id", "flyball-lab-template-w"])
            .current_dir(folder));
    });
    folder.join("data")
}

/// The class path of one of `pom.xml`'s profiles.
fn fetch(profile: &str, version: &str) -> String {
    let folder = cached(&format!("{profile}-{version}"), |folder| {
        eprintln!("lab: fetching the {profile} jars of Kafka {version} with Maven");
        run(Command::new("mvn")
            .args([
                "--batch-mode",
                "--quiet",
                "--file",
                &format!("{SOURCES}/pom.xml"),
                "--activate-profiles",
                profile,
            ])
            .args([
                "dependency:copy-dependencies",
                "-DincludeScope=runtime",
                &format!("-Dkafka.version={version}"),
            ])
            // Kafka 3 brings a second logger.
            .arg("-DexcludeArtifactIds=slf4j-reload4j,slf4j-log4j12")
            .arg(format!("-DoutputDirectory={}", folder.display())));
    });
    format!("{}/*", folder.display())
}

/// Compiles the referee. Any lint warning is an error.
fn compile(class_path: &str) -> PathBuf {
    let sources = files_in(&Path::new(SOURCES).join("referee"));
    let texts: Vec<_> = sources.iter().map(|source| fs::read(source).unwrap()).collect();
    cached(&format!("referee-{}", fingerprint(texts)), |folder| {
        let options =
            ["--release", "17", "-proc:none", "-Xlint:all", "-Werror", "-cp", class_path, "-d"];
        run(Command::new("javac").args(options).arg(folder).args(&sources));
    })
}

pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_referee_compiles_without_a_lint_warning() {
        assert!(compile(&class_path(KAFKA_VERSION)).join("referee/Referee.class").exists());
    }
}
