//! A plan's tasks, and the records that bring the journal level with them.

use std::ops::Range;

use crate::{
    control::plans::task::Task,
    model::MoveCounts,
    plan::{
        Move,
        journal::{CHUNK, Moves, Phase, Phases, Plan, SCOPE},
    },
    state::{Batch, Fault, View},
};

#[derive(Debug, Default)]
pub struct Ledger {
    pub tasks: Vec<Task>,
    /// Which tasks each record holds.
    chunks: Vec<Range<usize>>,
}

impl Ledger {
    pub fn load(plan: &Plan, view: &View) -> Result<Self, Fault> {
        let mut ledger = Self::default();
        for (number, moves) in plan.chunks(view)?.iter().enumerate() {
            let phases = view.get::<Phases>(SCOPE, &plan.id.chunk(number))?;
            ledger.push_chunk(&moves.0, phases.as_deref());
        }
        ledger.tasks.shrink_to_fit();
        Ok(ledger)
    }

    pub fn extend(&mut self, moves: Vec<Move>) {
        moves.chunks(CHUNK).for_each(|moves| self.push_chunk(moves, None));
    }

    /// Compares each task with the view, and returns what the view lacks.
    pub fn changes(&mut self, plan: &Plan, view: &View) -> Result<Batch, Fault> {
        let mut batch = Batch::default();
        for (number, range) in self.chunks.iter().enumerate() {
            let (name, tasks) = (plan.id.chunk(number), &mut self.tasks[range.clone()]);
            if view.get::<Moves>(SCOPE, &name)?.is_none() {
                batch.put(SCOPE, &name, &Moves(tasks.iter().map(|it| it.step.clone()).collect()));
            }
            let phases = view.get::<Phases>(SCOPE, &name)?;
            for (index, task) in tasks.iter_mut().enumerate() {
                task.journalled = task.phase == *phase_at(phases.as_deref(), index);
            }
            if tasks.iter().any(|task| !task.journalled) {
                batch.put(SCOPE, &name, &Phases(tasks.iter().map(|it| it.phase.clone()).collect()));
            }
        }
        Ok(batch)
    }

    pub fn counts(&self) -> MoveCounts {
        let mut counts = MoveCounts::default();
        for task in &self.tasks {
            *match task.phase {
                Phase::Waiting => &mut counts.waiting,
                Phase::Starting | Phase::Copying | Phase::Shifting => &mut counts.copying,
                Phase::Soaking => &mut counts.soaking,
                Phase::Switching => &mut counts.switching,
                Phase::Undoing(_) => &mut counts.undoing,
                Phase::Done => &mut counts.done,
                Phase::Failed(_) => &mut counts.failed,
            } += 1;
        }
        counts
    }

    fn push_chunk(&mut self, moves: &[Move], phases: Option<&Phases>) {
        let start = self.tasks.len();
        let task =
            |(index, step): (_, &Move)| Task::new(step.clone(), phase_at(phases, index).clone());
        self.tasks.extend(moves.iter().enumerate().map(task));
        self.chunks.push(start..self.tasks.len());
    }
}

fn phase_at(phases: Option<&Phases>, index: usize) -> &Phase {
    phases.and_then(|phases| phases.0.get(index)).unwrap_or(&Phase::Waiting)
}
