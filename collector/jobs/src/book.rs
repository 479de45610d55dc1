//! The runs that are known, and where on the fabric the recent ones lie.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::{HostList, HurtJob, Incident, JOBS_LISTED, Job, Member, Severity, Time};
use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::{DeviceId, Effect, Footprint, Seat, Way, Wiring, is_found_by_probes};

/// The most runs that are kept once they have ended. Those on one host go first.
const MOST_ENDED: usize = 50_000;
/// The state of a run that is known to be over only because the next has begun.
const REQUEUED: &str = "requeued";

/// A run and its part of the fabric.
#[derive(Debug)]
pub struct Placed {
    /// The run.
    pub job: Arc<Job>,
    /// Its hosts and the paths between them.
    pub footprint: Footprint,
}

/// Every known run. Its locks are held only to copy.
#[derive(Debug, Default)]
pub struct Jobs {
    runs: Mutex<BTreeMap<(String, Time), Arc<Job>>>,
    placed: Mutex<Arc<[Placed]>>,
}

/// A scheduler lists fewer hosts while a job is being cleared away, and may no longer know its GPUs or its user.
fn merged(old: &Job, mut new: Job) -> Job {
    if old.hosts != new.hosts {
        let names = old.hosts.names().iter().chain(new.hosts.names());
        new.hosts = HostList::of(names.map(String::as_str)).unwrap_or_else(|_| old.hosts.clone());
    }
    new.gpus = new.gpus.max(old.gpus);
    if new.user.is_empty() {
        new.user.clone_from(&old.user);
    }
    new
}

impl Jobs {
    /// Takes a scheduler's news, and gives the runs that it changed.
    pub fn update(&self, news: impl IntoIterator<Item = Job>) -> Vec<Arc<Job>> {
        let mut changed = Vec::new();
        for job in news {
            let (key, mut runs) = ((job.id.clone(), job.started_at), self.runs.lock());
            let job = match runs.get(&key) {
                Some(old) => Some(merged(old, job)).filter(|new| new != &**old),
                None => Some(job),
            };
            let Some(job) = job.map(Arc::new) else { continue };
            let earlier = runs.range_mut((job.id.clone(), Time::default())..key.clone());
            for (_, run) in earlier.filter(|(_, run)| run.ended_at.is_none()) {
                *run = Arc::new(Job {
                    ended_at: Some(job.started_at),
                    state: REQUEUED.into(),
                    ..Job::clone(run)
                });
                changed.push(run.clone());
            }
            runs.insert(key, job.clone());
            changed.push(job);
        }
        changed
    }

    /// Forgets the runs that ended before `cutoff`, and those past the limit.
    pub fn forget(&self, cutoff: Time) {
        let runs = &mut *self.runs.lock();
        runs.retain(|_, job| job.ended_at.is_none_or(|end| end >= cutoff));
        if runs.len() > MOST_ENDED {
            let mut ended: Vec<_> = runs.values().filter(|job| job.ended_at.is_some()).cloned().collect();
            ended.sort_by_key(|job| Reverse((job.hosts.names().len() > 1, job.ended_at)));
            for job in ended.iter().skip(MOST_ENDED) {
                runs.remove(&(job.id.clone(), job.started_at));
            }
        }
    }

    /// Every run: those that last first, and then the latest to end.
    pub fn all(&self) -> Vec<Arc<Job>> {
        let mut all: Vec<_> = self.runs.lock().values().cloned().collect();
        all.sort_by_key(|job| Reverse((job.ended_at.is_none(), job.ended_at, job.hosts.names().len())));
        all
    }

    /// Lays the runs that overlap a time on the fabric, so that incidents can name them.
    /// `wiring` is called only if there is one.
    pub fn place(&self, (from, to): (Time, Time), wiring: impl FnOnce() -> Option<Wiring>) {
        let mut recent = self.all();
        recent.retain(|job| job.overlaps(from, to));
        recent.sort_by_key(|job| Reverse((job.gpus, job.hosts.names().len())));
        let wiring = if recent.is_empty() { Some(Wiring::default()) } else { wiring() };
        let Some(wiring) = wiring.map(Arc::new) else { return };
        let place =
            |job: Arc<Job>| Placed { footprint: Footprint::new(wiring.clone(), Seat::all(&job.hosts)), job };
        let placed = recent.into_iter().map(place).collect();
        *self.placed.lock() = placed;
    }

    /// The runs as they were last placed, the largest first.
    pub fn placed(&self) -> Arc<[Placed]> {
        self.placed.lock().clone()
    }

    /// Adds the jobs that an incident hurt to those that it names, the largest first.
    pub fn name_in(&self, incident: &mut Incident) {
        let placed = self.placed();
        let Some(first) = placed.first() else { return };
        // The engine's thread waits for this, and most jobs have no device in common with the incident.
        let roots = incident.roots();
        let victims = incident.affected.iter().map(|victim| &victim.device);
        let names = roots.iter().flat_map(Member::ends).map(|end| end.0).chain(victims);
        let wiring = &first.footprint.wiring;
        let mut devices: HashSet<_> = names.map(|name| wiring.device(name)).collect();
        if is_found_by_probes(incident) {
            // Probes take few of the paths, so a job may cross the fault though none of its own NICs suffered.
            let links =
                incident.affected.iter().filter_map(|victim| wiring.link(&victim.device, &victim.port));
            devices.extend(links.flat_map(|link| wiring.ends(link)).map(|(device, _)| Some(device)));
        }
        let is_named = |job: &Job| incident.jobs.iter().any(|named| named.id == job.id);
        let near = placed.iter().filter(|one| !is_named(&one.job) && one.has_any(&devices));
        let hurt = near.filter(|one| one.is_hurt_by(incident)).take(JOBS_LISTED);
        let hurt: BTreeMap<_, _> = hurt.map(|one| (&one.job.id, HurtJob::from(&*one.job))).collect();
        incident.jobs.extend(hurt.into_values());
        incident.jobs.sort_by_key(|job| Reverse((job.gpus, job.hosts)));
        incident.jobs.truncate(JOBS_LISTED);
    }
}

impl Placed {
    /// `None` among the devices stands for one that the fabric does not know.
    fn has_any(&self, devices: &HashSet<Option<DeviceId>>) -> bool {
        let Footprint { hosts, switches, .. } = &self.footprint;
        let mut own = hosts.iter().map(|host| host.device).chain(switches.iter().copied().map(Some));
        own.any(|device| devices.contains(&device))
    }

    /// By the incident alone. `why` also weighs what the job's NICs counted.
    fn is_hurt_by(&self, incident: &Incident) -> bool {
        let closest_needed = match (Effect::of(incident), incident.severity) {
            (Some(Effect::Outage), Severity::Info) => Way::Own,
            (None | Some(Effect::Risk), _) | (_, Severity::Info) => return false,
            _ => Way::Path,
        };
        let (from, to) = (self.job.started_at, self.job.ended_at.unwrap_or(Time::LAST));
        self.footprint.touch(incident, from, to).is_some_and(|touch| touch.way >= closest_needed)
    }
}

/// The run that a question about job `id` means, and how many runs the job has. Among those that overlap the window,
/// that is the last one that ended badly, or else the last.
pub fn find_run(all: &[Arc<Job>], id: &str, (from, to): (Time, Time)) -> Result<(Arc<Job>, usize), String> {
    let id = id.trim();
    // A step, as `123.0`, belongs to its job.
    let whole =
        id.split_once('.').filter(|_| id.starts_with(|c: char| c.is_ascii_digit())).map_or(id, |id| id.0);
    let is_exact = |job: &Job| job.id == id || job.id == whole || job.raw_id.as_deref() == Some(whole);
    let is_part = |job: &Job| {
        let unqualified = job.id.split_once('/').map(|(_, name)| name);
        unqualified.or(job.id.split(['_', '+']).next()) == Some(whole)
    };
    let mut runs: Vec<_> = all.iter().filter(|job| job.id == id).collect();
    if runs.is_empty() {
        runs.extend(all.iter().filter(|job| is_exact(job) || is_part(job)));
    }
    let mut ids: Vec<_> = runs.iter().map(|job| job.id.as_str()).collect();
    ids.sort_unstable();
    ids.dedup();
    if ids.len() > 1 && ids.iter().all(|id| id.contains('+')) {
        return Ok((Arc::new(joined(whole, &runs)), 1));
    }
    match ids[..] {
        [] if all.is_empty() => Err(format!("job {id:?} is unknown, as no job is known at all")),
        [] => Err(format!("job {id:?} is not among the {} runs that are known to have started", all.len())),
        [first, second, ..] => {
            Err(format!("{id:?} names {} jobs; give one, as {first} or {second}", ids.len()))
        }
        [_] => {
            let ended_badly = |job: &Job| job.ended_at.is_some() && job.state != Job::COMPLETED;
            let inside = runs.iter().filter(|job| job.overlaps(from, to));
            // One run ends at the instant at which the next starts.
            let is_well_inside = |job: &Job| job.started_at < to && job.ended_at.is_none_or(|end| end > from);
            let chosen = inside.max_by_key(|job| (is_well_inside(job), ended_badly(job), job.started_at));
            let chosen = chosen.ok_or_else(|| format!("job {id:?} did not run in this window"))?;
            Ok((Arc::clone(chosen), runs.len()))
        }
    }
}

/// The parts of a heterogeneous job's last run, which talk to each other, as one job.
fn joined(id: &str, runs: &[&Arc<Job>]) -> Job {
    let mut last_runs = BTreeMap::new();
    for run in runs {
        let last = last_runs.entry(&run.id).or_insert(run);
        *last = std::cmp::max_by_key(*last, run, |run| run.started_at);
    }
    let mut parts = last_runs.into_values().map(|part| Job::clone(part));
    let first = parts.next().unwrap_or_else(|| Job::clone(runs[0]));
    parts.fold(Job { id: id.into(), raw_id: None, ..first }, |whole, part| Job {
        gpus: whole.gpus.into_iter().chain(part.gpus).reduce(u32::saturating_add),
        started_at: whole.started_at.min(part.started_at),
        ended_at: whole.ended_at.zip(part.ended_at).map(|(one, other)| one.max(other)),
        ..merged(&part, whole)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{at, incident, job, links_of_three_tiers};

    fn find(jobs: &Jobs, id: &str) -> Result<Job, String> {
        find_run(&jobs.all(), id, (at(0), Time::LAST)).map(|(job, _)| Job::clone(&job))
    }

    #[test]
    fn a_run_keeps_its_hosts_while_it_is_cleared_away() {
        let jobs = Jobs::default();
        jobs.update([job("7", "gpu[1-4]", 10, None)]);
        jobs.update([Job { gpus: None, ..job("7", "gpu4", 10, Some(50)) }]);
        assert_eq!(find(&jobs, "7").unwrap(), job("7", "gpu[1-4]", 10, Some(50)));
        assert!(jobs.update([job("7", "gpu[1-4]", 10, Some(50))]).is_empty());
    }

    #[test]
    fn of_a_requeued_job_the_run_that_died_is_meant_unless_the_window_says_otherwise() {
        let jobs = Jobs::default();
        jobs.update([job("7", "gpu1", 10, None), job("7", "gpu2", 60, None)]);
        let died = find(&jobs, "7.batch").unwrap();
        assert_eq!((died.hosts.text(), died.ended_at, &*died.state), ("gpu1", Some(at(60)), "requeued"));
        let (later, runs) = find_run(&jobs.all(), "7", (at(70), at(80))).unwrap();
        assert_eq!((later.hosts.text(), runs), ("gpu2", 2));
    }

    #[test]
    fn an_array_needs_its_task_and_a_heterogeneous_job_is_one() {
        let jobs = Jobs::default();
        let task = |id, raw: &str| Job { raw_id: Some(raw.into()), ..job(id, "gpu1", 10, None) };
        jobs.update([task("7_1", "8"), task("7_2", "7"), job("team/llama", "gpu1", 10, None)]);
        jobs.update([job("20+0", "gpu1", 10, Some(30)), job("20+1", "gpu[2-3]", 10, Some(40))]);
        assert_eq!(find(&jobs, "8").unwrap().id, "7_1");
        assert_eq!(find(&jobs, "7").unwrap_err(), r#""7" names 2 jobs; give one, as 7_1 or 7_2"#);
        assert_eq!(find(&jobs, "llama").unwrap().id, "team/llama");
        assert_eq!(find(&jobs, "20").unwrap(), Job { gpus: Some(16), ..job("20", "gpu[1-3]", 10, Some(40)) });
        assert!(find(&jobs, "9").unwrap_err().contains("is not among the 5 runs"));
    }

    #[test]
    fn an_incident_names_the_jobs_that_crossed_it_while_it_lasted() {
        let jobs = Jobs::default();
        jobs.update([
            job("across", "gpu[1,3]", 0, None),
            job("one-leaf", "gpu[1-2]", 0, None),
            job("earlier", "gpu[1,3]", 0, Some(20)),
        ]);
        jobs.place((at(0), at(100)), || Some(Wiring::new(&links_of_three_tiers())));
        let named = |kind| {
            let mut incident = incident(kind, "link", "spine1", Some("to-leaf1"));
            jobs.name_in(&mut incident);
            jobs.name_in(&mut incident);
            incident.jobs.iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        assert_eq!(named("link_errors"), ["across train (ada, 8 GPUs)"]);
        assert_eq!(named("optic_degraded"), [""; 0]);
    }

    #[test]
    fn past_the_limit_jobs_on_one_host_are_forgotten_first() {
        let jobs = Jobs::default();
        jobs.update([job("wide", "gpu[1-2]", 0, Some(5)), job("old", "gpu[1-2]", 0, Some(1))]);
        jobs.update((0..MOST_ENDED).map(|number| job(&number.to_string(), "gpu1", 10, Some(20))));
        jobs.forget(at(2));
        assert_eq!(jobs.all().len(), MOST_ENDED);
        assert!(find(&jobs, "wide").is_ok() && find(&jobs, "old").is_err());
    }
}
