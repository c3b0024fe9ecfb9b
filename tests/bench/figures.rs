//! Gathers each figure over several rounds, and prints its median and its range.

use std::time::Duration;

use crate::measure::Run;

/// A ratio is taken within one round, since the host's speed changes from one to the next.
#[derive(Default)]
pub struct Figures(Vec<(String, Vec<f64>)>);

impl Figures {
    pub fn over_rounds(mut round: impl FnMut(&mut Self)) {
        let rounds = std::env::var("ROUNDS").map_or(5, |rounds| rounds.parse().expect("ROUNDS is a number"));
        let mut figures = Self::default();
        for number in 1..=rounds {
            println!(" round {number} of {rounds}");
            round(&mut figures);
        }
        figures.print();
    }

    pub fn add(&mut self, what: &str, value: f64) {
        match self.0.iter_mut().find(|(known, _)| known == what) {
            Some((_, values)) => values.push(value),
            None => self.0.push((what.into(), vec![value])),
        }
    }

    pub fn seconds(&mut self, what: &str, time: Duration) {
        self.add(&format!("{what}: seconds"), time.as_secs_f64());
    }

    pub fn ratio(&mut self, what: &str, time: Duration, (peer, peers_time): (&str, Duration)) {
        self.add(&format!("{what}: × {peer}"), time.div_duration_f64(peers_time));
    }

    /// Also prints where the run's time went.
    pub fn run(&mut self, what: &str, run: &Run, peer: Option<(&'static str, Duration)>) {
        run.show(what, peer);
        self.seconds(what, run.time);
        peer.into_iter().for_each(|peer| self.ratio(what, run.time, peer));
        self.add(&format!("{what}: peak MB"), run.megabytes);
    }

    pub fn print(self) {
        println!(" medians, and ranges");
        for (what, mut values) in self.0 {
            values.sort_by(f64::total_cmp);
            let [least, median, most] = [0, values.len() / 2, values.len() - 1].map(|place| values[place]);
            println!("  {what:<76} {median:8.3}  ({least:.3} to {most:.3})");
        }
    }
}
