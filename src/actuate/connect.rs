//! Changes connectors' `tasks.max` through Connect, beside the tick loop.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{FutureExt, future::join_all};
use reqwest::Method;
use serde_json::{Map, Value};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    clock,
    model::FlowId,
    sense::mirror::{Connect, json},
    units::Moment,
    web::HttpError,
};

/// A change restarts tasks and takes a moment to show, so it is not repeated sooner.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct TaskSetter {
    attempts: BTreeMap<FlowId, Attempt>,
}

#[derive(Debug)]
struct Attempt {
    at: Moment,
    running: Option<AbortOnDropHandle<Result<(), HttpError>>>,
    failure: Option<HttpError>,
}

impl TaskSetter {
    /// `wanted` has the connectors whose `tasks.max` is not yet what it should be.
    pub fn pursue(&mut self, wanted: BTreeMap<FlowId, (Connect, u32)>) {
        for attempt in self.attempts.values_mut() {
            if let Some(ended) = attempt.running.take_if(|task| task.is_finished()) {
                attempt.failure = ended.now_or_never().and_then(|outcome| outcome.ok()?.err());
            }
        }
        self.attempts.retain(|id, attempt| attempt.running.is_some() || wanted.contains_key(id));
        for (id, (connect, tasks)) in wanted {
            let last = self.attempts.get_mut(&id);
            if last.as_ref().is_none_or(|last| clock::now().since(last.at) >= RETRY) {
                let failure = last.and_then(|last| last.failure.take());
                let running =
                    Some(AbortOnDropHandle::new(tokio::spawn(set(connect, id.clone(), tasks))));
                self.attempts.insert(id, Attempt { at: clock::now(), running, failure });
            }
        }
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.attempts.iter().filter_map(|(id, attempt)| {
            Some(format!("cannot change tasks.max of {id}: {}", attempt.failure.as_ref()?))
        })
    }

    pub async fn finish(self) {
        join_all(self.attempts.into_values().filter_map(|attempt| attempt.running)).await;
    }
}

/// PATCH needs Kafka 3.8, so the whole configuration is read afresh and put back.
async fn set(connect: Connect, name: FlowId, tasks: u32) -> Result<(), HttpError> {
    let request = |method| connect.config_request(method, name.as_str());
    let mut config: Map<String, Value> = json(request(Method::GET)?).await?;
    config.insert("tasks.max".into(), tasks.to_string().into());
    json::<Value>(request(Method::PUT)?.json(&config)).await.map(drop)
}
