//! Every simulated test, in one binary so that it is linked once.

mod mirrors;
mod plant;
mod random;
mod scenarios;
