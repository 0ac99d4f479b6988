//! Posts news to a webhook. The tick only queues it, so a dead endpoint delays nothing.

mod herald;

use std::{iter::from_fn, time::Duration};

pub use herald::Herald;
use itertools::Itertools;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::printable;
use crate::{config, web};

/// News that comes sooner than this after a message waits, and shares the next.
const MESSAGES_APART: Duration = Duration::from_secs(10);
/// The waits before each further attempt.
const RETRIES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(10), Duration::from_secs(60)];
const QUEUED: usize = 1000;
const LINES_SHOWN: usize = 15;

pub struct Webhook {
    queue: mpsc::Sender<Post>,
    hurry: CancellationToken,
    task: AbortOnDropHandle<()>,
}

/// The `webhook-url` setting in force, and a line of news.
type Post = (SecretString, String);

impl Webhook {
    pub fn start() -> Self {
        let (queue, queued) = mpsc::channel(QUEUED);
        let hurry = CancellationToken::new();
        let task = AbortOnDropHandle::new(tokio::spawn(deliver(queued, hurry.clone())));
        Self { queue, hurry, task }
    }

    pub fn send(&self, url: &SecretString, news: impl IntoIterator<Item = String>) {
        if news.into_iter().try_for_each(|line| self.queue.try_send((url.clone(), line))).is_err() {
            tracing::warn!("the webhook is too far behind, so it misses some news");
        }
    }

    /// Sends what is queued without the usual pause.
    pub async fn finish(self) {
        self.hurry.cancel();
        drop(self.queue);
        _ = self.task.await;
    }
}

async fn deliver(mut queued: mpsc::Receiver<Post>, hurry: CancellationToken) {
    while let Some((url, first)) = queued.recv().await {
        let others = from_fn(|| queued.try_recv().ok()).map(|(_, line)| line);
        let message = message(&[first].into_iter().chain(others).collect_vec());
        let mut retries = RETRIES.into_iter();
        while let Err(cause) = post(&url, &message).await {
            let retry = retries.next();
            let next = if retry.is_some() { "retrying" } else { "giving up" };
            tracing::warn!("the webhook took no message ({cause}): {next}");
            let Some(wait) = retry else { break };
            sleep(wait).await;
        }
        hurry.run_until_cancelled(sleep(MESSAGES_APART)).await;
    }
}

async fn post(url: &SecretString, message: &Value) -> Result<(), String> {
    let url = config::webhook_url(url).map_err(|error| error.to_string())?;
    let posted = async { web::body(web::builder().build()?.post(url).json(message)).await };
    posted.await.map(drop).map_err(|error| error.to_string())
}

/// Slack reads `<…>` as a link or a mention even when its formatting is off.
fn message(news: &[String]) -> Value {
    let more = news.get(LINES_SHOWN..).filter(|more| !more.is_empty());
    let more = more.map(|more| format!("and {} more: see flyball status", more.len()));
    let text = news.iter().take(LINES_SHOWN).chain(&more).map(|line| printable(line)).join("\n");
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false})
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    };

    use axum::{Json, Router, http::StatusCode, routing::post};

    use super::*;

    #[tokio::test]
    async fn a_burst_is_one_message_of_plain_text_and_a_refused_one_is_sent_again() {
        let (keep, mut kept) = mpsc::unbounded_channel();
        let refused = Arc::new(AtomicBool::new(false));
        let receive = async move |Json(message): Json<Value>| {
            if !refused.swap(true, Ordering::Relaxed) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            keep.send(message).unwrap();
            StatusCode::OK
        };
        let url = web::serve(Router::new().route("/", post(receive))).await.to_string().into();

        let webhook = Webhook::start();
        webhook.send(&url, (0..100).map(|n| format!("<!channel> A->B &\n{n}")));
        let message = kept.recv().await.unwrap();
        let lines = message["text"].as_str().unwrap().lines().collect_vec();
        assert_eq!(lines[0], "&lt;!channel&gt; A-&gt;B &amp;\u{fffd}0");
        assert_eq!(lines[LINES_SHOWN..], ["and 85 more: see flyball status"]);
        assert_eq!(message["mrkdwn"], false);

        webhook.send(&url, ["last".into()]);
        webhook.finish().await;
        assert_eq!(kept.try_recv().unwrap()["text"], "last");
    }
}
