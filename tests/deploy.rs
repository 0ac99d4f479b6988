//! The files in `deploy/`. Each example's flyball is checked as a container would start it: in the
//! image's file system, with the example's own arguments, variables and volumes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use lab::run;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

/// The file system that the Containerfile ends with.
struct Image(TempDir);

impl Image {
    fn new() -> Self {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        run(Command::new("deploy/image-root").arg(env!("CARGO_BIN_EXE_flyball")).arg(root.path()));
        Self(root)
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// With `check` in the place of `run`.
    fn check(&self, arguments: &Value, variables: BTreeMap<&str, &str>) -> String {
        assert_eq!(arguments[0], "run");
        let mut command = Command::new("unshare");
        command.env_clear().envs(variables).args(["--map-user=65532", "--root"]).arg(self.0.path());
        run(command
            .args(["/usr/local/bin/flyball", "check"])
            .args(items(arguments).skip(1).map(text)))
    }

    /// Secrets are the operator's to make, so each key of one gets a made-up value.
    fn mount(&self, at: &str, volume: &Value, resources: &[Value]) {
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let is_it = |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["name"] == name;
            for (file, contents) in
                resources.iter().find(is_it).unwrap()["data"].as_object().unwrap()
            {
                self.write(&format!("{at}/{file}"), text(contents));
            }
        }
        for file in items(&volume["secret"]["items"]).map(|item| text(&item["path"])) {
            let authorities = fs::read(self.0.path().join("etc/ssl/certs/ca-certificates.crt"));
            let contents =
                if file.ends_with(".crt") { authorities.unwrap() } else { "word".into() };
            self.write(&format!("{at}/{file}"), contents);
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new("deploy").join(name)).unwrap()
}

fn documents(yaml: &str) -> Vec<Value> {
    let documents = serde_yaml_ng::Deserializer::from_str(yaml);
    documents.map(|document| Value::deserialize(document).unwrap()).collect()
}

/// What `flyball check` says in the flyball container of these Kubernetes resources.
fn check_pod(yaml: &str) -> String {
    let (image, resources) = (Image::new(), documents(yaml));
    let deployment = resources.iter().find(|it| it["kind"] == "Deployment").unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    let container = items(&pod["containers"]).find(|it| it["name"] == "flyball").unwrap();
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
        image.mount(text(&mount["mountPath"]), volume, &resources);
    }
    let variables = items(&container["env"]);
    let variables = variables.map(|it| (text(&it["name"]), it["value"].as_str().unwrap_or("word")));
    let said = image.check(&container["args"], variables.collect());
    let port = &container["ports"][0]["containerPort"];
    assert!(said.contains(&format!("0.0.0.0:{port}")), "the probes would not reach it:\n{said}");
    said
}

#[test]
fn the_sidecar_in_a_connect_pod_starts() {
    check_pod(&read("connect-sidecar.yaml"));
}

#[test]
#[ignore = "needs helm; .ci/run runs it"]
fn the_chart_starts_alone_and_beside_strimzi() {
    let render = |values: [&str; 2]| {
        run(Command::new("helm").args(["template", "flyball", "deploy/helm"]).args(values))
    };
    assert!(check_pod(&render(["--set", "bootstrapServer=kafka:9092"])).contains("kafka:9092"));
    assert!(check_pod(&render(["--values", "deploy/strimzi/values.yaml"])).contains("SCRAM"));
    assert!(documents(&read("strimzi/operators.yaml")).iter().all(|it| it["spec"].is_object()));
}

#[test]
fn the_compose_service_starts() {
    let (image, compose) = (Image::new(), documents(&read("compose.yaml")).remove(0));
    let service = &compose["services"]["flyball"];
    for config in items(&service["configs"]) {
        let file = text(&compose["configs"][text(&config["source"])]["file"]);
        image.write(text(&config["target"]), read(file));
    }
    let variables = service["environment"].as_object().unwrap().iter();
    // What Compose would fill in from the operator's shell is a broker's address.
    let filled = |value| Some(text(value)).filter(|it| !it.starts_with('$')).unwrap_or("k:9092");
    let variables = variables.map(|(name, value)| (name.as_str(), filled(value)));
    assert!(image.check(&service["command"], variables.collect()).contains("0.0.0.0:9469"));
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

#[test]
fn each_alert_has_a_test_and_links_to_its_runbook_entry() {
    let file = documents(&read("alerts.yml")).remove(0);
    let mut alerts = BTreeSet::new();
    for rule in items(&file["groups"][0]["rules"]).filter(|rule| rule["alert"].is_string()) {
        let name = text(&rule["alert"]);
        assert_eq!(
            rule["annotations"]["runbook"],
            format!("docs/runbook.md#{}", name.to_lowercase())
        );
        alerts.insert(name.to_owned());
    }
    assert_eq!(captures(r"(?m)^## (\w+)", &read("../docs/runbook.md")), alerts);
    assert_eq!(captures(r#"alertname="(\w+)""#, &read("alerts.test.yml")), alerts);
}

/// The rules' own tests make up their series, so they would pass with a name that is misspelt twice.
#[test]
fn the_alerts_read_only_metrics_that_are_served() {
    let metrics = |file| captures(r"\b(flyball_\w+)", &read(file));
    assert_eq!(&metrics("alerts.yml") - &metrics("../docs/metrics.md"), [].into());
}
