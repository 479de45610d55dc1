//! How much faster than real time the simulator runs: `cargo bench -p fabricscope-sim`.

use std::time::{Duration, Instant};

use fabricscope_sim::{Sampler, Scenario, ScenarioError, Settings, Simulation, Topology};

fn measure(
    what: &str,
    scenarios: impl Iterator<Item = Result<Scenario, ScenarioError>>,
) -> Result<(), ScenarioError> {
    let (started, mut simulated) = (Instant::now(), Duration::ZERO);
    for scenario in scenarios {
        let scenario = scenario?;
        simulated += scenario.duration();
        let sampler = Sampler::new(Simulation::new(scenario, Simulation::EPOCH), Duration::from_secs(1));
        sampler.for_each(|input| drop(std::hint::black_box(input)));
    }
    let taken = started.elapsed();
    println!("{what}: {taken:.1?}, {:.0} times real time", simulated.div_duration_f64(taken));
    Ok(())
}

fn main() -> Result<(), ScenarioError> {
    let names: Vec<_> = Scenario::list().map(|(name, _)| name).collect();
    let runs = names.iter().cycle().zip(0..1000).map(|(name, seed)| Scenario::random(name, seed));
    measure("1,000 runs of 90 s", runs)?;

    let day =
        Settings { hosts: Some(128), duration: Some(Duration::from_secs(86_400)), ..Settings::default() };
    measure("24 h on 128 hosts", [Scenario::new("healthy_eventful", &day)].into_iter())?;

    let large = Settings {
        topology: Some(Topology::ThreeTier),
        hosts: Some(5376),
        hosts_per_leaf: Some(8),
        spines: Some(4),
        ..Settings::default()
    };
    measure("90 s on 1,016 switches and 5,376 hosts", [Scenario::new("storm_and_flap", &large)].into_iter())
}
