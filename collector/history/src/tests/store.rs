use std::fs;
use std::path::{Path, PathBuf};

use fabricscope_model::{Time, Work};

use super::lab::{Lab, leaf, spine};
use crate::{Archive, Piece, Rollup, Store, Stored};

fn rows(piece: &Stored) -> Vec<Rollup> {
    let mut rows = Vec::new();
    piece.read(|row| rows.push(row));
    rows
}

/// A day of 600 ports, written to a new folder; also gives its file.
fn written() -> (tempfile::TempDir, Piece, PathBuf) {
    let (folder, piece) = (tempfile::tempdir().unwrap(), Piece::clone(&Lab::new(300).archive.held[0]));
    Store::in_folder(folder.path()).write(&piece).unwrap();
    let file = fs::read_dir(folder.path().join("history")).unwrap().next().unwrap().unwrap().path();
    (folder, piece, file)
}

#[test]
fn a_piece_reads_back_whole_or_by_port_until_it_is_too_old() {
    let (folder, piece, _) = written();
    let store = Store::in_folder(folder.path());
    let archive = Archive { stored: store.list().unwrap(), held: Vec::new() };
    assert_eq!(rows(&archive.stored[0]), piece.rollups);
    for row in piece.rollups.iter().step_by(8) {
        assert_eq!(archive.rollups(&[row.name()], Time::default()), std::slice::from_ref(row));
    }
    for (cutoff, left) in [(piece.span.to, 1), (Time::from_secs(4_000_000_000), 0)] {
        store.remove_before(cutoff).unwrap();
        assert_eq!(store.list().unwrap().len(), left);
    }
}

#[test]
fn damage_costs_only_the_rows_near_it() {
    let (folder, piece, file) = written();
    let mut bytes = fs::read(&file).unwrap();
    bytes.truncate(bytes.len() - 20);
    fs::write(&file, bytes).unwrap();
    fs::write(file.with_file_name("other.jsonl.zst"), "not history").unwrap();
    let stored = Store::in_folder(folder.path()).list().unwrap();
    assert_eq!((stored.len(), &rows(&stored[0])[..]), (1, &piece.rollups[..512]));
}

#[test]
fn a_later_version_is_refused_by_name() {
    let (folder, _, file) = written();
    let mut bytes = fs::read(&file).unwrap();
    bytes[8..20].copy_from_slice(br#"{"version":2"#);
    fs::write(&file, bytes).unwrap();
    let error = Store::in_folder(folder.path()).list().unwrap_err().to_string();
    assert!(error.contains(".jsonl.zst") && error.contains("version 2"), "{error}");
}

#[test]
fn version_1_opens_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1");
    let stored = Store::in_folder(&folder).list().unwrap();
    let rows = rows(&stored[0]);
    let ends: Vec<_> = rows.iter().map(|row| (row.name(), row.after_work)).collect();
    let swap = Some(Work::SwapModule);
    assert_eq!(ends, [(leaf(0), None), (leaf(0), swap), (spine(0), None), (spine(0), swap)]);

    // Every field of the file survives a reading.
    let file = fs::read_dir(folder.join("history")).unwrap().next().unwrap().unwrap().path();
    let lines = String::from_utf8(zstd::decode_all(fs::File::open(file).unwrap()).unwrap()).unwrap();
    let json = |text: &str| serde_json::from_str::<serde_json::Map<_, _>>(text).unwrap();
    for (line, row) in lines.lines().zip(&rows) {
        let read = json(&serde_json::to_string(row).unwrap());
        json(line).iter().for_each(|(name, value)| assert_eq!(read.get(name), Some(value), "{name}"));
    }
}
