use std::time::Duration;

use fabricscope_model::{BatchWriter, FactKey, PortRef, Protocol, Quality, Signal, Time, Value};
use fabricscope_pipeline::{LinkView, PortView};
use serde_json::json;

use super::*;

const START: Time = Time::from_secs(1_790_000_000);

fn scrape_with(filter: Filter, ports: Ports, fill: impl FnOnce(&mut BatchWriter)) -> String {
    let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
    let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
    fill(&mut writer);
    fabric.table.admit(&"leaf01".into(), START, &mut writer.take(None));
    let mut text = String::new();
    Exporter::of(fabric, Arc::new(Mutex::new(ports)), filter).write(false, &mut text).unwrap();
    text
}

fn scrape(fill: impl FnOnce(&mut BatchWriter)) -> String {
    scrape_with(Filter::default(), Ports::default(), fill)
}

fn lines<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.starts_with(prefix)).collect()
}

/// leaf01 Ethernet1, cabled to a host that is not monitored.
fn link(paused_ratio: Option<f64>) -> Arc<[LinkView]> {
    let end =
        PortView { up: Some(true), paused_ratio, ..PortView::new(PortRef::new("leaf01", "Ethernet1"), 1) };
    let peer = PortView { device: "gpu001".into(), port: "eth2".into(), monitored: false, ..end.clone() };
    Arc::new([LinkView::new(end, Some(peer))])
}

#[test]
fn signals_have_their_published_names_labels_and_units() {
    let text = scrape(|writer| {
        writer.sample("Ethernet1", Signal::OpticRxPowerDbm, Some(1), Value::gauge(-1.89));
        writer.sample("Ethernet1", Signal::PfcRxPauseSeconds, Some(3), Value::counter(1_500_000_000));
        writer.sample("Ethernet1", Signal::PfcRxFrames, None, Value::counter(u64::MAX));
    });
    let expected = [
        r#"fabric_pfc_rx_frames_total{device="leaf01",port="Ethernet1"} 18446744073709551615"#,
        r#"fabric_pfc_rx_pause_seconds_total{device="leaf01",port="Ethernet1",priority="3"} 1.5"#,
        r#"fabric_optic_rx_power_dbm{device="leaf01",port="Ethernet1",lane="1"} -1.89"#,
    ];
    assert_eq!(lines(&text, "fabric_"), expected);
}

#[test]
fn device_text_stays_inside_its_label() {
    let text = scrape(|writer| writer.fact(Some("Ethernet1"), FactKey::Description, None, "a \"b\"\n\\c"));
    let line =
        r#"fabric_fact_info{device="leaf01",port="Ethernet1",fact="description",value="a \"b\"\n\\c"} 1"#;
    assert_eq!(lines(&text, "fabric_"), [line]);
}

#[test]
fn a_saturated_counter_is_flagged_and_a_gone_one_is_left_out() {
    let text = scrape(|writer| {
        let downs = writer.series("mlx5_0/1", Signal::LinkDowns, None);
        writer.push_with(downs, Value::counter(255), Quality::Saturated);
        let errors = writer.series("mlx5_0/1", Signal::CrcErrors, None);
        writer.push(errors, Value::counter(1));
        writer.retire(errors);
    });
    let expected = [
        r#"fabric_link_downs_total{device="leaf01",port="mlx5_0/1"} 255"#,
        r#"fabric_saturated_info{device="leaf01",port="mlx5_0/1",signal="link_downs"} 1"#,
    ];
    assert_eq!(lines(&text, "fabric_"), expected);
}

#[test]
fn a_port_has_one_info_series_with_its_description_and_peer() {
    let mut ports = Ports::default();
    ports.take(START, link(None));
    let text = scrape_with(Filter::default(), ports, |writer| {
        writer.fact(Some("Ethernet1"), FactKey::Description, None, "rail 2");
    });
    let line = r#"fabricscope_port_info{device="leaf01",port="Ethernet1",role="switch",description="rail 2",peer_device="gpu001",peer_port="eth2"} 1"#;
    assert_eq!(lines(&text, "fabricscope_port_"), [line], "unknown pause is not zero");
}

#[test]
fn one_second_of_pause_is_shown_for_a_minute() {
    let mut ports = Ports::default();
    let mut peak_at = |second, ratio| {
        ports.take(START + Duration::from_secs(second), link(Some(ratio)));
        let text = scrape_with(Filter::default(), ports.clone(), |_| {});
        lines(&text, "fabricscope_port_paused")[0].rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let peaks = [(8, 0.0), (9, 0.9), (10, 0.2), (69, 0.0), (70, 0.0), (80, 0.0)];
    assert_eq!(peaks.map(|(second, ratio)| peak_at(second, ratio)), [0.0, 0.9, 0.9, 0.9, 0.2, 0.0]);
}

#[test]
fn filters_choose_signals_ports_indices_and_facts() {
    let filter = json!({
        "signals": ["pfc_*", "!*_tx_*"], "ports": ["!Management*"], "priorities": [3], "facts": ["!*_alarm"],
    });
    let text = scrape_with(serde_json::from_value(filter).unwrap(), Ports::default(), |writer| {
        for port in ["Ethernet1", "Management1"] {
            writer.sample(port, Signal::RxBytes, None, Value::counter(1));
            writer.sample(port, Signal::PfcTxFrames, Some(3), Value::counter(2));
            writer.sample(port, Signal::PfcRxFrames, Some(0), Value::counter(3));
            writer.sample(port, Signal::PfcRxFrames, Some(3), Value::counter(4));
            writer.sample(port, Signal::PfcWatchdogTrips, None, Value::counter(5));
            writer.fact(Some(port), FactKey::RxPowerLowAlarm, None, "-12");
            writer.fact(Some(port), FactKey::Mtu, None, "9000");
        }
    });
    let expected = [
        r#"fabric_pfc_rx_frames_total{device="leaf01",port="Ethernet1",priority="3"} 4"#,
        r#"fabric_pfc_watchdog_trips_total{device="leaf01",port="Ethernet1"} 5"#,
        r#"fabric_fact_info{device="leaf01",port="Ethernet1",fact="mtu",value="9000"} 1"#,
    ];
    assert_eq!(lines(&text, "fabric_"), expected);
}

#[test]
fn a_filter_that_matches_no_signal_is_refused() {
    let error = serde_json::from_value::<Filter>(json!({"signals": ["!rx_byte"]})).unwrap_err();
    assert_eq!(error.to_string(), r#"unknown signal "rx_byte"; did you mean "rx_bytes"?"#);
}

#[test]
fn the_reference_has_every_metric_and_fact() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/metrics.md");
    let page = std::fs::read_to_string(path).unwrap();
    let text = scrape(|writer| {
        Signal::ALL.iter().for_each(|&signal| writer.sample("Ethernet1", signal, None, Value::default()));
    });
    let metrics = text.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split_once(' '));
    let facts = FactKey::ALL.iter().map(|key| (key.name(), key.help()));
    let documented = |(name, help): &(&str, &str)| {
        page.lines().any(|row| row.starts_with(&format!("| `{name}` |")) && row.contains(help))
    };
    let missing: Vec<_> = metrics.chain(facts).filter(|entry| !documented(entry)).collect();
    assert!(missing.is_empty(), "docs/metrics.md needs a row for each of {missing:#?}");
}

#[test]
fn the_largest_running_jobs_join_their_hosts_under_the_fabric_s_names() {
    let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
    let job = |id: String, hosts| {
        let job = json!({ "id": id, "scheduler": "slurm", "name": "a\"b\nc", "user": "ada", "hosts": hosts,
            "state": "running", "started_at": START });
        serde_json::from_value(job).unwrap()
    };
    fabric.jobs.update((0..600).map(|number| job(number.to_string(), "gpu002")));
    fabric.jobs.update([job("wide".into(), "GPU001.dc1,gpu002")]);
    fabric.jobs.place((START, START), || Some(fabricscope_jobs::Wiring::new(&link(None))));
    let mut text = String::new();
    Exporter::of(fabric, Arc::default(), Filter::default()).write(false, &mut text).unwrap();
    assert_eq!(lines(&text, "fabricscope_jobs_left_out"), ["fabricscope_jobs_left_out 101"]);
    assert_eq!(
        lines(&text, "fabricscope_job_host_info")[0],
        r#"fabricscope_job_host_info{job_id="wide",device="gpu001"} 1"#
    );
    assert!(
        text.contains(r#"fabricscope_job_info{job_id="wide",name="a\"b\nc",user="ada",scheduler="slurm"} 1"#)
    );
}
