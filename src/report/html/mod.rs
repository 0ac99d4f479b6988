//! The live page and the report. Both are one document, with no script and nothing to load.

mod account;
mod axis;
pub mod chart;
mod live;
mod tables;
mod timeline;

use std::sync::LazyLock;

pub use account::report;
use jiff::{Timestamp, tz::TimeZone};
pub use live::page;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::glance::Answer;
use crate::units::Bytes;

const CHART_STYLE: &str = include_str!("chart.css");
const STYLE: &str = concat!(include_str!("chart.css"), include_str!("page.css"));

/// The Content-Security-Policy: it admits the one style sheet, by its hash, and the empty icon.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = openssl::base64::encode_block(&openssl::sha::sha256(STYLE.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; base-uri 'none'; \
         form-action 'none'"
    )
});

/// `reload` is in seconds.
fn document(title: &str, reload: Option<u32>, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(*POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if let Some(seconds) = reload { meta http-equiv="refresh" content=(seconds); }
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

/// `progress` is what has been copied, and what remains.
fn card(question: &str, answer: &Answer, progress: Option<(Bytes, Bytes)>) -> Markup {
    html! {
        section.card.(answer.tone) {
            h2 { (question) }
            p.headline.long[answer.headline.len() > 24] { (answer.headline) }
            @if let Some((copied, remaining)) = progress {
                progress value=(copied.0) max=((copied + remaining).0.max(1)) {}
            }
            @for detail in &answer.details { p { (detail) } }
        }
    }
}

/// On this machine's clock.
fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        model::Reason,
        report::{
            Account, Status,
            chronicle::Chronicler,
            example,
            live::{Backdrop, Live, Options},
        },
        state::View,
    };

    /// Appends markup to every name and sentence.
    fn taint(json: &mut Value) {
        match json {
            Value::String(text)
                if !["moves", "active", "pause", "normal", "ratio"].contains(&&**text)
                    && !text.ends_with('Z') =>
            {
                text.push_str("\"><i>");
            }
            Value::Array(items) => items.iter_mut().for_each(taint),
            Value::Object(fields) => fields.values_mut().for_each(taint),
            _ => {}
        }
    }

    #[test]
    fn every_name_stays_text_in_the_page_and_the_report() {
        let mut json = serde_json::to_value(example::status(Reason::Emergency)).unwrap();
        taint(&mut json);
        let mut status: Status = serde_json::from_value(json).unwrap();
        status.flows = status.flows.into_values().map(|flow| ("\"><i>".into(), flow)).collect();
        let mut backdrop = Backdrop::default();
        backdrop.history.record(&status);
        let options = Options::default();
        let live = page(&Live::new(status.clone().into(), &backdrop, &options), &options);

        status.plan = None;
        let (mut chronicler, mut view) = (Chronicler::new(&status), View::default());
        chronicler.observe(&status, &view).unwrap();
        view.apply(&chronicler.changes(&view, true).unwrap());
        let report = report(&Account::all(&view).unwrap()[0], &"<i>".into());
        for page in [live, report] {
            assert!(page.matches("&lt;i&gt;").count() > 5 && !page.contains("<i>"), "{page}");
        }
    }
}
