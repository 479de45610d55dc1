use fabricscope_model::{Incident, Kind, PortRef, Signal, Value};
use fabricscope_pipeline::{Duty, LinkView, PathView, PortView};
use serde_json::{Value as Json, json};

use super::*;
use crate::fixture::{Tape, storm};

/// A fabric with one host under each leaf, which probes its own leaf and the next two. The last leaf loses every
/// tenth probe to the first, and the agent under leaf 3 does not answer leaf 2.
fn probed(leaves: usize, name: fn(usize) -> String) -> Console {
    let link = |leaf: usize| {
        let path = |peer: usize| PathView {
            peer: PortRef::new(format!("gpu{peer}"), "eth0"),
            leaf: Some(name(leaf).into()),
            peer_leaf: Some(name(peer).into()),
            probes: 30.0,
            lost: if (leaf, peer) == (leaves, 1) { 3.0 } else { 0.0 },
            rtt_seconds: ((leaf, peer) != (2, 3)).then_some(20e-6),
            lossy_ratio: 0.005,
            slow_seconds: 0.0005,
        };
        let probes = Some((0..3).map(|step| path((leaf - 1 + step) % leaves + 1)).collect());
        let nic = PortView { probes, ..PortView::new(PortRef::new(format!("gpu{leaf}"), "eth0"), 0) };
        LinkView::new(nic, Some(PortView::new(PortRef::new(name(leaf), "Ethernet1"), 1)))
    };
    let mut console = storm("gpu1");
    console.past.as_mut().unwrap().links = (1..=leaves).map(link).collect();
    console
}

fn leaf(number: usize) -> String {
    format!("leaf{number}")
}

#[tokio::test]
async fn a_small_map_says_loss_and_ignorance_without_colour() {
    let page = get(&replayed(probed(6, leaf)), "/latency").await;
    assert!(page.contains("18 pairs probed: 1 lossy, 1 not answered."), "{page}");
    assert_eq!([">L 10%</a>", ">?</a>", "\"not probed\""].map(|cell| page.matches(cell).count()), [2, 2, 6]);
    assert!(!page.contains("leaves out"));
    let nic = get(&replayed(probed(6, leaf)), "/link?device=gpu6&port=eth0").await;
    assert!(nic.contains("href=\"/latency?leaf=leaf6\"") && nic.contains("L</span> loses probes"), "{nic}");
}

#[tokio::test]
async fn a_map_of_a_thousand_leaves_keeps_the_bad_pair_and_says_what_it_leaves_out() {
    let router = replayed(probed(1000, leaf));
    let page = get(&router, "/latency").await;
    assert!(page.contains("leaves out 968 leaves") && page.contains("the worst 20 of 3,000 pairs"), "{page}");
    assert!(page.contains("title=\"leaf1000 and leaf1: loses probes; loss 10%"), "{page}");
    assert!(get(&router, "/latency?leaf=LEAF500").await.contains("5 pairs probed: none is lossy or slow."));
    assert_eq!(send(&router, "GET", "/latency?leaf=leaf0", "").await.0, 404);
}

#[tokio::test]
async fn every_link_of_the_map_leads_to_a_page_and_a_leafs_name_stays_text() {
    let router = replayed(probed(4, |number| format!("<script>&\"{number}")));
    let page = get(&router, "/latency").await;
    let links: Vec<_> = super::pages::hrefs(&page).filter(|href| href.starts_with("/l")).collect();
    assert!(
        links.iter().any(|href| href.contains("&peer=")) && links.iter().any(|href| href.contains("gpu4"))
    );
    for href in links {
        assert!(!get(&router, &href).await.contains("<script>"), "{href}");
    }
}

#[tokio::test]
async fn the_route_fits_its_description_and_gives_the_worst_pair_first() {
    let router = replayed(probed(6, leaf));
    let json = async |path| serde_json::from_str::<Json>(&get(&router, path).await).unwrap();
    let (description, answer) = (json("/api/v1/openapi.json").await, json("/api/v1/latency").await);
    super::api::check(&description, &description["components"]["schemas"]["LeafMap"], &answer);
    let figures = |pair: &Json| json!([pair["leaf"], pair["peer_leaf"], pair["state"], pair["loss_ratio"]]);
    assert_eq!(figures(&answer["pairs"][0]), json!(["leaf1", "leaf6", "lossy", 0.1]));
    assert_eq!(figures(&answer["pairs"][1]), json!(["leaf2", "leaf3", "unknown", null]));
    assert_eq!(json("/api/v1/latency?leaf=leaf4").await["pairs"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn without_a_mesh_only_its_own_page_speaks_of_probes() {
    let router = replayed(storm("gpu1"));
    assert!(get(&router, "/latency").await.contains("--mesh FILE"));
    for path in ["/", "/targets", "/incidents/storm-1", "/link?device=leaf1&port=Ethernet1"] {
        let page = get(&router, path).await.to_lowercase();
        assert!(!page.contains("probes") && !page.contains("round trip"), "{path}");
    }
    let shard = replayed(Console { duty: Duty::Publish, ..probed(4, leaf) });
    assert!(get(&shard, "/latency").await.contains("This shard only collects"));
    assert_eq!(send(&shard, "GET", "/api/v1/latency", "").await.0, 503);
}

/// From 40 to 70 s, gpu2 loses `lost` of its 16 probes a second, and one of its paths has no answer.
fn silent_loss_at_a_bare_address(lost: u64) -> Router {
    let mut tape = Tape::default();
    for second in 0..=100 {
        tape.batch(second, "gpu2", |writer| {
            writer.sample("eth0", Signal::MeshSent, None, Value::counter(16 * second));
            writer.sample("eth0", Signal::MeshLost, None, Value::counter(lost * (second.clamp(40, 70) - 40)));
            writer.sample("eth0", Signal::MeshRttP50Seconds, None, Value::gauge(25e-6));
            for path in 0..2 {
                writer.sample("eth0", Signal::MeshPathAnswered, Some(path), Value::counter(0));
                if path == 0 || !(40..70).contains(&second) {
                    writer.sample("eth0", Signal::MeshPathRttSeconds, Some(path), Value::gauge(25e-6));
                }
            }
            writer.retire_unseen();
        });
    }
    let console = Console { history: Some(std::sync::Arc::new(tape)), ..probed(4, leaf) };
    let mut incident = Incident::clone(&console.fabric.incidents()[0]);
    (incident.kind, incident.root.device) = (Kind::SilentLoss, "10.0.0.9".into());
    (incident.root.port, incident.root.peer) = (None, None);
    incident.affected.retain(|victim| victim.host);
    console.fabric.publish(incident);
    replayed(console)
}

#[tokio::test]
async fn silent_loss_at_a_bare_address_is_charted_from_its_victims() {
    let page = get(&silent_loss_at_a_bare_address(4), "/incidents/storm-1").await;
    assert!(page.contains(">loses 25%</text>") && page.contains("<b>Probes lost"), "{page}");
    assert!(page.contains("culprit\" href=\"/latency\">10.0.0.9") && !page.contains("Paused by"), "{page}");
}

#[tokio::test]
async fn a_dead_path_shows_although_its_probes_are_not_counted_as_lost() {
    let router = silent_loss_at_a_bare_address(0);
    assert!(get(&router, "/incidents/storm-1").await.contains(">dead paths 1</text>"));
    let page = get(&router, "/link?device=gpu2&port=eth0").await;
    assert!(page.contains("<b>Paths with no answer") && page.contains("25 µs|25 µs"), "{page}");
}
