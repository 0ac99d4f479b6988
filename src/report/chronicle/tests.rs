use itertools::Itertools;

use super::*;
use crate::{
    model::Reason,
    plan::journal::{Plan, SCOPE, Summary},
    report::example,
    state::{Batch, View},
};

/// An owner, and the topic that it writes to.
struct Desk {
    status: Status,
    chronicler: Chronicler,
    view: View,
    written: Vec<usize>,
}

impl Desk {
    fn new() -> Self {
        let mut status = example::status(Reason::Steering);
        (status.plan, status.instance.overrides, status.instance.alerts) = Default::default();
        Self {
            chronicler: Chronicler::new(&status),
            status,
            view: View::default(),
            written: vec![],
        }
    }

    fn copy(&mut self, seconds: u64, reason: Reason) {
        self.status.moves = example::status(reason).moves;
        self.pass(seconds, Bytes::mb(10));
    }

    fn rest(&mut self, seconds: u64) {
        self.status.moves.clear();
        self.pass(seconds, Bytes::ZERO);
    }

    fn pass(&mut self, seconds: u64, each: Bytes) {
        for _ in 0..seconds {
            self.status.at += Duration::from_secs(1);
            self.status.copied += each;
            self.chronicler.observe(&self.status, &self.view).unwrap();
            let batch = self.chronicler.changes(&self.view, false).unwrap();
            self.written.extend(batch.records().map(|(_, value)| value.map_or(0, |it| it.len())));
            self.view.apply(&batch);
        }
    }

    fn hand_over(&mut self, after_seconds: u64) {
        self.status.at += Duration::from_secs(after_seconds);
        (self.status.instance.name, self.status.copied) = ("two".into(), Bytes::ZERO);
        self.chronicler = Chronicler::new(&self.status);
    }

    fn accounts(&self) -> Vec<Account> {
        Account::all(&self.view).unwrap()
    }
}

fn reasons(account: &Account) -> Vec<String> {
    let events = &account.record.as_ref().unwrap().timeline.log.events;
    events.iter().map(|event| event.reason.text.clone()).collect()
}

#[test]
fn batches_of_another_tool_make_one_account() {
    let mut desk = Desk::new();
    desk.copy(30, Reason::Steering);
    desk.rest(20);
    desk.copy(10, Reason::IsrShrank);
    assert_eq!(desk.accounts()[0].outcome, Outcome::Running);
    desk.status.brokers[0].burn = 1.25;
    desk.copy(40, Reason::Steering);
    desk.rest(10);

    let [account] = &desk.accounts()[..] else { panic!("{:?}", desk.accounts()) };
    assert_eq!((account.outcome, account.duration().as_secs()), (Outcome::Ended, 99));
    assert_eq!((account.copied, account.copied_at_least), (Bytes::mb(800), false));
    assert!((account.budget_used.unwrap() - 0.75).abs() < 1e-9, "{account:?}");
    assert_eq!(reasons(account), ["cut: a replica left the ISR"]);
}

#[test]
fn a_successor_goes_on_with_the_record_or_closes_it() {
    for (goes_on, events) in [(true, 2), (false, 1)] {
        let mut desk = Desk::new();
        desk.copy(31, Reason::Capped);
        desk.hand_over(15);
        desk.copy(if goes_on { 10 } else { 0 }, Reason::Steering);
        desk.rest(10);

        let account = desk.accounts().into_iter().exactly_one().unwrap();
        assert!(account.outcome == Outcome::Ended && account.copied_at_least);
        assert_eq!(account.copied, Bytes::mb(if goes_on { 410 } else { 310 }));
        assert_eq!(
            reasons(&account),
            ["at the operator's cap", "two took over from one"][..events]
        );
        assert_eq!(account.remarks.is_empty(), goes_on);
    }
}

#[test]
fn the_topic_stays_small_and_is_not_written_at_rest() {
    let mut desk = Desk::new();
    for _ in 0..400 {
        desk.copy(2, Reason::Emergency);
        desk.copy(16, Reason::Steering);
    }
    assert!(desk.written.len() < 200, "{} writes in two hours", desk.written.len());
    assert!(desk.written.iter().all(|&bytes| bytes < 100_000));
    for _ in 0..20 {
        desk.rest(100);
        desk.copy(5, Reason::Steering);
    }
    desk.rest(10);
    assert_eq!(desk.accounts().len(), 5);
    desk.written.clear();
    desk.rest(1000);
    desk.hand_over(10);
    desk.rest(10);
    assert!(desk.written.is_empty());
}

#[test]
fn a_plan_is_told_by_its_journal_and_its_record_goes_with_it() {
    let (mut desk, (plan, summary)) = (Desk::new(), example::plan());
    desk.view.apply(&plan.put(&plan));
    assert!(desk.accounts()[0].record.is_none());
    desk.status.plan = example::status(Reason::Steering).plan;
    desk.copy(8, Reason::Steering);
    let account = &desk.accounts()[0];
    assert_eq!((account.outcome, account.copied), (Outcome::Running, Bytes::mb(640)));
    assert_eq!(account.duration().as_secs(), 6);

    // A lone `flyball move` stops as soon as its plan has ended.
    desk.view.apply(&plan.put(&summary));
    desk.view.apply(&desk.chronicler.changes(&desk.view, true).unwrap());
    let account = &desk.accounts()[0];
    assert_eq!((account.outcome, account.copied), (Outcome::Done, summary.copied));
    assert_eq!(account.record.as_ref().unwrap().timeline.trace.samples.len(), 8);

    let id = plan.id.as_str();
    desk.view.apply(Batch::default().delete::<Plan>(SCOPE, id).delete::<Summary>(SCOPE, id));
    desk.status.plan = None;
    desk.rest(10);
    assert_eq!(desk.view.scopes().count(), 0);
}
