//! Plans in words.

use itertools::Itertools;

use crate::{
    model::BrokerId,
    plan::{
        Assignment, Draft, Move, Traffic,
        journal::{Plan, Summary},
        list,
    },
    report::{Table, count, ending, printable},
    units::Bytes,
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
    format!("{} to move{skipped}, {bytes} to copy", count(draft.moves.len(), "partition"))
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
    let (id, mut lines) = (&plan.id, ending(plan, summary));
    lines.push(format!("`flyball report {id}` writes its report"));
    if summary.moved > 0 {
        lines.push(format!("`flyball move --print-rollback {id}` prints the plan that undoes it"));
    }
    lines.iter().map(|line| printable(line)).join("\n")
}

fn log_dirs<'a>(dirs: impl Iterator<Item = (BrokerId, &'a String)>) -> String {
    let named = dirs.map(|(broker, dir)| format!("{broker}:{dir}")).join(" ");
    if named.is_empty() { "any".into() } else { named }
}
