//! Kafka's jars, the lab's own Java classes, and JVMs that start cheaply.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::cached;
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
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    // The optimising compiler and the verifier cost more than they return in a short life.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    // These would write to /tmp, and to the referee's standard output.
    "-XX:-UsePerfData",
    "-Xlog:disable",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
];

/// A class path to start JVMs from.
pub(crate) struct Java {
    class_path: String,
}

impl Java {
    pub(crate) fn kafka(version: &str) -> Self {
        Self { class_path: fetch("broker", version) }
    }

    pub(crate) fn mirror() -> Self {
        Self { class_path: fetch("mirror", MIRROR_VERSION) }
    }

    pub(crate) fn referee() -> Self {
        let kafka = Self::kafka(KAFKA_VERSION);
        Self {
            class_path: format!("{}:{}", kafka.class_path, compile(&kafka.class_path).display()),
        }
    }

    /// A `java` command that lacks only further options, the main class and its arguments.
    pub(crate) fn command(&self, sandbox: &Sandbox, host: Host) -> Command {
        let mut java = sandbox.command(host, "java");
        java.args(JVM_OPTIONS)
            .arg(format!("-Djava.io.tmpdir={FILES}"))
            .args(["-cp", &self.class_path]);
        java
    }
}

/// Downloads whatever a lab of these broker versions might need.
pub(crate) fn fetch_all<'a>(versions: impl Iterator<Item = &'a str>) {
    fetch("mirror", MIRROR_VERSION);
    for version in versions.chain([KAFKA_VERSION]) {
        fetch("broker", version);
    }
}

/// The option that sets the log level of one logger, or of all.
pub(crate) fn log_level(logger: Option<&str>, level: &str) -> String {
    let key = logger.map_or("defaultLogLevel".to_owned(), |logger| format!("log.{logger}"));
    format!("-Dorg.slf4j.simpleLogger.{key}={level}")
}

/// A controller's freshly formatted log directory. Only its `meta.properties` is particular to a cluster.
pub(crate) fn formatted_storage(version: &str) -> PathBuf {
    let folder = cached(&format!("storage-{version}"), |folder| {
        let settings = "process.roles=controller\nnode.id=1\ncontroller.quorum.voters=1@localhost:9093\n\
                        controller.listener.names=CONTROLLER\nlisteners=CONTROLLER://localhost:9093\nlog.dirs=data";
        fs::write(folder.join("server.properties"), settings).unwrap();
        let mut java = Command::new("java");
        java.current_dir(folder).args(JVM_OPTIONS).args([
            "-cp",
            &fetch("broker", version),
            "kafka.tools.StorageTool",
        ]);
        run(java.args([
            "format",
            "--config",
            "server.properties",
            "--cluster-id",
            "flyball-lab-template-w",
        ]));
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
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut hasher));
    cached(&format!("referee-{:016x}", hasher.finish()), |folder| {
        let options =
            ["--release", "17", "-proc:none", "-Xlint:all", "-Werror", "-cp", class_path, "-d"];
        run(Command::new("javac").args(options).arg(folder).args(&sources));
    })
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}
