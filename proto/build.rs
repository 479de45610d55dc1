//! Compiles every `.proto` file under this folder with protox, so that a build needs no protoc.

use std::{
    error::Error,
    fs, io,
    path::{Path, PathBuf},
};

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    find_protos(Path::new("."), &mut files)?;
    files.sort();
    println!("cargo::rerun-if-changed=.");
    tonic_prost_build::configure()
        // Sorted keys give one path one encoding, which a cache keyed by bytes relies on for its hit rate.
        .btree_map(".")
        .compile_fds(protox::compile(&files, ["."])?)?;
    Ok(())
}

fn find_protos(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_protos(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    Ok(())
}
