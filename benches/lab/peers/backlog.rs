//! A real MirrorMaker 2 that is paused between races, while its backlog is made up again.

use flyball::units::{Bytes, Rate};
use lab::{Cluster, Lab, Load, LoadSpec, Mirroring, Mode, wait_until};

use super::{
    course::{Course, MIRROR_INGEST, MIRROR_TASKS, MIRRORED_PARTITIONS, RPO},
    venue::Progress,
};

const TOPIC: &str = "events";
const COPY: &str = "A.events";
const QUOTA: &str = "producer_byte_rate";
/// Fewer records than this waiting are a second's ingest or two.
const IN_STEP: u64 = 200;

pub struct Backlog<'a> {
    lab: &'a Lab,
    size: Bytes,
    mirroring: Mirroring<'a>,
    /// What the target held when the race began.
    before: u64,
    _ingest: Load,
}

impl<'a> Backlog<'a> {
    pub fn start(lab: &'a Lab, course: &Course) -> Self {
        lab.cluster().create_topic(TOPIC, &[[1]; MIRRORED_PARTITIONS as usize]);
        let settings = [("topics", TOPIC), ("replication.factor", "3")];
        let mut mirroring = lab.mirroring(Mode::Distributed, &settings);
        mirroring.start();
        mirroring.worker().step_back();
        let _ingest = lab.cluster().produce(LoadSpec::new(TOPIC, MIRROR_INGEST));
        let backlog = Self { lab, size: course.backlog, mirroring, before: 0, _ingest };
        wait_until("MM2 mirrors", || backlog.target().bytes_on(1, COPY) > 0);
        backlog
    }

    /// How flyball is told of it.
    pub fn flags(&self) -> Vec<String> {
        let settings = format!("rpo = '{}s'\n[flows.main]\npriority = 'critical'", RPO.as_secs());
        let file = self.lab.write("flyball.toml", settings).display().to_string();
        [self.mirroring.flags(), ["--config".into(), file]].concat()
    }

    pub fn build_up(&mut self) {
        self.set_quota(None);
        self.mirroring.rest("PUT", "/connectors/main/pause", None);
        self.target().unshaped(|| {
            let mut held = None;
            wait_until("the mirror has stopped", || {
                std::thread::sleep(crate::trial::SECOND);
                let now = self.target().bytes_on(1, COPY);
                held.replace(now) == Some(now)
            });
        });
        self.before = self.target().bytes_on(1, COPY);
        let waiting = self.lab.cluster().bytes_on(1, TOPIC).saturating_sub(self.before);
        self.lab.cluster().fill(TOPIC, self.size.0.saturating_sub(waiting) / MIRRORED_PARTITIONS);
    }

    pub fn release(&self, quota: Option<Rate>) {
        quota.inspect(|_| self.set_quota(quota));
        self.mirroring.rest("PUT", "/connectors/main/resume", None);
    }

    pub fn progress(&self) -> Progress {
        let records = |cluster: &Cluster, topic| cluster.end_offsets(topic).iter().sum::<u64>();
        let written = records(self.lab.cluster(), TOPIC);
        Progress {
            mirrored: Bytes(self.target().bytes_on(1, COPY) - self.before),
            mirror_caught_up: written < records(self.target(), COPY) + IN_STEP,
            ..Progress::default()
        }
    }

    fn set_quota(&self, quota: Option<Rate>) {
        for task in 0..MIRROR_TASKS {
            let client = format!("connector-producer-main-{task}");
            let value = quota.map(|quota| quota.bytes_per_second().round());
            self.target().meddle_with_quota(&[("client-id", Some(&client))], QUOTA, value);
        }
    }

    fn target(&self) -> &'a Cluster {
        &self.lab.clusters()[1]
    }
}
