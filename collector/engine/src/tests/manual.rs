const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/diagnosis.md");
const MARK: &str = "<!-- The rest is generated from collector/engine/src/explain/table.rs. -->\n\n";

/// `UPDATE_DOCS=1` writes the table instead.
#[test]
fn the_manual_has_the_table_of_causes() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, table) = page.split_once(MARK).unwrap();
    let generated = crate::explain::table_markdown();
    match std::env::var_os("UPDATE_DOCS") {
        Some(_) => std::fs::write(PAGE, format!("{prose}{MARK}{generated}")).unwrap(),
        None => assert_eq!(table, generated, "run this test with UPDATE_DOCS=1"),
    }
}
