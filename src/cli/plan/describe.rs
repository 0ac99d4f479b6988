//! Plans in words.

use std::time::Duration;

use itertools::Itertools;

use crate::{
    model::BrokerId,
    plan::{
        Assignment, Draft, Move, Traffic,
        journal::{Plan, Summary},
        list,
    },
    report::{Table, printable},
    units::{Bytes, show_duration},
};

pub fn title(plan: &Plan) -> String {
    printable(&format!("{} ({}, from {})", plan.id, plan.goal, plan.by))
}

pub fn size(draft: &Draft) -> String {
    let bytes: Bytes = draft.moves.iter().map(Move::bytes).sum();
    let skipped = match draft.in_place {
        0 => String::new(),
        count => format!(", {count} already in place"),
    };
    format!("{} to move{skipped}, {bytes} to copy", partitions(draft.moves.len()))
}

pub fn assignments(assignments: &[Assignment]) -> Table {
    let mut table = Table::default();
    table.row(&[&"PARTITION", &"REPLICAS", &"LOG DIRS"]);
    for Assignment { partition, replicas, dirs, .. } in assignments {
        let dirs = log_dirs(dirs.iter().map(|(broker, dir)| (*broker, dir)));
        table.row(&[partition, &list(replicas), &dirs]);
    }
    table
}

pub fn dry_run(draft: &Draft) -> String {
    let mut brokers = Table::default();
    brokers.row(&[&"BROKER", &"SENDS", &"RECEIVES", &"BETWEEN LOG DIRS"]);
    for (broker, Traffic { sends, receives, shifts }) in Traffic::of(&draft.moves) {
        brokers.row(&[&broker, &sends, &receives, &shifts]);
    }
    let mut moves = Table::default();
    moves.row(&[&"ORDER", &"PARTITION", &"FROM", &"TO", &"COPIES", &"LOG DIRS"]);
    for (number, step) in (1..).zip(&draft.moves) {
        let dirs = log_dirs(step.dirs.iter().map(|change| (change.broker, &change.to)));
        moves.row(&[
            &number,
            &step.partition,
            &list(&step.from),
            &list(&step.to),
            &step.bytes(),
            &dirs,
        ]);
    }
    format!("dry run: {}\n\n{brokers}\n{moves}", size(draft))
}

pub fn summary(plan: &Plan, summary: &Summary) -> String {
    let &Summary { ended, moved, copied, not_moved, stranded, .. } = summary;
    let took = Duration::try_from(ended.duration_since(plan.submitted)).unwrap_or_default();
    let outcome = match &summary.cancelled_by {
        _ if summary.succeeded() => "done in".into(),
        Some(by) => format!("cancelled by {by} after"),
        None => "ended incomplete after".into(),
    };
    let (id, took, moved) = (&plan.id, show_duration(took), partitions(moved));
    let mut lines = vec![format!("plan {id} {outcome} {took}: {moved} moved, {copied} copied")];
    if not_moved > 0 {
        lines.push(format!("{} not moved", partitions(not_moved)));
    }
    lines.extend(
        summary.failures.iter().map(|(partition, cause)| format!("  {partition}: {cause}")),
    );
    if stranded > 0 {
        lines.push(format!("replicas left on the drained brokers: {stranded}"));
    }
    if let Some(deadline) = plan.terms.deadline.filter(|_| summary.succeeded()) {
        let margin = show_duration(ended.duration_since(deadline.at).unsigned_abs());
        let side = if ended > deadline.at { "after" } else { "before" };
        lines.push(format!("it ended {margin} {side} its deadline"));
    }
    if summary.moved > 0 {
        lines.push(format!("`flyball move --print-rollback {id}` prints the plan that undoes it"));
    }
    lines.iter().map(|line| printable(line)).join("\n")
}

fn log_dirs<'a>(dirs: impl Iterator<Item = (BrokerId, &'a String)>) -> String {
    let named = dirs.map(|(broker, dir)| format!("{broker}:{dir}")).join(" ");
    if named.is_empty() { "any".into() } else { named }
}

fn partitions(count: usize) -> String {
    format!("{count} partition{}", if count == 1 { "" } else { "s" })
}
