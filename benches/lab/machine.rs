//! Keeps a virtual machine's own delays out of the figures, or else in plain sight.

use std::{
    fs::{self, File},
    io::Write,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use itertools::Itertools;
use lab::Lab;

const CHECK: Duration = Duration::from_millis(100);
const BLOCK: usize = 4 << 20;
/// What is kept free for the next moments' writes.
const SPARE: u64 = 100 << 20;

/// A virtual machine can take milliseconds to get each fresh megabyte from its host, and hands
/// back what is free. So the memory for the copies is held in a file that shrinks as the logs grow.
pub struct Ballast {
    stop: Sender<()>,
    keeper: Option<JoinHandle<()>>,
}

impl Ballast {
    pub fn of(lab: &Lab, bytes: u64) -> Self {
        let path = lab.write("ballast", "");
        let mut file = File::options().append(true).open(path).expect("it was just written");
        let level = in_memory_files() + bytes;
        trim(&mut file, level);
        let (stop, stopped) = mpsc::channel();
        let keeper = thread::spawn(move || {
            while stopped.recv_timeout(CHECK) == Err(RecvTimeoutError::Timeout) {
                trim(&mut file, level);
            }
        });
        Self { stop, keeper: Some(keeper) }
    }
}

/// The next one takes over the file.
impl Drop for Ballast {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.keeper.take().map(JoinHandle::join);
    }
}

fn trim(file: &mut File, level: u64) {
    while in_memory_files() + SPARE < level {
        file.write_all(&vec![1; BLOCK]).expect("there is room");
    }
    let excess = in_memory_files().saturating_sub(level - SPARE / 2);
    let length = file.metadata().expect("it is open").len();
    file.set_len(length.saturating_sub(excess)).expect("it is writable");
}

fn in_memory_files() -> u64 {
    numbers("/proc/meminfo", "Shmem:")[0] << 10
}

/// The processor time that the host has given to other machines.
pub struct Theft(Vec<u64>);

impl Theft {
    pub fn from_now() -> Self {
        Self(numbers("/proc/stat", "cpu "))
    }

    pub fn share(&self) -> f64 {
        let ticks =
            Self::from_now().0.iter().zip(&self.0).map(|(now, was)| now - was).collect_vec();
        ticks[7] as f64 / ticks[..8].iter().sum::<u64>() as f64
    }
}

fn numbers(path: &str, label: &str) -> Vec<u64> {
    let text = fs::read_to_string(path).expect("this is Linux");
    let line = text.lines().find(|line| line.starts_with(label)).expect("this is Linux");
    line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
