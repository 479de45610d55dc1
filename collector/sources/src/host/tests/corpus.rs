//! Real drivers' and modules' output, against the values that the corpus lists for it.
//! Its sysfs trees go through the binary, in the rig's `host` part.

use super::super::optic::{DIAGNOSTICS, MAIN};
use super::modules::plug;
use super::*;

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn real_ethtool_statistics_give_their_signals() {
    let mut host = Host::new();
    for (index, (name, driver)) in (2..).zip([("mlx5", "mlx5_core"), ("ice", "ice"), ("bnxt_en", "bnxt_en")])
    {
        host.nic(name, index, driver);
        host.statistics(name, &corpus(&format!("ethtool/{name}-S.txt")));
    }
    host.read().await;
    for (port, signal, value) in [
        ("mlx5", Signal::RxBytes, Some(2_202_570_777_997.0)),
        ("mlx5", Signal::PauseTxSeconds, Some(0.0)),
        ("mlx5", Signal::PfcWatchdogTrips, None),
        ("ice", Signal::RxBytes, Some(848_255_752.0)),
        ("ice", Signal::RxPackets, Some(12_117_645.0)),
        ("bnxt_en", Signal::RxDiscards, Some(49_337.0)),
        ("bnxt_en", Signal::RxBytes, Some(4_621_497_487_696_704.0 / 8.0)),
    ] {
        assert_eq!(host.value(port, signal), value, "{port} {signal}");
    }
    assert_eq!(host.fact("mlx5", FactKey::PfcPriorities).unwrap(), "none");
    for (priority, signal) in (0..8).flat_map(|n| [(n, Signal::PfcRxFrames), (n, Signal::PfcTxFrames)]) {
        let pauses = ["mlx5", "ice", "bnxt_en"].map(|port| host.capture.value(port, signal, Some(priority)));
        assert_eq!(pauses, [None, Some(0.0), Some(0.0)]);
    }
}

#[test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
fn every_ethtool_name_of_ice_and_bnxt_is_in_a_real_listing() {
    let profiles = Profiles::load(None).unwrap();
    for (profile, file) in [("ice", "ethtool/ice-S.txt"), ("bnxt", "ethtool/bnxt_en-S.txt")] {
        let listing = corpus(file);
        for (name, _) in
            profiles.nic.get(profile).unwrap().dialect.table(super::super::Source::Ethtool).iter()
        {
            assert!(listing.contains(&format!(" {name}: ")), "{profile} {name}");
        }
    }
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn soft_roce_errors_rise_only_under_loss_and_a_new_device_restarts() {
    let (mut host, mut retransmits, mut rises) = (Host::new(), 0.0, Vec::new());
    for line in corpus("rdma/rxe-statistic-series.jsonl").lines() {
        let step: serde_json::Value = serde_json::from_str(line).unwrap();
        for port in step["ports"].as_array().unwrap() {
            let counters =
                port.as_object().unwrap().iter().map(|(name, n)| format!("hw_counters/{name}:{n}\n"));
            host.rdma(port["ifname"].as_str().unwrap(), "Ethernet", None, &counters.collect::<String>());
        }
        host.read().await;
        let now = host.value("rxe0/1", Signal::RdmaRetransmits).unwrap();
        rises.extend((now > std::mem::replace(&mut retransmits, now)).then(|| step["after"].clone()));
        if step["after"] == "flap3" {
            assert_eq!(host.value("rxe0/1", Signal::LinkDowns), Some(3.0));
        }
    }
    assert_eq!((rises, retransmits), (vec!["loss5".into()], 0.0));
    assert_eq!(qualities(&host.capture, "rxe0/1", Signal::RdmaRetransmits).last(), Some(&Quality::Restarted));
}

fn dump(name: &str) -> Module {
    let (mut module, mut page) = (Module::default(), (MAIN, 0));
    let hex = |text: &str| u8::from_str_radix(text, 16).unwrap();
    for line in corpus(&format!("eeprom/{name}.hex")).lines() {
        match (line.split_once(':'), line.trim_matches(['[', ']'])) {
            (Some((at, bytes)), _) => {
                module.set(page, hex(at).into(), &bytes.split_whitespace().map(hex).collect::<Vec<_>>());
            }
            (None, "lower" | "a0") => page = (MAIN, 0),
            (None, "a2") => page = (DIAGNOSTICS, 0),
            (None, number) => page = (MAIN, hex(number)),
        }
    }
    module
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn real_modules_read_as_sonic_reads_them() {
    // Degrees, volts, and lane 1's milliamperes and milliwatts out and in.
    for (name, lanes, expected) in [
        ("sff8472-sfp-10g-sr", 1, [20.008, 3.32, 6.836, 0.605, 0.551]),
        ("sff8636-qsfp28-optic", 4, [28.59, 3.321, 34.432, 1.147, 1.726]),
        ("cmis-qsfpdd-400g-dr4", 4, [40.023, 3.251, 73.386, 1.5394, 1.7035]),
        ("cmis-osfp-2x400g-fr4", 8, [71.82, 3.121, 63.0, 1.217, 0.0001]),
        ("cmis-qsfp56-200g-fr4", 4, [40.27, 3.302, 48.442, 2.13, 0.4032]),
    ] {
        let host = plug(dump(name)).await;
        let lane = |signal, lane| host.capture.value("eth0", signal, Some(lane));
        let milliwatts = |signal| 10_f64.powf(lane(signal, 1).unwrap() / 10.0);
        let read = [
            host.value("eth0", Signal::OpticTemperatureCelsius).unwrap(),
            host.value("eth0", Signal::OpticVoltageVolts).unwrap(),
            lane(Signal::OpticBiasAmperes, 1).unwrap() * 1e3,
            milliwatts(Signal::OpticTxPowerDbm),
            milliwatts(Signal::OpticRxPowerDbm),
        ];
        assert!(
            read.iter().zip(expected).all(|(read, due)| (read / due - 1.0).abs() < 1e-3),
            "{name}: {read:?}"
        );
        assert_eq!((1..=8).filter_map(|n| lane(Signal::OpticRxPowerDbm, n)).count(), lanes, "{name}");
        assert_eq!(host.feed.status().notes, [""; 0], "{name}");
    }
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn real_modules_give_their_names_and_limits() {
    for (name, key, value) in [
        ("sff8472-sfp-10g-sr", FactKey::ModulePart, "FTLX8571D3BCL"),
        ("sff8472-sfp-10g-sr", FactKey::TemperatureHighAlarm, "78"),
        ("sff8472-sfp-10g-sr", FactKey::RxPowerLowAlarm, "-20"),
        ("sff8636-qsfp28-optic", FactKey::ModulePart, "QSFP28-IR4-100G"),
        ("sff8636-qsfp28-optic", FactKey::RxPowerLowAlarm, "-14.498"),
        ("sff8636-qsfp28-dac-flat", FactKey::ModulePart, "NDAQGF-F302"),
        ("cmis-qsfpdd-400g-dr4", FactKey::RxPowerLowAlarm, "-8.901"),
        ("cmis-osfp-2x400g-fr4", FactKey::TemperatureHighAlarm, "75"),
        ("cmis-qsfpdd-400g-dac-flat", FactKey::ModuleVendor, "FACETEST"),
    ] {
        let host = plug(dump(name)).await;
        assert_eq!(host.fact("eth0", key).as_deref(), Some(value), "{name}");
        assert_eq!(host.fact("eth0", FactKey::ModuleSerial).unwrap(), "SERIAL0000000001");
        let optics =
            host.capture.0.lock()[0].named().any(|(series, _)| series.signal.name().starts_with("optic"));
        assert_eq!(optics, !name.ends_with("flat"), "{name}");
    }
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn a_real_module_s_diagnostics_give_each_lane_s_snr() {
    let host = plug(dump("cmis-osfp-2x400g-fr4")).await;
    let lanes = |signal| {
        (1..=8).filter_map(|lane| host.capture.value("eth0", signal, Some(lane))).collect::<Vec<_>>()
    };
    assert_eq!(lanes(Signal::OpticSnrDb)[0], f64::from(0x1510) / 256.0);
    // Of its error ratios it offers only statistics, which read zero until a write freezes them.
    assert_eq!([Signal::OpticBer, Signal::OpticHostBer].map(|signal| lanes(signal).len()), [0, 0]);
}

#[tokio::test]
#[ignore = "reads the corpus; tests/interop/run corpus runs it"]
async fn a_real_dark_sfp_reads_as_ethtool_printed_it() {
    // The corpus has only ethtool's text for this module, so its milliwatts are put back into a dump.
    let (text, mut module) = (corpus("eeprom/ethtool-m-sfp-no-light.txt"), dump("sff8472-sfp-10g-sr"));
    let powers =
        [("Laser output power", 102), ("Receiver signal average optical power", 104)].map(|(label, at)| {
            let line = text.lines().find(|line| line.trim().starts_with(label)).unwrap();
            let numbers: Vec<f64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
            module.set((DIAGNOSTICS, 0), at, &((numbers[0] * 1e4).round() as u16).to_be_bytes());
            numbers[1]
        });
    let host = plug(module).await;
    let dbm = |signal| (host.capture.value("eth0", signal, Some(1)).unwrap() * 100.0).round() / 100.0;
    assert_eq!([Signal::OpticTxPowerDbm, Signal::OpticRxPowerDbm].map(dbm), powers);
}
