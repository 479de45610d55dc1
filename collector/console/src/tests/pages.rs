use std::collections::BTreeSet;

use fabricscope_model::{Kind, Resolution, State};
use fabricscope_pipeline::Duty;

use super::*;
use crate::fixture::{Tape, group, storm};

const MARKUP: &str = "<script>alert(\"x\")</script> 'a' & <!channel>|#?";

pub(super) fn hrefs(page: &str) -> impl Iterator<Item = String> {
    let quoted = page.split(" href=\"").skip(1).filter_map(|rest| rest.split('"').next());
    quoted.map(|href| href.replace("&amp;", "&"))
}

#[tokio::test]
async fn every_link_leads_to_a_page_and_a_devices_text_stays_text() {
    let router = replayed(storm(MARKUP));
    let mut waiting =
        vec!["/".to_owned(), "/search?q=%3Cscript%3E".into(), "/targets?q=%22%3E%3Cscript%3E".into()];
    let mut seen = BTreeSet::new();
    while let Some(path) = waiting.pop() {
        let page = get(&router, path.split('#').next().unwrap()).await;
        assert!(!page.contains("<script>") && !page.contains("<!channel>"), "{path}");
        waiting.extend(hrefs(&page).filter(|href| href.starts_with('/') && seen.insert(href.clone())));
    }
    assert!(seen.iter().any(|path| path.starts_with("/link?device=%3Cscript%3E")), "{seen:?}");
}

#[test]
fn the_report_needs_nothing_else_and_a_devices_text_stays_text() {
    let report = storm(MARKUP).report().unwrap();
    assert_eq!(report.matches("<script").count(), 1);
    assert_eq!(hrefs(&report).collect::<Vec<_>>(), ["#storm-1"]);
    assert!(!report.contains(" src=") && !report.contains("url("));
}

#[tokio::test]
async fn a_root_with_no_agent_is_drawn_from_what_its_switch_saw() {
    let page = get(&replayed(storm("gpu1")), "/incidents/storm-1").await;
    assert!(page.contains(">pausing 99%</text>") && page.contains("pausing 0%|pausing 99%"), "{page}");
    assert!(page.contains("Not reported by these ports:</b> Pause sent"), "{page}");
}

#[tokio::test]
async fn without_a_recording_the_page_says_why_it_has_no_charts() {
    let page = get(&replayed(Console { history: None, ..storm("gpu1") }), "/incidents/storm-1").await;
    assert!(page.contains("does not record") && page.contains("Drain gpu1."), "{page}");
}

#[tokio::test]
async fn a_shard_never_calls_the_fabric_healthy_or_clears_a_host() {
    let router = replayed(Console { duty: Duty::Publish, ..storm("gpu1") });
    assert!(get(&router, "/").await.contains("<h1>This shard only collects"));
    assert!(get(&router, "/api/v1/verdict?hosts=gpu3").await.contains("cannot_tell"));
}

#[tokio::test]
async fn a_lane_under_its_limit_is_marked_in_words() {
    let page = get(&replayed(storm("gpu1")), "/link?device=leaf1&port=et1").await;
    assert!(page.contains(">warning</span> -9.5 dBm") && page.contains("over -8.0 dBm"), "{page}");
}

#[tokio::test]
async fn search_finds_a_port_in_any_spelling_and_the_worst_link_comes_first() {
    let router = replayed(storm("gpu9"));
    let ports = |page: String| hrefs(&page).filter(|href| href.starts_with("/link?")).collect::<Vec<_>>();
    let found = ports(get(&router, "/search?q=LEAF1+eth2").await);
    assert_eq!(found, ["/link?device=leaf1&port=Ethernet2", "/link?device=gpu2&port=eth0"]);
    assert_eq!(ports(get(&router, "/links").await)[0], "/link?device=gpu9&port=eth0");
}

#[tokio::test]
async fn search_takes_names_as_logs_write_them_and_a_silent_switchs_serials() {
    let console = storm("gpu9");
    console.fabric.table.expire(Tape::time(200), |_| Some(std::time::Duration::from_secs(30)));
    assert!(console.fabric.table.snapshot().is_empty());
    let router = replayed(console);
    for text in [
        "leaf1+Eth+3",
        "leaf1:Ethernet3",
        "et3+leaf1.dc2.example",
        "leaf1+port+3",
        "leaf1+mlx5_3",
        "xk7-0003",
    ] {
        let page = get(&router, &format!("/search?q={text}")).await;
        let found: Vec<_> = hrefs(&page).filter(|href| href.starts_with("/link?device=leaf1")).collect();
        assert_eq!(found, ["/link?device=leaf1&port=Ethernet3"], "{text}");
    }
    assert!(get(&router, "/link?device=leaf1&port=et3").await.contains("XK7-0003"));
}

#[tokio::test]
async fn rows_that_read_the_same_keep_their_order() {
    let order = async |loads: [f64; 3]| {
        let mut console = storm("gpu1");
        let past = console.past.as_mut().unwrap();
        let mut links = past.links.to_vec();
        for (link, load) in links.iter_mut().zip(loads) {
            let port = link.peer.as_mut().unwrap();
            (port.tx_utilisation, port.paused_ratio) = (Some(load), Some(0.996 + load / 1000.0));
        }
        past.links = links.into();
        let router = replayed(console);
        let pages = get(&router, "/links").await + &get(&router, "/links?by=pause").await;
        hrefs(&pages).filter(|href| href.starts_with("/link?device=gpu")).collect::<Vec<_>>()
    };
    assert_eq!(order([0.1, 0.5, 0.9]).await, order([0.9, 0.5, 0.1]).await);
}

#[tokio::test]
async fn the_runbook_has_an_anchor_for_every_kind() {
    let page = get(&replayed(storm("gpu1")), "/runbook").await;
    Kind::ALL.iter().for_each(|kind| assert!(page.contains(&format!(" id=\"{kind}\"")), "{kind}"));
}

#[tokio::test]
async fn a_bad_address_gets_a_page_that_says_what_is_wrong() {
    let router = replayed(storm("gpu1"));
    for (path, status, cause) in [
        ("/incidents/nothing", 404, "No incident"),
        ("/link?device=leaf1", 400, "port"),
        ("/link?device=leaf1&port=Ethernet9", 404, "No port"),
        ("/link?device=leaf1&port=Ethernet1&last=soon", 400, "last: "),
        ("/link?device=leaf1&port=Ethernet1&last=0s&to=0", 200, "no samples"),
        ("/link?device=leaf1&port=Ethernet1&last=7000000d&to=9000000000", 200, "Received light"),
    ] {
        let (got, page) = send(&router, "GET", path, "").await;
        assert!(got == status && page.contains(cause), "{path}: {got} {page}");
    }
}

#[tokio::test]
async fn a_group_shows_each_member_as_a_root_and_names_its_modules() {
    let router = replayed(group(|_| {}));
    let page = get(&router, "/incidents/storm-1").await;
    for words in ["2 roots, 1 still open", ">gpu2 eth0</a>", "A host or its NIC.", "QDD-400G-DR4", "SN0042"] {
        assert!(page.contains(words), "{words}: {page}");
    }
    let shows_a_root = async |link: &str| {
        let page = get(&router, &format!("/link?device=leaf1&port={link}")).await;
        (page.contains("root of an incident"), page.contains("/incidents/storm-1"))
    };
    assert_eq!(shows_a_root("Ethernet2").await, (true, true));
    assert_eq!(shows_a_root("Ethernet3").await, (false, false));
}

#[test]
fn a_live_map_marks_only_the_members_that_last() {
    let console = Console { past: None, ..group(|_| {}) };
    *console.latest_links.lock() = Some((std::time::Instant::now(), Default::default()));
    let scene = crate::scene::Scene::new(&console, true);
    assert_eq!(["gpu1", "gpu2"].map(|host| scene.is_root_device(host)), [false, true]);
}

#[tokio::test]
async fn a_removed_device_is_not_shown_as_recovered() {
    let router = replayed(group(|incident| {
        (incident.state, incident.ended_at) = (State::Resolved, Some(Tape::time(90)));
        incident.resolution = Some(Resolution::Removed);
    }));
    for path in ["/incidents", "/incidents/storm-1"] {
        let page = get(&router, path).await;
        assert!(page.contains("removed after") && !page.contains("ended after"), "{page}");
    }
}
