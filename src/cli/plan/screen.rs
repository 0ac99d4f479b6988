//! Shows a plan's progress: bars on a terminal, and a line now and then elsewhere.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IsTerminal},
    mem,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::{
    cli::print,
    clock,
    plan::journal::PlanId,
    report::{Instance, PlanStatus, Status, printable},
    units::{Moment, Reading},
};

const LINE_INTERVAL: Duration = Duration::from_secs(10);
/// An ETA close to the deadline keeps crossing it.
const VERDICT_INTERVAL: Duration = Duration::from_secs(20);

/// A plan goes on when its output is closed, so failures to print are ignored.
pub struct Screen {
    /// Hidden unless standard output is a terminal.
    bars: MultiProgress,
    bytes: ProgressBar,
    moves: ProgressBar,
    last_line: Option<Moment>,
    told_late: Option<Reading<bool>>,
    /// What was last said about each subject.
    told: BTreeMap<&'static str, String>,
    notices: BTreeSet<String>,
}

impl Screen {
    pub fn new() -> Self {
        let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let style = ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}");
        let style = style.expect("the template is valid");
        let bar = || bars.add(ProgressBar::no_length().with_style(style.clone()));
        let (told, notices) = Default::default();
        Self { bytes: bar(), moves: bar(), bars, last_line: None, told_late: None, told, notices }
    }

    pub fn show(&mut self, status: &Status, id: &PlanId) {
        let Instance { name, overrides, alerts, .. } = &status.instance;
        self.tell("owner", name, || format!("running in {name}"));
        let overrides = overrides.iter().map(|set| format!("override: {set}"));
        let notices =
            overrides.chain(alerts.iter().map(|alert| format!("alert: {alert}"))).collect();
        let before = mem::replace(&mut self.notices, notices);
        self.notices.difference(&before).for_each(|notice| self.say(notice));
        if let Some(plan) = status.plan.as_ref().filter(|plan| plan.id == id.as_str()) {
            self.show_plan(plan);
        }
    }

    fn show_plan(&mut self, plan: &PlanStatus) {
        self.tell("limits", &plan.limits(), || format!("limits: {}", plan.limits()));
        let (now, late) = (clock::now(), plan.seconds_late.is_some());
        let is_news =
            |told: Reading<bool>| told.value != late && now.since(told.at) >= VERDICT_INTERVAL;
        if let Some(verdict) = plan.verdict().filter(|_| self.told_late.is_none_or(is_news)) {
            self.told_late = Some(Reading { at: now, value: late });
            self.say(&verdict);
        }
        match &plan.hold {
            Some(hold) => self.tell("hold", &hold.kind, || hold.text.clone()),
            None if self.told.remove("hold").is_some() => self.say("going on"),
            None => {}
        }

        if io::stdout().is_terminal() {
            let ended = (plan.moves.done + plan.moves.failed) as u64;
            draw(&self.bytes, plan.copied.0, plan.copied.0 + plan.remaining.0, plan.pace());
            draw(&self.moves, ended, plan.moves.total() as u64, plan.moves.to_string());
        } else if self.last_line.is_none_or(|at| now.since(at) >= LINE_INTERVAL) {
            self.last_line = Some(now);
            self.say(&format!("{}; {}", plan.moves, plan.pace()));
        }
    }

    /// Says something of a subject when its state has changed.
    fn tell(&mut self, subject: &'static str, state: &str, line: impl FnOnce() -> String) {
        if self.told.insert(subject, state.into()).is_none_or(|before| before != state) {
            self.say(&line());
        }
    }

    fn say(&self, line: &str) {
        self.bars.suspend(|| _ = print(printable(line)));
    }

    /// Takes the bars away until the next [`Self::show`].
    pub fn clear(&self) {
        _ = self.bars.clear();
    }
}

fn draw(bar: &ProgressBar, done: u64, total: u64, text: String) {
    bar.set_length(total);
    bar.set_position(done);
    bar.set_message(text);
}
