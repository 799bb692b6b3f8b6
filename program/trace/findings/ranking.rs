//! Puts all processes' losses together by the user's lines, and keeps those that matter.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::ledger::{Cause, Key, Loss};
use super::process::Accounts;
use super::rates::Rates;
use super::threads::{self, Spans};
use super::verdict::{Finding, Names, Verdict};
use super::{advice, words};
use crate::trace::shim::protocol::role::Resource;
use crate::trace::sites::{Framework, Place, Site};
use doorbell_host::units::seconds;

/// A saving of less than this share of the run is no finding.
const LEAST_SHARE: f64 = 0.01;
/// What has no known saving, or lies outside any loop, is mentioned from this share on.
const NOTABLE_SHARE: f64 = 0.1;
const MOST_ENTRIES: usize = 1 << 16;

/// A loss of any number of processes.
#[derive(Clone, Default)]
struct Total {
    loss: Loss,
    processes: Spans,
}

/// The totals of one cause at one of the user's lines.
#[derive(Default)]
struct Group {
    total: Total,
    /// The site of its largest part, the other end of that if it is a churn, and its saving.
    site: Option<Site>,
    other_end: Option<Place>,
    is_at_release: bool,
    largest: f64,
    /// How many more lines it stands for.
    other_lines: usize,
}

#[derive(Default)]
pub struct Totals {
    recurring: HashMap<Key, Total>,
    /// Pageable copies at start-up and exit.
    copied_once: Total,
    has_pinned: bool,
    ignored: u64,
    /// The most that `doorbell run` would save any one process.
    run_saving: f64,
}

impl Totals {
    pub fn add(&mut self, pid: u32, accounts: Accounts) {
        self.ignored += accounts.ignored;
        self.run_saving = self.run_saving.max(accounts.run_saving);
        for (key, loss, recurs) in accounts.losses {
            self.has_pinned |= key.cause == Cause::Churn(Resource::PinnedMemory);
            let one = Total { processes: Spans::of(pid, &loss), loss };
            if !recurs {
                if matches!(key.cause, Cause::PageableUpload | Cause::PageableDownload) {
                    self.copied_once.absorb(&one);
                }
            } else if self.recurring.len() < MOST_ENTRIES || self.recurring.contains_key(&key) {
                self.recurring.entry(key).or_default().absorb(&one);
            } else {
                self.ignored += one.loss.calls;
            }
        }
    }

    pub fn rank(self, run: f64, rates: Rates, mut names: Names) -> Verdict {
        let pins = Cause::Churn(Resource::PinnedMemory);
        let pinned_only_to_warm_up =
            self.has_pinned && !self.recurring.keys().any(|key| key.cause == pins);
        let notes = self.notes(run);

        let mut groups = group(self.recurring, &mut names);
        pool_small_launches(&mut groups, run);
        let mut findings: Vec<_> = groups
            .into_iter()
            .map(|(cause, group)| group.finding(cause, run, &rates, &names))
            .filter(|finding| match finding.saving_seconds {
                Some(saving) => saving >= LEAST_SHARE * run,
                None => finding.seconds >= NOTABLE_SHARE * run,
            })
            .collect();
        let saving = |finding: &Finding| finding.saving_seconds.unwrap_or(0.0);
        findings.sort_by(|a, b| saving(b).total_cmp(&saving(a)));
        let run_saving = Some(self.run_saving.min(run)).filter(|&it| it > LEAST_SHARE * run);
        Verdict { findings, rates, notes, run_saving, pinned_only_to_warm_up }
    }

    fn notes(&self, run: f64) -> Vec<String> {
        let (mut notes, once) = (Vec::new(), self.copied_once.saving(Cause::PageableUpload));
        if once > NOTABLE_SHARE * run {
            notes.push(format!(
                "Outside any loop, as at start-up or exit, copies of pageable memory took {} longer \
                 than those of pinned memory would.",
                seconds(once)
            ));
        }
        if self.ignored > 0 {
            let ignored = self.ignored;
            notes
                .push(format!("There were too many sites, and the findings lack {ignored} calls."));
        }
        notes
    }
}

/// Many stacks may lead through one line. Naming a stack is slow, so one that lost nothing is left.
fn group(totals: HashMap<Key, Total>, names: &mut Names) -> Vec<(Cause, Group)> {
    let mut groups = BTreeMap::<_, Group>::new();
    for (Key { cause, site }, total) in totals {
        if total.loss.saving == 0.0 && !cause.may_hide_its_saving() {
            continue;
        }
        let mut resolve = |id| names.sites.resolve(id, names.kernels).cloned();
        let (mut site, mut other_end) = (resolve(site), total.loss.released_at.and_then(resolve));
        // Under a framework's pool, the fault lies with the line that empties it.
        let is_at_release = cause == Cause::Churn(Resource::DeviceMemory)
            && other_end.as_ref().is_some_and(|it| it.framework.pools_memory());
        if is_at_release {
            (site, other_end) = (other_end, site);
        }
        let group = groups.entry((cause, site.as_ref().map(|it| it.place.clone()))).or_default();
        group.total.absorb(&total);
        if total.loss.saving >= group.largest {
            (group.largest, group.site) = (total.loss.saving, site);
            (group.other_end, group.is_at_release) = (other_end.map(|it| it.place), is_at_release);
            group.total.loss.kernel = total.loss.kernel;
        }
    }
    groups.into_iter().map(|((cause, _), group)| (cause, group)).collect()
}

/// One graph replaces the launches of many lines, so those too small to stand alone are one finding.
fn pool_small_launches(groups: &mut Vec<(Cause, Group)>, run: f64) {
    let is_small = |(cause, group): &mut (Cause, Group)| {
        *cause == Cause::SmallLaunches && group.total.saving(*cause) < LEAST_SHARE * run
    };
    let mut small: Vec<_> = groups.extract_if(.., is_small).map(|(_, group)| group).collect();
    small.sort_by(|a, b| a.total.loss.saving.total_cmp(&b.total.loss.saving));
    if let Some(mut pool) = small.pop() {
        small.iter().for_each(|other| pool.total.absorb(&other.total));
        pool.other_lines = small.len();
        groups.push((Cause::SmallLaunches, pool));
    }
}

impl Total {
    fn absorb(&mut self, other: &Self) {
        self.loss.absorb(&other.loss);
        self.processes.absorb(&other.processes);
    }

    fn saving(&self, cause: Cause) -> f64 {
        threads::saving(cause, &self.loss, &self.processes)
    }
}

impl Group {
    fn finding(self, cause: Cause, run: f64, rates: &Rates, names: &Names) -> Finding {
        let loss = &self.total.loss;
        let framework = self.site.as_ref().map_or(Framework::default(), |site| site.framework);
        let ranks = self.total.processes.ids().filter_map(|pid| names.processes.rank(pid));
        // The host sees neither how much kernels would overlap, nor the GPU's faults.
        let is_known = !cause.may_hide_its_saving() || loss.saving > 0.05 * loss.seconds;
        let is_upper_bound = is_known && threads::may_be_hidden(loss);
        let caveat = if is_upper_bound { words::UPPER_BOUND } else { "" };
        let evidence = words::Evidence {
            loss,
            kernel: loss.kernel.and_then(|index| names.kernels.name(index)),
            other_end: self.other_end.as_ref(),
            is_at_release: self.is_at_release,
            other_lines: self.other_lines,
        };
        Finding {
            id: words::id(cause),
            framework,
            ranks: Vec::from_iter(BTreeSet::from_iter(ranks)),
            calls: loss.calls,
            seconds: loss.seconds,
            bytes: Some(loss.bytes).filter(|&bytes| bytes > 0),
            saving_seconds: is_known.then(|| self.total.saving(cause).min(run)),
            is_upper_bound,
            cause: words::cause(cause, &evidence, rates) + caveat,
            advice: advice::advice(cause, framework).to_owned(),
            via: self.site.as_ref().and_then(|site| site.via.clone()),
            site: self.site.map(|site| site.place),
        }
    }
}
