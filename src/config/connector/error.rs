//! Why a file or a connector gives no flow that can be governed.

use std::path::PathBuf;

use crate::{config::properties, kafka::EndpointError, model::FlowId};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} has no `clusters`: it is not a MirrorMaker 2 file (for Connect, use --connect-url)"
    )]
    NoClusters(PathBuf),
    #[error("{0} is a Kubernetes resource: give its Connect cluster's address as --connect-url")]
    Manifest(PathBuf),
    #[error("{0} enables no flow: expected a line such as `A->B.enabled = true`, with no quotes")]
    NoFlows(PathBuf),
    #[error("flow {flow}: {key} is {value:?}, and not a whole number")]
    Number { flow: FlowId, key: &'static str, value: String },
    #[error("flow {flow}: cannot use its {side} cluster: {cause}")]
    Cluster { flow: FlowId, side: &'static str, cause: EndpointError },
    #[error("flow {flow}: its {side} cluster has no bootstrap.servers")]
    NoServers { flow: FlowId, side: &'static str },
    #[error("flow {0}: its lag cannot be measured while emit.offset-syncs.enabled is false")]
    NoSyncs(FlowId),
    #[error(
        "flow {flow}: only the worker can resolve its {side}'s {key}: set {side}-command-config"
    )]
    Unresolved { flow: FlowId, side: &'static str, key: String },
    #[error(transparent)]
    Properties(#[from] properties::Error),
}

impl Error {
    /// Whether the flow itself is understood, and only the way into a cluster is not.
    pub fn is_of_access(&self) -> bool {
        matches!(self, Self::Cluster { .. } | Self::Properties(_))
    }
}
