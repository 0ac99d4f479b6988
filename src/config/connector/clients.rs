//! The clients that a connector makes: their settings, and who the brokers take them for.

use std::path::Path;

use super::{
    Error, Runtime,
    keys::{is, layered, number, starting_with, under},
};
use crate::{
    config::{FlowSettings, Properties, properties},
    kafka::{Endpoint, EndpointError, jaas},
    model::{ClientId, FetchOnly, FlowId, Identity},
};

/// The starts of the only settings that a client takes from its cluster's (`CLIENT_CONFIG_DEF`).
pub const CLIENT: [&str; 4] = ["bootstrap.servers", "security.protocol", "ssl.", "sasl."];

/// flyball connects as the connector's admin client does, unless it is given a file of its own.
pub fn endpoint(
    id: &FlowId,
    side: &'static str,
    connector: &Properties,
    own: Option<&Path>,
) -> Result<Endpoint, Error> {
    let theirs =
        layered(connector, &[&format!("{side}.cluster."), "admin.", &format!("{side}.admin.")]);
    let client = match own {
        Some(path) => {
            let servers = theirs.into_iter().filter(|(key, _)| key == "bootstrap.servers");
            servers.chain(properties::load(path)?).collect()
        }
        None => match theirs.iter().find(|(_, value)| value.contains("${")) {
            Some((key, _)) => {
                return Err(Error::Unresolved { flow: id.clone(), side, key: key.clone() });
            }
            None => theirs,
        },
    };
    let refuse = |cause| match cause {
        EndpointError::NoServers => Error::NoServers { flow: id.clone(), side },
        cause => Error::Cluster { flow: id.clone(), side, cause },
    };
    Ok(Endpoint::from_properties(&client, None).map_err(refuse)?.following(own))
}

pub fn is_transactional(worker: &Properties) -> bool {
    worker.get("exactly.once.source.support").is_some_and(|it| it == "enabled")
}

pub fn consumer(connector: &Properties) -> Properties {
    let mut client = starting_with(&under(connector, "source.cluster."), &CLIENT);
    client.extend(layered(connector, &["consumer.", "source.consumer."]));
    client
}

pub fn producer(connector: &Properties, worker: &Properties) -> Properties {
    let mut client = starting_with(&under(connector, "target.cluster."), &CLIENT);
    client.extend(under(worker, "producer."));
    client.extend(under(connector, "producer.override."));
    if is_transactional(worker) {
        client.insert("enable.idempotence".into(), "true".into());
    }
    client
}

pub fn producer_identity(client: &Properties, name: &str, settings: &FlowSettings) -> Identity {
    let per_task =
        ClientId::PerTask { before: format!("connector-producer-{name}-"), after: String::new() };
    let shared = client.get("client.id").or(settings.producer_client_id.as_ref());
    Identity {
        user: settings.target_user.clone().or_else(|| user(client)),
        client_id: shared.cloned().map_or(per_task, ClientId::Shared),
    }
}

pub fn consumer_identity(
    client: &Properties,
    pair: &str,
    name: &str,
    settings: &FlowSettings,
) -> Identity {
    let prefix = client.get("client.id").map(|id| format!("{id}|")).unwrap_or_default();
    let (before, after) = (format!("{prefix}{pair}|{name}-"), "|replication-consumer".into());
    Identity {
        user: settings.source_user.clone().or_else(|| user(client)),
        client_id: ClientId::PerTask { before, after },
    }
}

fn user(client: &Properties) -> Option<String> {
    match client.get("security.protocol").map(|protocol| protocol.to_uppercase()).as_deref() {
        None | Some("PLAINTEXT") => Some("ANONYMOUS".into()),
        Some("SSL") => None,
        Some(_) => jaas::options(client.get("sasl.jaas.config")?).ok()?.remove("username"),
    }
}

pub fn fetch_only(
    id: &FlowId,
    connector: &Properties,
    client: &Properties,
    runtime: &Runtime,
) -> Result<Option<FetchOnly>, Error> {
    let expires = number(id, client, "delivery.timeout.ms", i32::MAX)? < i32::MAX;
    // In dedicated mode an override applies to the heartbeat connector too.
    let heartbeats =
        *runtime != Runtime::Connect && !is(connector, "emit.heartbeats.enabled", "false");
    Ok(if expires && is(connector, "errors.tolerance", "all") {
        Some(FetchOnly::DropsRecords)
    } else {
        (heartbeats && client.contains_key("client.id"))
            .then_some(FetchOnly::SharesIdWithHeartbeats)
    })
}
