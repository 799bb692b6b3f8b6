//! `doorbell bench`.

use std::process::ExitCode;

use super::Common;
use super::failure::{Failure, Outcome, print, print_json};
use super::measure::{Limits, measure, open_gpu, steps};
use super::views::Views;
use crate::lab::child::{self, Role};
use crate::lab::experiments;
use crate::lab::harness::Settings;
use crate::report::terminal::table;
use doorbell::measure::Turns;
use doorbell_run::Label;

#[derive(clap::Args)]
pub struct Args {
    /// Measure only the ids that start with one of these, such as staging/upload
    #[arg(value_name = "ID-PREFIX")]
    prefixes: Vec<String>,
    /// List the ids, which needs no GPU
    #[arg(long, conflicts_with_all = ["csv", "html", "save"])]
    list: bool,
    /// Be one of the processes that an experiment starts
    #[arg(long, hide = true, requires = "child_size")]
    child: Option<Role>,
    #[arg(long, hide = true, requires = "child")]
    child_size: Option<usize>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    views: Views,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    if let Some((role, size)) = args.child.zip(args.child_size) {
        child::play(role, common.device, size);
        return Ok(ExitCode::SUCCESS);
    }
    let labels = || experiments().flat_map(|experiment| experiment.labels());
    if let Some(unknown) = args
        .prefixes
        .iter()
        .find(|prefix| !labels().any(|label| label.id.starts_with(prefix.as_str())))
    {
        return Err(Failure::input(format_args!(
            "no id starts with {unknown:?}; `doorbell bench --list` shows them all"
        )));
    }
    let settings =
        Settings { prefixes: args.prefixes.clone(), brief: false, max_size: args.limits.max_size };
    if args.list {
        let wanted = labels().filter(|&label| settings.wants(label));
        if common.json {
            print_json(
                &wanted
                    .map(|Label { id, description, .. }| serde_json::json!({ "id": id, "measures": description }))
                    .collect::<Vec<_>>(),
            )?;
        } else {
            print(&table(
                &["id", "measures"],
                2,
                wanted.map(|Label { id, description, .. }| {
                    vec![id.to_string(), description.to_string()]
                }),
            ))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    args.views.check(Vec::new(), common)?;
    let steps = steps(&settings);
    let gpu = open_gpu(common).map_err(|failure| failure.or_see("doorbell report --bundled"))?;
    measure(&gpu, settings, args.limits.sampler(Turns::default()), steps)?
        .finish(&args.views, common)
}
