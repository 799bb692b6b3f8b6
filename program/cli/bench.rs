//! `doorbell bench`.

use std::process::ExitCode;

use super::Common;
use super::failure::{Failure, Outcome, print, print_json};
use super::measure::{Limits, measure, open_gpu, steps};
use super::views::Views;
use crate::lab::{Settings, experiments};
use crate::report::terminal::table;
use doorbell::measure::Turns;

#[derive(clap::Args)]
pub struct Args {
    /// Measure only the ids that start with one of these, such as staging/upload
    #[arg(value_name = "ID-PREFIX")]
    prefixes: Vec<String>,
    /// List the ids, which needs no GPU
    #[arg(long, conflicts_with_all = ["csv", "html", "save"])]
    list: bool,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    views: Views,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let ids = || experiments().flat_map(|experiment| experiment.ids);
    if let Some(unknown) =
        args.prefixes.iter().find(|prefix| !ids().any(|(id, _)| id.starts_with(prefix.as_str())))
    {
        return Err(Failure::input(format_args!(
            "no id starts with {unknown:?}; `doorbell bench --list` shows them all"
        )));
    }
    let settings =
        Settings { prefixes: args.prefixes.clone(), brief: false, max_size: args.limits.max_size };
    if args.list {
        let wanted = ids().filter(|(id, _)| settings.wants(id));
        if common.json {
            print_json(
                &wanted
                    .map(|(id, what)| serde_json::json!({ "id": id, "measures": what }))
                    .collect::<Vec<_>>(),
            )?;
        } else {
            print(&table(
                &["id", "measures"],
                2,
                wanted.map(|(id, what)| vec![id.to_string(), what.to_string()]),
            ))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    args.views.check(Vec::new(), common)?;
    let steps = steps(&settings);
    measure(&open_gpu(common)?, settings, args.limits.sampler(Turns::default()), steps)?
        .finish(&args.views, common)
}
