//! HTTP requests from the client host.

use serde_json::Value;

use crate::lab::Lab;
use crate::sandbox::{Host, Sandbox};

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl Lab {
    /// `None` if nothing answers.
    pub fn http(&self, method: &str, url: &str, body: Option<&Value>) -> Option<Response> {
        request(&self.sandbox, method, url, body)
    }
}

pub(crate) fn request(
    sandbox: &Sandbox,
    method: &str,
    url: &str,
    body: Option<&Value>,
) -> Option<Response> {
    let mut curl = sandbox.command(Host::Client, "curl");
    curl.args([
        "--disable",
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "60",
        "--write-out",
        "\n%{http_code}",
    ]);
    if let Some(body) = body {
        curl.args(["--header", "Content-Type: application/json", "--data-raw", &body.to_string()]);
    }
    let output = curl.args(["--request", method, url]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let (body, status) = text.rsplit_once('\n').expect("the lab needs curl");
    output
        .status
        .success()
        .then(|| Response { status: status.parse().unwrap(), body: body.to_owned() })
}

/// A loopback `HOST:PORT` that nothing else in this lab is given.
pub(crate) fn free_address(sandbox: &Sandbox) -> String {
    format!("127.0.0.1:{}", 20_000 + sandbox.serial())
}
