//! Starts and ends each job's rounds.

use super::job::{Job, Pattern, QUEUE_PAIRS, Running};
use super::nics::RETRIES;
use super::state::{Fabric, Flow};

impl Fabric {
    pub(super) fn add_job(&mut self, job: Job) {
        let first = self.flows.len();
        let count: usize = job.groups.iter().map(|group| job.flows_in(group.len())).sum();
        self.flows.resize(first + count, Flow::default());
        self.jobs.push(Running {
            flows: first..first + count,
            next_round: job.span.start,
            sending_until: None,
            job,
        });
    }

    /// How many of the flows belong to jobs.
    pub(super) fn job_flows(&self) -> usize {
        self.jobs.last().map_or(0, |running| running.flows.end)
    }

    pub(super) fn run_jobs(&mut self, now: f64) {
        for index in 0..self.jobs.len() {
            let running = &mut self.jobs[index];
            let (flows, over) = (running.flows.clone(), now >= running.job.span.end);
            if running.sending_until.take_if(|until| over || now >= *until).is_some() {
                self.flows[flows.clone()].iter_mut().for_each(|flow| flow.offered = 0.0);
            }
            if over && std::mem::take(&mut running.job.killed) {
                flows.for_each(|flow| self.time_out(self.flows[flow].from, RETRIES, true));
            } else if !over && now >= running.next_round {
                let length = running.job.period * self.random.within(0.85..1.15);
                running.next_round = now + length;
                running.sending_until = Some(now + length * running.job.duty);
                self.start_round(index);
            }
        }
    }

    /// Each message starts at full rate on a newly hashed path, unless the last one is still stuck.
    fn start_round(&mut self, job: usize) {
        let Running { job, flows, .. } = &mut self.jobs[job];
        let mut pairs = Vec::with_capacity(flows.len());
        for position in 0..job.groups.len() {
            let (nics, count) = (job.groups[position].len(), job.flows_in(job.groups[position].len()));
            let group = &mut job.groups[position];
            if matches!(job.pattern, Pattern::Permutation | Pattern::AllToAll | Pattern::Bursts) {
                self.random.shuffle(group);
            }
            pairs.extend((0..count).map(|flow| {
                let (sender, pair) = (flow / QUEUE_PAIRS, flow % QUEUE_PAIRS);
                match job.pattern {
                    Pattern::Incast | Pattern::Bursts => (group[flow + 1], group[0]),
                    Pattern::Ring | Pattern::Permutation => (group[sender], group[(sender + 1) % nics]),
                    Pattern::AllToAll => (group[sender], group[(sender + 1 + pair % (nics - 1)) % nics]),
                }
            }));
        }
        // A sender keeps its flows from round to round, so one that is stuck does not add to another's load.
        let collective = !matches!(job.pattern, Pattern::Incast | Pattern::Bursts);
        if collective {
            pairs.sort_by_key(|pair| pair.0);
        }
        let load =
            job.load * self.random.within(0.95..1.0) / if collective { QUEUE_PAIRS as f64 } else { 1.0 };
        for (index, (from, to)) in flows.clone().zip(pairs) {
            let flow = &self.flows[index];
            if flow.stalled_steps == 0 || !flow.in_flight() {
                self.route(index, from, to);
                self.flows[index].restraint = 0.0;
            }
            self.flows[index].offered = load * self.ports[from].unit;
        }
    }
}
