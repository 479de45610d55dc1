//! The counter file: `time,device,port,signal,index,value`, and optionally `quality`.

mod read;
mod sort;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use self::sort::{SeriesKey, Sorted, Sorter};
pub use self::write::Writer;
use crate::error::InFile;
use crate::table::Table;
use crate::{Error, Result};

/// A counter file that has been read to its end.
pub struct Counters {
    /// Its samples in time order, whatever the order of the rows.
    pub records: Sorted,
    /// What was left out or assumed. Show these to the user.
    pub notes: Vec<Error>,
}

/// Reads a counter file as records of `fabric`.
pub fn read(path: &Path, fabric: &str) -> Result<Counters> {
    from_reader(path, File::open(path).in_file(path)?, fabric)
}

/// As [`read`], from any stream; `path` names it in messages.
pub fn from_reader(path: &Path, source: impl Read, fabric: &str) -> Result<Counters> {
    let mut sorter = Sorter::default();
    let notes = read::parse(path, Table::from_reader(path, source, &read::COLUMNS)?, &mut sorter)?;
    match sorter.finish(fabric) {
        Some(records) => Ok(Counters { records, notes }),
        None => {
            let reasons: String = notes.iter().map(|note| format!("\n{note}")).collect();
            Err(Error::new(path, format!("the file holds no samples{reasons}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Input;

    use super::*;

    const HEADER: &str = "time,device,port,signal,index,value\n";
    const CLEAN: &str = "time,device,port,signal,index,value\n\
        1790000000.25,gpu1,eth0,rx_bytes,,18446744073709551615\n\
        1790000000.25,leaf1,'=1+1,pfc_rx_pause_seconds,3,738.963616\n\
        1790000001,gpu1,eth0,optic_rx_power_dbm,1,-2.5\n";

    fn load(text: &str) -> Result<Counters> {
        from_reader(Path::new("in.csv"), text.as_bytes(), "default")
    }

    fn rewrite(text: &str, mut writer: Writer<Vec<u8>>) -> String {
        for record in load(text).unwrap().records.map(Result::unwrap) {
            if let Input::Batch(batch) = &record.input {
                writer.write(record.at, batch).unwrap();
            }
        }
        String::from_utf8(writer.finish().unwrap()).unwrap()
    }

    #[test]
    fn a_european_sheet_sorted_by_device_reads_as_the_clean_file() {
        let sheet = "Export of 21 September\r\n\r\nValue;Index;Signal;Port;Device;Time\r\n\
            738,963616;3,0;PFC_RX_PAUSE_SECONDS;=1+1;leaf1;1790000000250\r\n\
            -2,5;1;optic_rx_power_dbm;eth0;gpu1;2026-09-21 16:13:21+02:00\r\n\
            18.446.744.073.709.551.615;;rx_bytes;eth0;gpu1;1790000000,25\r\n";
        for text in [CLEAN, sheet] {
            assert_eq!(rewrite(text, Writer::new(Vec::new()).unwrap()), CLEAN);
            assert_eq!(load(text).unwrap().notes, []);
        }
    }

    #[test]
    fn qualities_survive_in_their_own_column() {
        let text = "time,device,port,signal,index,value,quality\n\
            1,a,1,crc_errors,,65535,saturated\n2,a,1,crc_errors,,0,restarted\n3,a,1,crc_errors,,,gone\n";
        assert_eq!(rewrite(text, Writer::with_quality(Vec::new()).unwrap()), text);
        assert_eq!(rewrite(text, Writer::new(Vec::new()).unwrap()).lines().count(), 3);
    }

    #[test]
    fn the_facts_of_the_mesh_survive_and_paths_without_them_are_reported() {
        let facts = "1,a,eth0,mesh_peer=b eth0,15,1\n1,a,eth0,\"mesh_route=s,1 *\",15,1\n";
        let samples = "1,a,eth0,mesh_path_lost,15,4\n1,a,eth0,mesh_rtt_probes,11,9\n";
        let text = format!("{HEADER}{facts}{samples}2,a,eth0,mesh_route=,15,1\n");
        assert_eq!(rewrite(&text, Writer::new(Vec::new()).unwrap()), text);
        assert_eq!(load(&text).unwrap().notes, []);
        let notes = load(&format!("{HEADER}{samples}")).unwrap().notes;
        assert!(notes[0].to_string().starts_with("in.csv, line 2: no mesh_peer row"), "{notes:?}");
    }

    #[test]
    fn what_is_left_out_is_reported_once() {
        let text =
            format!("{CLEAN}5,a,1,rx_byte,,1\n6,a,1,rx_byte,,2\n7,a,1,rx_bytes,,#DIV/0!\nTotal,,,,,9\n");
        let notes: Vec<String> = load(&text).unwrap().notes.iter().map(Error::to_string).collect();
        assert_eq!(
            notes,
            [
                "in.csv, line 5: unknown signal \"rx_byte\" is left out; did you mean \"rx_bytes\"? (2 rows)",
                "in.csv, line 7: a sample with no value is left out: \"#DIV/0!\" (1 row)",
                "in.csv, line 8: a row with no signal is left out (1 row)",
            ]
        );
    }

    #[test]
    fn a_guess_about_zone_or_rounding_is_said_aloud() {
        let notes = load(&format!("{HEADER}2026-09-21 14:13:20,a,1,rx_bytes,,2.37469E+12")).unwrap().notes;
        assert!(notes[0].to_string().contains("read as UTC"));
        assert!(notes[1].to_string().contains("rounded numbers such as 2.37469E+12"));
    }

    #[test]
    fn what_cannot_be_read_stops_with_line_and_cause() {
        for (row, cause) in [
            ("01/02/2026 10:00,a,1,rx_bytes,,1", "line 2: \"01/02/2026 10:00\" is not a time"),
            ("1,a,1,rx_bytes,,about 5", "line 2: the value \"about 5\" of rx_bytes is not a number"),
            ("1,a,1,rx_bytes,,-5", "line 2: the value \"-5\" of rx_bytes is not a whole number"),
            ("1,a,1,pfc_rx_frames,8,5", "line 2: priority 8 is not from 0 to 7"),
            ("1,a,1,mesh_path_lost,16,5", "line 2: path 16 is not from 0 to 15"),
            ("1,a,1,mesh_rtt_probes,12,5", "line 2: bucket 12 is not from 0 to 11"),
            ("1,a,1,mesh_peer=b 1,,1", "line 2: mesh_peer needs its path as the index"),
            ("1,a,1,mesh_name=a 1,,1", "holds no samples"),
            ("1,a,1,mesh_peer,3,b 1", "write the signal as mesh_peer=TEXT"),
            ("1,,1,rx_bytes,,5", "line 2: device is empty"),
            ("1,a,1,ifInOctets,,5", "holds no samples\nin.csv, line 2: unknown signal"),
        ] {
            let error = load(&format!("{HEADER}{row}")).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
