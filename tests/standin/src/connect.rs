//! The REST API of a Connect cluster whose mirror connectors never change.

use axum::{Json, Router, routing::get};
use serde_json::{Map, Value, json};

use crate::server::{Cluster, listen};

const TASKS: usize = 4;

/// Serves a connector for each name and its partitions, and returns the URL.
pub fn serve(source: &Cluster, target: &Cluster, flows: Vec<(String, Vec<String>)>) -> String {
    let (mut routes, mut connectors) = (Router::new(), Map::new());
    for (name, partitions) in flows {
        let config = json!({
            "name": name,
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "source.cluster.alias": "A",
            "target.cluster.alias": "B",
            "source.cluster.bootstrap.servers": source.bootstrap(),
            "target.cluster.bootstrap.servers": target.bootstrap(),
            "topics": format!("{name}-.*"),
            "tasks.max": TASKS.to_string(),
        });
        let states = Value::from_iter((0..TASKS).map(|id| json!({"id": id, "state": "RUNNING"})));
        let tasks = Value::from_iter((0..TASKS).map(|task| {
            let assigned = Vec::from_iter(partitions.iter().skip(task).step_by(TASKS).cloned());
            json!({"id": {"task": task}, "config": {"task.assigned.partitions": assigned.join(",")}})
        }));
        routes = routes.route(&format!("/connectors/{name}/tasks"), get(Json(tasks)));
        connectors.insert(name, json!({"info": {"config": config}, "status": {"tasks": states}}));
    }
    let routes = routes.route("/connectors", get(Json(connectors)));
    format!("http://127.0.0.1:{}", listen(|listener| axum::serve(listener, routes).into_future()))
}
