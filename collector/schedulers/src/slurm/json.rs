//! The JSON of `squeue`, `sacct` and slurmrestd, in every schema from v0.0.36 on.
//!
//! The controller and the accounting name things differently, numbers are plain or wrapped, and a state is a word
//! or a list. Every shape is accepted everywhere.

use std::io::Read;

use anyhow::{Context, Result, bail};
use fabricscope_model::Time;
use serde::Deserialize;
use serde_json::Value;

use super::run::{Listing, Run, gpus, gpus_in};

/// What older schemas give for a number that is not set, and for one that is infinite.
const NO_VALUE: [u64; 2] = [0xffff_fffe, 0xffff_ffff];

#[derive(Deserialize)]
struct Reply {
    jobs: Option<Vec<Entry>>,
    #[serde(default)]
    errors: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    job_id: Value,
    name: Value,
    nodes: Value,
    // The controller's names.
    user_name: Value,
    user_id: Value,
    job_state: Value,
    start_time: Value,
    end_time: Value,
    array_job_id: Value,
    array_task_id: Value,
    het_job_id: Value,
    het_job_offset: Value,
    tres_alloc_str: Value,
    // The accounting's.
    user: Value,
    association: Value,
    state: Value,
    time: Value,
    array: Value,
    het: Value,
    tres: Value,
}

/// A file that another tool has saved again may hold `7.0` or `"7"`.
fn number(value: &Value) -> Option<u64> {
    let is_set = value["set"] != false && value["infinite"] != true;
    let plain = if value.is_object() && is_set { &value["number"] } else { value };
    let number = plain.as_f64().or_else(|| plain.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && !NO_VALUE.contains(&(number as u64))).then_some(number as u64)
}

fn time(values: [&Value; 2]) -> Result<Option<Time>, String> {
    let time =
        |seconds: u64| u32::try_from(seconds).map_err(|_| format!("{seconds} is not a time in Unix seconds"));
    Ok(positive(values).map(time).transpose()?.map(|seconds| Time::from_secs(seconds.into())))
}

/// The first that is set. Zero stands for no job and no time.
fn positive(values: [&Value; 2]) -> Option<u64> {
    values.into_iter().filter_map(number).find(|&number| number > 0)
}

fn text<const N: usize>(values: [&Value; N]) -> &str {
    let mut words = values.into_iter().filter_map(|value| value.as_str().or(value[0].as_str()));
    words.find(|word| !word.is_empty()).unwrap_or_default()
}

impl Entry {
    fn id(&self, raw_id: u64) -> String {
        let array = positive([&self.array_job_id, &self.array["job_id"]]);
        let task = number(&self.array_task_id).or(number(&self.array["task_id"]));
        let whole = positive([&self.het_job_id, &self.het["job_id"]]);
        let part = number(&self.het_job_offset).or(number(&self.het["job_offset"]));
        match (array.zip(task), whole) {
            (Some((array, task)), _) => format!("{array}_{task}"),
            (None, Some(whole)) => format!("{whole}+{}", part.unwrap_or(0)),
            (None, None) => raw_id.to_string(),
        }
    }

    fn gpus(&self) -> Option<u32> {
        let allocated = self.tres["allocated"].as_array().into_iter().flatten().filter_map(|resource| {
            let name = format!("{}/{}", resource["type"].as_str()?, resource["name"].as_str()?);
            Some((name, u32::try_from(number(&resource["count"])?).ok()?))
        });
        gpus(allocated).or(self.tres_alloc_str.as_str().and_then(gpus_in))
    }

    fn add_to(&self, listing: &mut Listing) -> Result<(), String> {
        let raw_id = number(&self.job_id).ok_or("it has no job_id")?;
        let uid = number(&self.user_id).map(|uid| format!("uid {uid}")).unwrap_or_default();
        let run = Run {
            id: self.id(raw_id),
            raw_id: raw_id.to_string(),
            name: self.name.as_str().unwrap_or_default(),
            user: Some(text([&self.user_name, &self.user, &self.association["user"]]))
                .filter(|user| !user.is_empty())
                .unwrap_or(&uid),
            state: text([&self.job_state, &self.state["current"]]),
            hosts: self.nodes.as_str().unwrap_or_default(),
            gpus: self.gpus(),
            start: time([&self.start_time, &self.time["start"]])?,
            end: time([&self.end_time, &self.time["end"]])?,
        };
        listing.jobs.extend(run.into_job()?);
        Ok(())
    }
}

pub(super) fn parse(source: impl Read) -> Result<Listing> {
    let Reply { jobs, errors } =
        serde_json::from_reader(source).context("this is not the JSON of a Slurm job list")?;
    // An empty list beside an error would read as "no job runs".
    let jobs = match (jobs, errors.first()) {
        (Some(jobs), error) if !jobs.is_empty() || error.is_none() => jobs,
        (_, Some(error)) => bail!("Slurm reports an error: {error}"),
        _ => bail!("the JSON has no \"jobs\"; give the output of sacct --json or squeue --json"),
    };
    let mut listing = Listing::default();
    for (position, entry) in jobs.iter().enumerate() {
        if let Err(cause) = entry.add_to(&mut listing) {
            listing.left_out.push(format!("jobs[{position}]: {cause}"));
        }
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Job;
    use serde_json::json;

    use super::*;

    fn read(job: Value) -> Option<Job> {
        parse(json!({ "jobs": [job] }).to_string().as_bytes()).unwrap().jobs.pop()
    }

    fn wrapped(number: u64) -> Value {
        json!({ "set": true, "infinite": false, "number": number })
    }

    #[test]
    fn every_schema_gives_the_same_run() {
        let old = json!({
            "job_id": 45, "name": "sweep", "nodes": "gpu[1-2]", "user_name": "bo", "job_state": "NODE_FAIL",
            "start_time": 100, "end_time": 160, "array_job_id": 42, "array_task_id": 0, "het_job_id": 0,
            "tres_alloc_str": "cpu=4,gres/gpu=16",
        });
        let mut new = old.clone();
        for key in ["start_time", "end_time", "array_job_id", "array_task_id", "het_job_id"] {
            new[key] = wrapped(old[key].as_u64().unwrap());
        }
        new["job_state"] = json!(["NODE_FAIL", "COMPLETING"]);
        let accounted = json!({
            "job_id": 45, "name": "sweep", "nodes": "gpu[1-2]", "user": "bo", "state": { "current": ["NODE_FAIL"] },
            "time": { "start": 100, "end": 160 }, "array": { "job_id": 42, "task_id": wrapped(0) },
            "tres": { "allocated": [{ "type": "gres", "name": "gpu", "count": 16 }, { "type": "energy", "name": "", "count": -2 }] },
        });
        let job = read(old).unwrap();
        assert_eq!((&*job.id, job.raw_id.as_deref(), job.gpus), ("42_0", Some("45"), Some(16)));
        assert_eq!((&*job.state, job.ended_at), ("node_fail", Some(Time::from_secs(160))));
        assert_eq!([read(new), read(accounted)], [Some(job.clone()), Some(job)]);
    }

    #[test]
    fn an_expected_end_or_start_is_not_taken_for_a_real_one() {
        let job = |state| json!({ "job_id": 7, "nodes": "gpu1", "job_state": [state], "start_time": 100, "end_time": 900 });
        assert_eq!(read(job("RUNNING")).unwrap().ended_at, None);
        assert_eq!(read(job("PENDING")), None);
    }

    #[test]
    fn numbers_that_were_saved_again_are_read_and_milliseconds_are_refused() {
        let job = |end: Value| json!({ "job_id": "7", "nodes": "gpu1", "job_state": "FAILED", "start_time": 100.0, "end_time": end });
        assert_eq!(read(job("160".into())).unwrap().ended_at, Some(Time::from_secs(160)));
        let listing =
            parse(json!({ "jobs": [job(1_790_000_000_000_u64.into())] }).to_string().as_bytes()).unwrap();
        assert_eq!(listing.left_out, ["jobs[0]: 1790000000000 is not a time in Unix seconds"]);
    }

    #[test]
    fn an_error_is_not_an_empty_queue() {
        let error =
            parse(&br#"{"jobs": [], "errors": [{"error": "Unable to query jobs"}]}"#[..]).unwrap_err();
        assert!(error.to_string().contains("Unable to query jobs"), "{error}");
    }
}
