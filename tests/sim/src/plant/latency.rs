use crate::Seconds;

/// One record's fate. Time counts from when it was due, so a stall hides nothing.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub due: Seconds,
    pub took: Seconds,
}

pub struct Latencies(Vec<Seconds>);

impl Latencies {
    pub fn p99(mut self) -> Seconds {
        if self.0.is_empty() {
            return 0.0;
        }
        let rank = self.0.len() * 99 / 100;
        *self.0.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    pub fn worst(&self) -> Seconds {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    /// NaN when nothing was sent, so that no assertion passes for lack of traffic.
    pub fn share_over(&self, limit: Seconds) -> f64 {
        self.count_over(limit) as f64 / self.0.len() as f64
    }

    pub fn count_over(&self, limit: Seconds) -> usize {
        self.0.iter().filter(|&&took| took > limit).count()
    }
}

impl FromIterator<Seconds> for Latencies {
    fn from_iter<I: IntoIterator<Item = Seconds>>(latencies: I) -> Self {
        Self(latencies.into_iter().collect())
    }
}
