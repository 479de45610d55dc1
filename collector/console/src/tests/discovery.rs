use serde_json::{Value, json};

use super::api::with_silences;
use super::*;

#[tokio::test]
async fn discovery_lists_the_own_page_and_each_share_at_the_address_that_was_asked() {
    let listed = get(&with_silences(), "/metrics/discovery?shares=2&set=compact").await;
    let share = |share| {
        let labels = json!({
            "__metrics_path__": "/metrics/devices", "__param_share": share, "__param_set": "compact", "page": share,
        });
        json!({ "targets": ["localhost"], "labels": labels })
    };
    let own = json!({ "targets": ["localhost"], "labels": { "__metrics_path__": "/metrics/own" } });
    assert_eq!(serde_json::from_str::<Value>(&listed).unwrap(), json!([own, share("1/2"), share("2/2")]));
}

#[tokio::test]
async fn a_bad_part_is_refused_by_name_and_the_whole_page_ignores_what_it_does_not_know() {
    let router = with_silences();
    for (path, complaint) in [
        ("/metrics?set=small", "set: "),
        ("/metrics/devices?share=0/4", "is not a share"),
        ("/metrics/devices?share=5/4", "is not a share"),
        ("/metrics/devices?share=1/5000", "at most 1024"),
        ("/metrics/devices?shard=1/4", "there is no parameter"),
        ("/metrics/devices?share=1/4&device=leaf1", "not both"),
        ("/metrics/discovery?shares=0", "shares: write a number from 1 to 1024"),
        ("/metrics/discovery?by=rack", "by: "),
        ("/metrics/discovery?by=device&shares=4", "shares: "),
    ] {
        let (status, body) = send(&router, "GET", path, "").await;
        assert!(status == 400 && body.contains(complaint), "{path}: {body}");
    }
    assert_eq!(send(&router, "GET", "/metrics?format=prometheus", "").await.0, 200);
}
