use std::time::Duration;

use fabricscope_model::{BatchWriter, FactKey, PortRef, Protocol, Quality, Signal, Time, Value};
use fabricscope_pipeline::{Devices, LinkView, PathView, PortView, Share};
use serde_json::json;

use super::*;

const START: Time = Time::from_secs(1_790_000_000);

fn scrape_with(filter: Filter, ports: Ports, fill: impl FnOnce(&mut BatchWriter)) -> String {
    let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
    let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
    fill(&mut writer);
    fabric.table.admit(&"leaf01".into(), START, &mut writer.take(None));
    let mut text = String::new();
    Exporter::of(fabric, ports, filter).write(Page::WHOLE, &mut text).unwrap();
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
    let text = scrape_with(Filter::default(), probing(1, 0), |writer| {
        Signal::ALL.iter().for_each(|&signal| writer.sample("Ethernet1", signal, None, Value::default()));
        probe(writer);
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
    Exporter::of(fabric, Ports::default(), Filter::default()).write(Page::WHOLE, &mut text).unwrap();
    assert_eq!(lines(&text, "fabricscope_jobs_left_out"), ["fabricscope_jobs_left_out 101"]);
    assert_eq!(
        lines(&text, "fabricscope_job_host_info")[0],
        r#"fabricscope_job_host_info{job_id="wide",device="gpu001"} 1"#
    );
    assert!(
        text.contains(r#"fabricscope_job_info{job_id="wide",name="a\"b\nc",user="ada",scheduler="slurm"} 1"#)
    );
}

/// An exporter whose devices are read again and again.
struct Live {
    exporter: Exporter,
    writer: BatchWriter,
    at: Time,
}

impl Live {
    fn new() -> Self {
        let fabric = Arc::new(Fabric::new("default".into(), Vec::new()));
        let exporter = Exporter::of(fabric, Ports::default(), Filter::default());
        Self { exporter, writer: BatchWriter::new("leaf01", Protocol::Gnmi), at: START }
    }

    fn page(&self, page: Page) -> String {
        let mut text = String::new();
        self.exporter.write(page, &mut text).unwrap();
        text
    }

    /// Reads one port's values from index 0 up. Gives the compact set's lines for them, from the index on.
    fn compact(&mut self, signal: Signal, values: &[Value]) -> Vec<String> {
        for (index, &value) in (0..).zip(values) {
            self.writer.sample("Ethernet1", signal, Some(index), value);
        }
        self.at = self.at + Duration::from_secs(10);
        self.exporter.own.0.table.admit(&"leaf01".into(), self.at, &mut self.writer.take(None));
        let text = self.page(Page { compact: true, ..Page::WHOLE });
        let from_index = |line: &str| line.rsplit('=').next().unwrap().replace(['"', '}'], "");
        lines(&text, &format!("fabric_{signal}")).into_iter().map(from_index).collect()
    }
}

#[test]
fn the_first_rise_of_an_idle_priority_goes_to_a_series_that_was_already_there() {
    let mut live = Live::new();
    let mut frames = |counts: [u64; 3]| live.compact(Signal::PfcRxFrames, &counts.map(Value::counter));
    assert_eq!(frames([0, 70, 0]), ["other 0"], "what was counted before is no rise");
    assert_eq!(frames([0, 70, 5]), ["2 5", "other 5"]);
    assert_eq!(frames([0, 70, 9]), ["2 9", "other 5"]);
    assert_eq!(frames([0, 71, 9]), ["1 71", "2 9", "other 6"]);
    assert_eq!(frames([1, 71, 9]), ["0 1", "1 71", "2 9", "other 7"]);
}

#[test]
fn clearing_idle_counters_is_no_rise_and_hides_none() {
    let mut live = Live::new();
    let mut drops = |counts: [u64; 2]| live.compact(Signal::QueueDrops, &counts.map(Value::counter));
    assert_eq!(drops([40, 70]), ["other 0"]);
    assert_eq!(drops([0, 3]), ["1 3", "other 3"]);
    assert_eq!(drops([50, 3]), ["0 50", "1 3", "other 53"]);
}

#[test]
fn priorities_that_are_paused_at_once_do_not_add_their_times_up() {
    let mut live = Live::new();
    live.compact(Signal::PfcRxPauseSeconds, &[Value::counter(0); 2]);
    let paused = [9_000_000_000, 8_000_000_000].map(Value::counter);
    assert_eq!(live.compact(Signal::PfcRxPauseSeconds, &paused), ["0 9.0", "1 8.0", "other 9.0"]);
}

#[test]
fn the_compact_set_has_a_zero_only_where_one_was_measured() {
    let mut live = Live::new();
    assert!(live.compact(Signal::QueueDepthBytes, &[]).is_empty());
    let mut depths = |bytes: [f64; 2]| live.compact(Signal::QueueDepthBytes, &bytes.map(Value::gauge));
    assert_eq!(depths([0.0, 4096.0]), ["1 4096.0", "other 0.0"]);
    assert_eq!(depths([512.0, 0.0]), ["0 512.0", "1 0.0"]);
    assert_eq!(live.compact(Signal::OpticRxPowerDbm, &[Value::gauge(0.0)]), ["0 0.0"]);

    assert_eq!(live.compact(Signal::PfcRxFrames, &[Value::counter(0)]), ["other 0"]);
    let frames = live.writer.series("Ethernet1", Signal::PfcRxFrames, Some(0));
    live.writer.retire(frames);
    assert!(live.compact(Signal::PfcRxFrames, &[]).is_empty());
}

#[test]
fn the_parts_have_each_series_of_the_whole_page_once() {
    let live = Live::new();
    let names: Vec<_> = (1..=9).map(|number| format!("leaf{number:02}")).collect();
    let end = |name: &str| PortView {
        paused_ratio: Some(0.5),
        ..PortView::new(PortRef::new(name, "Ethernet1"), 1)
    };
    let links = names.chunks(2).map(|pair| LinkView::new(end(&pair[0]), pair.get(1).map(|name| end(name))));
    live.exporter.devices.ports.lock().take(START, links.collect());
    for name in &names {
        let mut writer = BatchWriter::new(name.as_str(), Protocol::Gnmi);
        writer.fact(Some("Ethernet1"), FactKey::Description, None, name);
        let downs = writer.series("Ethernet1", Signal::LinkDowns, None);
        writer.push_with(downs, Value::counter(255), Quality::Saturated);
        live.exporter.own.0.table.admit(&name.as_str().into(), START, &mut writer.take(None));
    }
    let series = |text: String| {
        let samples = text.lines().filter(|line| !line.starts_with('#'));
        let mut series: Vec<_> = samples.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect();
        series.sort();
        series
    };
    let whole = series(live.page(Page::WHOLE));
    assert_eq!(whole.iter().filter(|series| series.contains("{device=\"leaf04\"")).count(), 6);
    let shares: Vec<_> = Share::all(4).unwrap().map(Devices::Share).collect();
    for parts in [shares, names.iter().map(|name| Devices::One(name.as_str().into())).collect()] {
        let parts = parts.into_iter().map(|part| Page { own: false, devices: Some(part), ..Page::WHOLE });
        let pages = parts.chain([Page { devices: None, ..Page::WHOLE }]);
        assert_eq!(series(pages.map(|page| live.page(page)).collect()), whole);
    }
}

#[test]
fn openmetrics_names_a_family_without_its_suffix() {
    let mut live = Live::new();
    live.compact(Signal::PfcRxFrames, &[Value::counter(4)]);
    let text = live.page(Page { openmetrics: true, ..Page::WHOLE });
    assert!(text.contains("# TYPE fabric_pfc_rx_frames counter\nfabric_pfc_rx_frames_total{"), "{text}");
    assert!(text.contains("# TYPE fabricscope_build info\nfabricscope_build_info{"), "{text}");
    assert!(text.ends_with("\n# EOF\n"));
}

/// What a NIC's prober says after ten probes, of which one took longer than any bound.
fn probe(writer: &mut BatchWriter) {
    for (bucket, probes) in (0..).zip([0, 6, 3, 0, 0, 0, 0, 0, 0, 0, 0, 1]) {
        writer.sample("eth2", Signal::MeshRttProbes, Some(bucket), Value::counter(probes));
    }
    writer.sample("eth2", Signal::MeshRttSumSeconds, None, Value::counter(300_250_000));
    writer.sample("eth2", Signal::MeshSent, None, Value::counter(10));
    writer.sample("eth2", Signal::MeshPathAnswered, Some(15), Value::counter(10));
    writer.fact(Some("eth2"), FactKey::MeshPeer, Some(15), "gpu002 eth2");
}

#[test]
fn round_trips_are_one_cumulative_histogram() {
    let text = scrape(probe);
    assert!(text.contains("# TYPE fabric_mesh_rtt_seconds histogram\n"));
    let short = |line: &str| line["fabric_mesh_rtt_".len()..].replace(r#"device="leaf01",port="eth2""#, "");
    let rows: Vec<_> = lines(&text, "fabric_mesh_rtt").into_iter().map(short).collect();
    assert_eq!(rows[..2], [r#"seconds_bucket{,le="0.00001"} 0"#, r#"seconds_bucket{,le="0.000025"} 6"#]);
    let last = [
        r#"seconds_bucket{,le="0.25"} 9"#,
        r#"seconds_bucket{,le="+Inf"} 10"#,
        "seconds_count{} 10",
        "seconds_sum{} 0.30025",
    ];
    assert_eq!(rows[10..], last);
}

#[test]
fn filters_hide_the_histogram_or_its_sum() {
    let rows = |filter| {
        let text = scrape_with(serde_json::from_value(filter).unwrap(), Ports::default(), probe);
        lines(&text, "fabric_mesh_rtt_seconds").len()
    };
    assert_eq!(rows(json!({ "signals": ["!mesh_path_*"] })), 14);
    assert_eq!(rows(json!({ "signals": ["!mesh_rtt_sum_seconds"] })), 12);
    assert_eq!(rows(json!({ "signals": ["!mesh_rtt_probes"] })), 0);
    assert_eq!(rows(json!({ "ports": ["!eth2"] })), 0);
}

#[test]
fn the_compact_set_has_a_ports_probes_but_not_their_paths_or_buckets() {
    let mut live = Live::new();
    probe(&mut live.writer);
    live.compact(Signal::MeshSent, &[]);
    let text = live.page(Page { compact: true, ..Page::WHOLE });
    assert_eq!(lines(&text, "fabric_"), [r#"fabric_mesh_sent_total{device="leaf01",port="eth2"} 10"#]);
}

/// A NIC under leaf0 that probes `leaves` others. The first `lossy` of them lose as many of 100 probes as their number
/// and two more.
fn probing(leaves: u8, lossy: u8) -> Ports {
    let path = |leaf: u8| PathView {
        peer: PortRef::new("gpu002", "eth2"),
        leaf: Some("leaf0".into()),
        peer_leaf: Some(format!("leaf{leaf}").into()),
        probes: 100.0,
        lost: if leaf <= lossy { f32::from(leaf + 2) } else { 0.0 },
        rtt_seconds: Some(20e-6),
        lossy_ratio: 0.005,
        slow_seconds: 0.0005,
    };
    let nic = PortView::new(PortRef::new("gpu001", "eth2"), 0);
    let nic = PortView { probes: Some((1..=leaves).map(path).collect()), ..nic };
    let mut ports = Ports::default();
    ports.take(START, Arc::new([LinkView::new(nic, None)]));
    ports
}

#[test]
fn a_leaf_has_a_bounded_number_of_pairs_and_the_rest_show_their_worst() {
    let losses = |leaves, lossy| {
        let text = scrape_with(Filter::default(), probing(leaves, lossy), |_| {});
        let prefix = r#"fabricscope_leaf_pair_loss_ratio{leaf="leaf0",peer_leaf=""#;
        Vec::from_iter(lines(&text, prefix).iter().map(|line| line[prefix.len()..].replace("\"}", "")))
    };
    assert_eq!(losses(2, 1), ["leaf1 0.03", "leaf2 0.0"]);
    assert_eq!(losses(200, 1), ["leaf1 0.03", "(other) 0.0"]);
    let many = losses(200, 40);
    assert_eq!((many.len(), &*many[0], &*many[32]), (33, "leaf40 0.42", "(other) 0.1"));
    assert!(!scrape(probe).contains("leaf_pair"));
}
