//! Another agent's `/metrics`.

pub(crate) async fn read(_: &url::Url, _: &crate::Feed, _: &crate::Shared) -> Result<(), crate::Failure> {
    Err(crate::Failure::new(crate::FailureKind::Setup, "this build cannot read scrape targets"))
}
