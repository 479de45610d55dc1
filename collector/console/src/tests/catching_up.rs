use std::sync::Arc;

use fabricscope_pipeline::{Duty, Fabric};
use serde_json::Value;

use super::*;

#[tokio::test]
async fn nothing_reads_as_good_news_until_the_engine_has_caught_up() {
    let fabric = Arc::new(Fabric::new("lab".into(), Vec::new()));
    fabric.set_catching_up(true);
    let router =
        crate::router(Console::live(fabric.clone(), Duty::Standalone, Arc::default(), None), None, OPEN);

    let lists =
        ["incidents", "incidents/a1", "incidents?state=open", "cabling", "audit", "link-health", "repairs"];
    let downloads = ["/audit.html", "/repairs.csv", "/readyz"].map(String::from);
    for path in lists.map(|route| format!("/api/v1/{route}")).into_iter().chain(downloads) {
        let (status, body) = send(&router, "GET", &path, "").await;
        assert!(status == 503 && body.to_lowercase().contains("catching up"), "{path}: {status} {body}");
    }
    for page in ["/", "/incidents", "/incidents/a1", "/links", "/repairs", "/jobs", "/drain-list", "/audit"] {
        assert!(get(&router, page).await.contains("<h1>Catching up after a restart"), "{page}");
    }
    let verdict: Value = serde_json::from_str(&get(&router, "/api/v1/why?hosts=gpu1").await).unwrap();
    assert_eq!(verdict["answer"], "cannot_tell");
    assert!(get(&router, "/api/v1/drain-list?hosts=gpu1").await.contains("Catching up"));
    assert!(!get(&router, "/targets").await.contains("<h1>Catching up"));
    assert_eq!(get(&router, "/healthz").await, "ok\n");

    fabric.set_catching_up(false);
    assert_eq!(get(&router, "/api/v1/incidents").await, "[]");
}
