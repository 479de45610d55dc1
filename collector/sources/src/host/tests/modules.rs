//! Made-up EEPROM images, for the cases that no real dump at hand shows.

use super::super::optic::{DIAGNOSTICS, MAIN};
use super::*;

fn words(words: &[u16]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

pub(super) async fn plug(module: Module) -> Host {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    host.drivers.lock().module = module;
    host.read().await;
    host
}

/// Four lanes in a QSFP cage, the second dark, with a bias multiplier of 2 and no Tx monitor.
fn cmis() -> Module {
    let mut module = Module::default();
    module.set((MAIN, 0), 0, &[0x1e]);
    module.set((MAIN, 0), 14, &words(&[0xfb00, 33_000]));
    module.set((MAIN, 0), 129, b"ACME\0\0\xff\xff        ");
    module.set((MAIN, 0x01), 160, &[0b01101]);
    module.set((MAIN, 0x02), 184, &words(&[30_000, 5_000]));
    module.set((MAIN, 0x11), 170, &words(&[10_000; 4]));
    module.set((MAIN, 0x11), 186, &words(&[10_000, 0, 1, 1_000]));
    module
}

#[tokio::test]
async fn dark_lanes_have_a_floor_and_what_is_not_fitted_or_set_is_left_out() {
    let host = plug(cmis()).await;
    let lanes = |signal| [1, 2, 3, 4, 5].map(|lane| host.capture.value("eth0", signal, Some(lane)));
    assert_eq!(lanes(Signal::OpticRxPowerDbm), [Some(0.0), Some(-40.0), Some(-40.0), Some(-10.0), None]);
    assert_eq!(lanes(Signal::OpticTxPowerDbm), [None; 5]);
    assert_eq!(lanes(Signal::OpticBiasAmperes)[0], Some(0.04));
    assert_eq!(host.fact("eth0", FactKey::BiasHighAlarm).unwrap(), "0.12");
    assert_eq!(
        [FactKey::BiasHighWarning, FactKey::RxPowerLowAlarm].map(|key| host.fact("eth0", key)),
        [None, None]
    );
}

#[tokio::test]
async fn a_module_s_own_error_ratios_are_read_where_it_offers_them() {
    let mut module = cmis();
    module.set((MAIN, 0x2f), 128, &[0]);
    module.set((MAIN, 0x20), 128, &[0x01, 5, 0x21, 15, 0x20, 16, 0x20, 11, 0x02, 5]);
    module.set((MAIN, 0x24), 128, &words(&[0x1580, 15 << 11 | 240, 10 << 11 | 3, 0xffff, 0]));
    assert_eq!(plug(module.clone()).await.capture.value("eth0", Signal::OpticSnrDb, Some(2)), None);

    module.set((MAIN, 0x01), 142, &[1 << 6]);
    let host = plug(module).await;
    let wanted =
        [(Signal::OpticSnrDb, 2), (Signal::OpticBer, 2), (Signal::OpticHostBer, 1), (Signal::OpticSnrDb, 3)];
    let read = wanted.map(|(signal, lane)| host.capture.value("eth0", signal, Some(lane)));
    assert_eq!(read, [Some(21.5), Some(2.4e-7), Some(3e-14), None]);
    assert!(
        host.drivers.lock().regions_read.iter().all(|region| region.page != 0x2c),
        "its flags clear when read"
    );
}

#[tokio::test]
async fn the_identifier_picks_the_layout_and_a_wrong_checksum_only_warns() {
    let host = plug(cmis()).await;
    assert_eq!(host.value("eth0", Signal::OpticTemperatureCelsius), Some(-5.0));
    assert_eq!(host.fact("eth0", FactKey::ModuleVendor).unwrap(), "ACME");
    assert!(host.feed.status().notes[0].contains("eth0: its module's checksum is wrong"));
}

#[tokio::test]
async fn latched_flags_are_never_read() {
    let mut qsfp = Module::default();
    qsfp.set((MAIN, 0), 0, &[0x11]);
    for (module, flags) in [(cmis(), vec![(0, 8..12), (0x11, 134..154)]), (qsfp, vec![(0, 3..22)])] {
        let host = plug(module).await;
        let regions = &host.drivers.lock().regions_read;
        assert!(regions.len() > 2);
        for (region, (page, latched)) in
            regions.iter().flat_map(|region| flags.iter().map(move |f| (region, f)))
        {
            assert!(
                region.page != *page || !region.bytes.clone().any(|at| latched.contains(&at)),
                "{region:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_passive_cable_has_a_name_and_no_readings() {
    for (head, part_at) in [([0x03, 0, 0], 40), ([0x11, 0, 0b100], 168), ([0x18, 0, 0x80], 148)] {
        let mut module = Module::default();
        module.set((MAIN, 0), 0, &head);
        module.set((MAIN, 0), part_at, b"DAC-2M");
        let host = plug(module).await;
        assert_eq!(host.fact("eth0", FactKey::ModulePart).unwrap(), "DAC-2M");
        assert!(
            host.capture.0.lock()[0].named().all(|(series, _)| !series.signal.name().starts_with("optic"))
        );
    }
}

#[tokio::test]
async fn an_externally_calibrated_sfp_has_its_constants_applied() {
    let mut module = Module::default();
    module.set((MAIN, 0), 0, &[0x03]);
    module.set((MAIN, 0), 92, &[0b0101_0000]);
    module.set((DIAGNOSTICS, 0), 56, [0.0, 0.0, 0.5, 40.0, 1000.0_f32].map(f32::to_be_bytes).as_flattened());
    module.set((DIAGNOSTICS, 0), 76, &words(&[0x0200, 0, 0x0100, 0, 0x0080, -256_i16 as u16, 0x0100, 3_000]));
    module.set((DIAGNOSTICS, 0), 96, &words(&[0x4000, 30_000, 1_500, 1_000, 100]));
    let host = plug(module).await;
    assert_eq!(host.value("eth0", Signal::OpticTemperatureCelsius), Some(31.0));
    assert_eq!(host.value("eth0", Signal::OpticVoltageVolts), Some(3.3));
    let signals = [Signal::OpticBiasAmperes, Signal::OpticTxPowerDbm, Signal::OpticRxPowerDbm];
    assert_eq!(
        signals.map(|signal| host.capture.value("eth0", signal, Some(1)).unwrap()),
        [0.006, -10.0, 0.0]
    );
}

#[tokio::test]
async fn a_module_is_read_less_often_than_counters_and_its_readings_hold() {
    let mut host = plug(cmis()).await;
    host.drivers.lock().regions_read.clear();
    host.read().await;
    assert_eq!(host.drivers.lock().regions_read, []);
    assert_eq!(host.value("eth0", Signal::OpticVoltageVolts), Some(3.3));
}

#[tokio::test]
async fn the_missing_privilege_is_said_once_and_all_else_is_read() {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    host.nic("eth1", 3, "e1000");
    host.drivers.lock().unprivileged = true;
    host.read().await;
    let notes = host.feed.status().notes;
    assert!(notes.len() == 1 && notes[0].contains("CAP_NET_ADMIN"), "{notes:?}");
    assert_eq!(host.ports(), ["eth0", "eth1"]);
}
