//! `flyball split`: a quota cannot tell a connector's topics apart, but two connectors can have two.

use itertools::Itertools;
use serde_json::json;

use super::{Failure, SidecarFlags, print};
use crate::{
    config::{Definition, Properties, Runtime, connector::DEFAULT_EXCLUDE},
    sense::mirror::Discovery,
};

const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorSourceConnector";
const CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";
/// The ends of keys whose values are never secret. Any other's might be.
const SHOWN: [&str; 22] = [
    "name",
    "class",
    "converter",
    "alias",
    "servers",
    "protocol",
    "mechanism",
    "location",
    "type",
    "topics",
    "exclude",
    "enabled",
    "max",
    "factor",
    "separator",
    "seconds",
    "ms",
    "bytes",
    "size",
    "level",
    "tolerance",
    "client.id",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A flow that has critical-topics in the configuration, such as 'A->B'
    flow: String,
    #[command(flatten)]
    flags: SidecarFlags,
}

pub async fn run(Args { flow, flags }: &Args) -> Result<(), Failure> {
    let flows = Discovery::new(&flags.load()?).map_err(Failure::bad_input)?.refresh().await;
    let Some(found) = flows.found.get(flow.as_str()) else {
        let known = flows.found.keys().map(|id| id.as_str()).collect_vec();
        return Err(match flows.troubles.first() {
            Some(trouble) => Failure::failed(trouble.as_str()),
            None => Failure::bad_input(format!("{flow:?} is not among the flows, {known:?}")),
        });
    };
    if found.definition.settings.critical_topics.is_empty() {
        return Err(Failure::bad_input(format!("set critical-topics under [flows.{flow:?}]")));
    }
    let [critical, rest] = halves(&found.definition);
    print(format_args!(
        "The critical topics:\n{:#}\n\nThe rest:\n{:#}\n\n{}",
        json!({ "name": critical["name"], "initial_state": "STOPPED", "config": critical }),
        json!({ "name": rest["name"], "config": rest }),
        steps(&found.definition, &critical["name"]),
    ))
}

/// The rest keeps the connector's name, and so its offsets.
fn halves(definition: &Definition) -> [Properties; 2] {
    let mut rest = Properties::new();
    for (key, value) in &definition.connector {
        let shown = SHOWN.iter().any(|end| key == end || key.ends_with(&format!(".{end}")));
        rest.insert(key.clone(), if shown { value } else { "(copy from the original)" }.into());
    }
    rest.insert("name".into(), definition.connector_name().into());
    rest.insert("connector.class".into(), CLASS.into());
    if definition.runtime != Runtime::Connect {
        rest.extend(["key.converter", "value.converter"].map(|key| (key.into(), CONVERTER.into())));
    }
    let wanted = definition.settings.critical_topics.texts().join("|");
    let topics = match rest.get("topics").filter(|all| *all != ".*") {
        Some(all) => format!("(?=(?:{})$)(?:{wanted})", all.split(',').map(str::trim).join("|")),
        None => wanted.clone(),
    };
    let mut critical = rest.clone();
    critical.insert("name".into(), format!("{}-critical", definition.connector_name()));
    critical.insert("topics".into(), topics);
    critical.insert("heartbeats.replication.enabled".into(), "false".into());
    critical.remove("producer.override.client.id");
    *rest.entry("topics.exclude".into()).or_insert(DEFAULT_EXCLUDE.into()) +=
        &format!(", {wanted}");
    [critical, rest]
}

fn steps(definition: &Definition, critical: &str) -> String {
    let name = definition.connector_name();
    let first = match &definition.runtime {
        Runtime::Connect => format!("PUT /connectors/{name}/stop, which commits its offsets."),
        Runtime::Dedicated { .. } => format!(
            "Dedicated mode runs one connector a flow, so move to Connect. Stop MirrorMaker, start \
             Connect with MirrorMaker's\n   offsets topic (mm2-offsets.SOURCE.internal) as \
             offset.storage.topic, and create {name} stopped."
        ),
    };
    format!(
        "To keep the offsets (Kafka 3.7 or later):\n\
         1. {first}\n\
         2. POST the first definition to /connectors. It starts stopped.\n\
         3. GET /connectors/{name}/offsets, and PATCH that reply to /connectors/{critical}/offsets.\n\
         4. PUT the second definition's config to /connectors/{name}/config.\n\
         5. PUT /connectors/NAME/resume for both, and set priority = \"critical\" under \
         [flows.{critical:?}]."
    )
}
