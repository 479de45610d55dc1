//! Which ports a host has, and what they are called.

use super::*;
use crate::{FailureKind, Shared};

#[tokio::test]
async fn a_host_without_rdma_is_normal() {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    host.write("class/net/eth0", "mtu:9000\naddress:02:00:00:00:00:02\nspeed:25000");
    host.write("class/net", "lo/type:772\nbonding_masters:\ntap0/ifindex:3\ntap0/carrier:1");
    host.read().await;
    let status = host.feed.status();
    assert_eq!((host.ports(), status.notes, status.counts.bad_values), (vec!["eth0".into()], vec![], 0));
    assert_eq!(host.value("eth0", Signal::SpeedBps), Some(25e9));
    let facts = [FactKey::Mtu, FactKey::Mac, FactKey::Driver].map(|key| host.fact("eth0", key).unwrap());
    assert_eq!(facts, ["9000", "02:00:00:00:00:02", "e1000"]);
    assert_eq!(host.capture.fact(None, FactKey::Role).unwrap(), "host");
}

#[tokio::test]
async fn functions_and_representors_do_not_repeat_their_port() {
    let mut host = Host::new();
    let uplink = host.nic("eth0", 2, "mlx5_core");
    host.rdma("mlx5_0", "Ethernet", Some(&uplink), "hw_counters/np_cnp_sent:7");
    host.write("class/infiniband/mlx5_0/ports/2", "link_layer:Ethernet\nstate:4: ACTIVE");
    let function = host.nic("eth0v0", 3, "mlx5_core");
    host.symlink(&format!("{function}/physfn"), &uplink);
    host.rdma("mlx5_1", "Ethernet", Some(&function), "hw_counters/np_cnp_sent:7");
    host.write("class/net/a_rep", "ifindex:1\ncarrier:1\nphys_port_name:pf0vf0");
    host.symlink("class/net/a_rep/device", &uplink);
    host.write(&uplink, "net/a_rep:");
    host.read().await;
    assert_eq!(host.ports(), ["eth0"]);
    assert_eq!(host.value("eth0", Signal::CnpSent), Some(7.0));
    assert_eq!(host.fact("eth0", FactKey::RdmaDevice).unwrap(), "mlx5_0/1");
}

#[tokio::test]
async fn a_bonds_rdma_device_adds_only_its_rdma_counters_to_its_members() {
    let mut host = Host::new();
    host.write("class/net/bond0", "ifindex:9\ncarrier:1\nbonding/slaves:eth0 eth1");
    let [first, _] = [("eth0", 2), ("eth1", 3)].map(|(name, index)| {
        let device = host.nic(name, index, "mlx5_core");
        host.symlink(&format!("class/net/{name}/master"), "class/net/bond0");
        device
    });
    host.rdma("mlx5_bond_0", "Ethernet", Some(&first), "hw_counters/np_cnp_sent:7\ncounters/port_rcv_data:5");
    host.read().await;
    assert_eq!(host.ports(), ["eth0", "eth1", "mlx5_bond_0/1"]);
    let signals = [Signal::CnpSent, Signal::RxBytes, Signal::LinkUp];
    assert_eq!(signals.map(|signal| host.value("mlx5_bond_0/1", signal)), [Some(7.0), None, None]);
    assert_eq!(signals.map(|signal| host.value("eth0", signal)), [None, Some(1000.0), Some(1.0)]);
}

#[tokio::test]
async fn an_infiniband_port_takes_only_phy_counters_from_its_ipoib_device() {
    let mut host = Host::new();
    let device = host.nic("ib0", 2, "mlx5_core");
    host.write("class/net", "ib0/type:32\nib0.8001/type:32\nib0.8001/ifindex:7\nib0.8001/carrier:1");
    host.symlink("class/net/ib0.8001/device", &device);
    host.write(&device, "net/ib0.8001:");
    host.statistics("ib0", "rx_bytes_phy: 0\nrx_corrected_bits_phy: 44");
    let files = "counters/port_rcv_data:5\ngids/0:fe80:0000:0000:0000:0002:c903:00f9:bfa1";
    host.rdma("mlx5_0", "InfiniBand", Some(&device), files);
    host.read().await;
    assert_eq!(host.ports(), ["mlx5_0/1"]);
    let signals = [Signal::RxBytes, Signal::FecBitCorrections, Signal::LinkDowns];
    assert_eq!(signals.map(|signal| host.value("mlx5_0/1", signal)), [Some(20.0), Some(44.0), None]);
    let facts =
        [FactKey::Guid, FactKey::Alias, FactKey::LinkLayer].map(|key| host.fact("mlx5_0/1", key).unwrap());
    assert_eq!(facts, ["0x0002c90300f9bfa1", "ib0", "infiniband"]);
    assert_eq!(host.fact("mlx5_0/1", FactKey::PfcPriorities), None);
}

#[tokio::test]
async fn the_link_layer_decides_and_a_port_in_init_has_a_link() {
    let mut host = Host::new();
    host.rdma("mlx5_0", "InfiniBand", None, "state:2: INIT\ncounters/port_xmit_wait:5");
    host.rdma("mlx5_1", "Ethernet", None, "counters/port_xmit_wait:5");
    host.rdma("mlx5_2", "InfiniBand", None, "state:1: DOWN\nphys_state:3: Disabled");
    host.read().await;
    let signals =
        [Signal::LinkUp, Signal::AdminUp, Signal::IbPortState, Signal::IbXmitWaitTicks, Signal::SpeedBps];
    let of = |port| signals.map(|signal| host.value(port, signal));
    assert_eq!(of("mlx5_0/1"), [Some(1.0), Some(1.0), Some(2.0), Some(5.0), Some(400e9)]);
    assert_eq!(of("mlx5_1/1"), [Some(1.0), Some(1.0), None, None, Some(400e9)]);
    assert_eq!(of("mlx5_2/1"), [Some(0.0), Some(0.0), Some(1.0), None, None]);
}

#[tokio::test]
async fn nics_that_appear_or_are_renamed_are_followed() {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    host.read().await;
    host.rename("class/net/eth0", "class/net/rail0");
    host.nic("eth2", 4, "e1000");
    host.read().await;
    assert_eq!(host.ports(), ["eth2", "rail0"]);
    assert_eq!((host.value("eth0", Signal::RxBytes), host.fact("eth0", FactKey::Driver)), (None, None));
}

#[tokio::test]
async fn a_nic_that_was_up_is_missing_until_it_returns() {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    let roce = host.nic("eth1", 3, "mlx5_core");
    host.rdma("mlx5_1", "Ethernet", Some(&roce), "");
    host.rdma("mlx5_2", "InfiniBand", None, "");
    host.read().await;
    let folders = ["class/net/eth0", "class/infiniband/mlx5_1", "class/infiniband/mlx5_2"];
    let missing = |host: &Host| ["eth0", "eth1", "mlx5_2/1"].map(|port| host.value(port, Signal::NicMissing));
    folders.iter().for_each(|folder| host.rename(folder, &folder.replace('/', "-")));
    host.read().await;
    host.read().await;
    assert_eq!(missing(&host), [Some(1.0); 3]);
    assert_eq!(host.value("eth0", Signal::RxBytes), None);
    assert_eq!(host.fact("eth1", FactKey::RdmaDevice).unwrap(), "mlx5_1/1");
    assert_eq!(host.fact("eth0", FactKey::PciAddress).unwrap(), "0000:01:00.2");

    folders.iter().for_each(|folder| host.rename(&folder.replace('/', "-"), folder));
    host.read().await;
    assert_eq!(missing(&host), [None; 3]);
}

#[tokio::test]
async fn a_nic_that_was_never_up_or_went_to_a_virtual_machine_is_not_missed() {
    let mut host = Host::new();
    host.nic("eth0", 2, "e1000");
    host.nic("spare", 3, "e1000");
    host.write("class/net/spare", "carrier:0");
    host.nic("usb0", 4, "cdc_ether");
    let lent = host.nic("lent", 5, "mlx5_core");
    host.read().await;
    ["spare", "usb0", "lent"].iter().for_each(|name| host.rename(&format!("class/net/{name}"), name));
    host.rename(&format!("{lent}/driver"), "unbound");
    host.symlink(&format!("{lent}/driver"), "vfio-pci");
    host.read().await;
    assert_eq!(host.ports(), ["eth0"]);
}

#[tokio::test]
async fn the_ends_of_a_veth_pair_are_neighbours_only_if_both_are_watched() {
    for (ports, peer) in [(vec![], Some("vb")), (vec!["va".to_owned()], None)] {
        let mut host = Host::with(|target| target.host.ports = ports);
        host.write("class/net", "va/ifindex:2\nva/iflink:3\nvb/ifindex:3\nvb/iflink:2");
        host.read().await;
        assert_eq!(host.fact("va", FactKey::NeighborPort).as_deref(), peer);
        assert_eq!(host.fact("va", FactKey::NeighborName).as_deref(), peer.and(Some("gpu001")));
    }
}

#[tokio::test]
async fn a_wrong_sysfs_folder_or_profile_is_explained() {
    let (shared, folder) = (Shared::new(Profiles::load(None).unwrap()), TempDir::new().unwrap());
    std::fs::create_dir_all(folder.path().join("right/class")).unwrap();
    for (sysfs, words) in
        [("missing", "No such file"), (".", "no `class` folder"), ("right", "did you mean \"mlx5\"")]
    {
        let mut target = Target { profile: Some("mlx".into()), ..Target::new(Address::Host) };
        target.host.sysfs = Some(folder.path().join(sysfs));
        let failure = shared.probe(target, Arc::new(Capture::default())).await.unwrap_err();
        assert!(failure.kind == FailureKind::Setup && failure.detail.contains(words), "{failure}");
    }
}

#[tokio::test]
async fn a_roce_port_gives_each_of_its_addresses_once() {
    let mut host = Host::new();
    let device = host.nic("eth0", 2, "mlx5_core");
    let (local, mapped, unused) = (
        "fe80:0000:0000:0000:a288:c2ff:fe5b:03ec",
        "0000:0000:0000:0000:0000:ffff:0a00:0307",
        "0000:0000:0000:0000:0000:0000:0000:0000",
    );
    let files = format!("gids/0:{local}\ngids/1:{local}\ngids/2:{mapped}\ngids/3:{mapped}\ngids/4:{unused}");
    host.rdma("mlx5_0", "Ethernet", Some(&device), &files);
    host.read().await;
    assert_eq!(host.fact("eth0", FactKey::Gids).unwrap(), "::ffff:10.0.3.7,fe80::a288:c2ff:fe5b:3ec");
}
