//! `fabricscope export`: writes past counters for other tools, or an incident for another machine.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use fabricscope_analysis::export::{Export, Filter, Format};

use crate::input::{self, InputFlags, JobsFlag, PortFlags, WindowFlags};
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::overwrite::refuse_to_overwrite;
use crate::render::counted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatFlag {
    /// The counter file.
    Csv,
    /// One file that DuckDB and pandas read, and that replays on any machine.
    Parquet,
    /// Text for promtool tsdb create-blocks-from openmetrics.
    Openmetrics,
    /// A new data folder, as a collector would have written it.
    Recording,
}

impl From<FormatFlag> for Format {
    fn from(flag: FormatFlag) -> Self {
        match flag {
            FormatFlag::Csv => Self::Csv,
            FormatFlag::Parquet => Self::Parquet,
            FormatFlag::Openmetrics => Self::Openmetrics,
            FormatFlag::Recording => Self::Recording,
        }
    }
}

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Anything that replay takes.
    input: String,
    /// What to write [default: by the name of --output, else csv].
    #[arg(long)]
    format: Option<FormatFlag>,
    /// Where to write it; a text format is compressed if the name ends in .gz [default: standard output].
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    window: WindowFlags,
    /// Only the minutes around this incident. As Parquet, which is then the default, it replays anywhere.
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    #[command(flatten)]
    ports: PortFlags,
    /// Only these signals, written as for --device.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    signal: Vec<String>,
    /// Give CSV a seventh column, which marks restarted, saturated and vanished series.
    #[arg(long)]
    with_quality: bool,
    /// Replace names, addresses, serials, descriptions and jobs, so that the file can be sent to others.
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
    #[command(flatten)]
    jobs: JobsFlag,
    #[command(flatten)]
    flags: InputFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let path = args.output.as_deref().filter(|path| *path != Path::new("-"));
    if let Some(path) = path {
        args.flags.refuse_to_overwrite(Some(&args.input), "--output", path)?;
        refuse_to_overwrite([args.jobs.file()], "--output", path)?;
    }
    if args.anonymise && args.input == "-" {
        return Err(anyhow!("--anonymise reads its input twice, so save standard input to a file first"))
            .bad_input();
    }
    let bundle = args.incident.as_ref().and(path).map(|_| Format::Parquet);
    let format =
        args.format.map(Format::from).or(path.and_then(Format::of)).or(bundle).unwrap_or(Format::Csv);
    let export = Export {
        bounds: args.window.bounds(),
        incident: args.incident.as_deref(),
        filter: Filter::new(args.ports.filter(), args.signal.clone()).bad_input()?,
        format,
        path,
        with_quality: args.with_quality,
        anonymise: args.anonymise,
    };
    let samples = export.run(|| args.jobs.add_to(input::open(&args.input, &args.flags)?))?;
    if let Some(path) = path {
        tracing::info!("wrote {} to {}", counted(samples, "sample"), path.display());
    }
    Ok(Verdict::Done)
}
