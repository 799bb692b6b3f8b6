//! Says what a scene shows. Each sentence is made from what was seen, and is left out otherwise.

use super::{Explanation, Path, Step, work};
use crate::trace::scenes::{Scene, bar, fault};
use crate::trace::words::counted;
use doorbell_decode::effects::Effect;
use doorbell_decode::ioctl::{CLASS_PINNED_PAGES, Ioctl};
use doorbell_host::units::{figure, seconds};
use doorbell_run::Counts;

pub fn of(seen: &Explanation) -> Vec<String> {
    let of_last_call = |say: fn(&Path) -> Option<String>| say(&seen.calls.last()?.path);
    let particular = match seen.scene {
        Scene::Init => init(seen),
        Scene::Context => context(seen),
        Scene::Alloc | Scene::HostAlloc | Scene::Register => allocation(seen),
        Scene::Vmm => vmm(seen),
        Scene::CopyPinned | Scene::CopyPageable | Scene::CopySmall => of_last_call(work::copy),
        Scene::Memset => of_last_call(work::memset),
        Scene::Launch => of_last_call(work::launch),
        Scene::FirstLaunch => first_launch(seen),
        Scene::Graph => of_last_call(work::graph),
        Scene::GraphUpdate => of_last_call(work::update),
        Scene::Event => of_last_call(work::event),
        Scene::WaitSpin | Scene::WaitSleep => wait(seen),
        Scene::ManagedFault => managed_fault(seen),
        Scene::Hello => hello(seen),
        Scene::Bar => loads(seen),
        Scene::Fault => illegal_access(seen),
    };
    let split = seen.counts.as_ref().filter(|_| seen.scene != Scene::Hello).and_then(split);
    split.into_iter().chain(particular).collect()
}

/// Which side of the split did the work.
fn split(counts: &Counts) -> Option<String> {
    let ioctls = counted(counts.ioctls?, "ioctl");
    Some(match (counts.ioctls?, counts.command_words.zip(counts.doorbells)) {
        (0, Some((words @ 1.., doorbells))) => format!(
            "libcuda made no ioctl: it wrote {} to memory and rang the doorbell {}.",
            counted(words, "command word"),
            times(doorbells)
        ),
        (0, _) => "libcuda made no ioctl.".to_owned(),
        (_, Some((0, 0))) => {
            format!("This is the kernel driver's work: {ioctls}, and no doorbell from libcuda.")
        }
        (_, Some((_, doorbells))) => {
            format!("libcuda made {ioctls}, and itself rang the doorbell {}.", times(doorbells))
        }
        (_, None) => format!("libcuda made {ioctls}."),
    })
}

fn times(count: u64) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

fn init(seen: &Explanation) -> Option<String> {
    let controls = seen.ioctls().filter(|ioctl| ioctl.is("NV_ESC_RM_CONTROL")).count();
    let maps_doorbell = |step: &Step| matches!(step, Step::Mmap { holds_doorbell: true, .. });
    let state = match seen.steps().any(maps_doorbell) {
        true => "The doorbell is mapped, but there is no channel for work yet.",
        false => "There is no channel for work yet.",
    };
    (controls > 0 && seen.channels.is_empty())
        .then(|| format!("{controls} are control commands. {state}"))
}

fn context(seen: &Explanation) -> Option<String> {
    (!seen.channels.is_empty()).then(|| {
        format!(
            "The kernel driver made {}, so that later work need not pass through it.",
            counted(seen.channels.len() as u64, "channel")
        )
    })
}

fn allocation(seen: &Explanation) -> Option<String> {
    let time_in = |wanted: fn(&Ioctl) -> bool| {
        let time = |step: &Step| match step {
            Step::Ioctl { ioctl, seconds, .. } if wanted(ioctl) => Some(*seconds),
            _ => None,
        };
        seen.steps().filter_map(time).reduce(|a, b| a + b).map(seconds)
    };
    let mapping = time_in(|ioctl| ioctl.is("UVM_MAP_EXTERNAL_ALLOCATION"))?;
    let pinning = time_in(|ioctl| ioctl.class.is_some_and(|c| c.number == CLASS_PINNED_PAGES));
    let first = match pinning {
        Some(time) => format!("Pinning the pages took {time}"),
        None => format!("Allocating took {}", time_in(|ioctl| ioctl.class.is_some())?),
    };
    Some(format!("{first}, and entering them in the GPU's page tables {mapping}."))
}

fn vmm(seen: &Explanation) -> Option<String> {
    let maps = |step: &Step| matches!(step, Step::Ioctl { ioctl, .. } if ioctl.is("UVM_MAP_EXTERNAL_ALLOCATION"));
    let call = seen.calls.iter().find(|call| call.path.steps.iter().any(maps))?;
    Some(format!("It is {} that has the GPU's page tables written.", call.name))
}

fn first_launch(seen: &Explanation) -> Option<String> {
    let calls = seen.calls.iter().map(|call| (call.name.as_str(), &call.path));
    work::code_upload(calls, seen.launch.as_ref()?.qmd.program.address)
}

fn wait(seen: &Explanation) -> Option<String> {
    let cost = seen.calls.first()?.cost;
    let how = if cost.sleeps == 0 { "never slept" } else { "slept" };
    let asked = match seen.effects().any(|effect| *effect == Effect::Interrupt) {
        true => "; the commands ask for an interrupt",
        false if seen.effects().next().is_some() => "; the commands ask for no interrupt",
        false => "",
    };
    let came =
        cost.interrupts.map_or(String::new(), |count| format!(", and Linux counted {count}"));
    let came = if asked.is_empty() { "" } else { &came };
    let (cpu, all) = (seconds(cost.cpu_seconds), seconds(cost.seconds));
    Some(format!("The thread {how}, and used {cpu} of CPU time in {all}{asked}{came}."))
}

fn managed_fault(seen: &Explanation) -> Option<String> {
    let [on_gpu, on_cpu] = [seen.calls.first()?.cost, seen.calls.get(1)?.cost];
    let interrupts = on_gpu.interrupts.map(|count| format!(" and {}", counted(count, "interrupt")));
    let moral = match on_cpu.page_faults {
        0 => "",
        _ => ": managed memory enters the kernel driver by faults",
    };
    Some(format!(
        "The GPU's write took {}{}, and the CPU's read {} and {}{moral}.",
        seconds(on_gpu.seconds),
        interrupts.unwrap_or_default(),
        seconds(on_cpu.seconds),
        counted(on_cpu.page_faults, "page fault")
    ))
}

fn hello(seen: &Explanation) -> Option<String> {
    let cards = match seen.setup.branch {
        Some(_) => format!(" and has {}", counted(seen.cards.len() as u64, "card")),
        None => String::new(),
    };
    Some(format!(
        "With no libcuda, the kernel driver said that it is version {}{cards}. libcuda is only a \
         library that asks the same node.",
        seen.driver.as_ref()?
    ))
}

fn loads(seen: &Explanation) -> Option<String> {
    let time = |memory| seen.loads.iter().find(|load| load.memory == memory)?.nanoseconds;
    let (cached, combined) = (time(bar::CACHED)?, time(bar::WRITE_COMBINED)?);
    let through_bar = match time(bar::THROUGH_BAR) {
        Some(time) => format!(
            "A load through the BAR goes to the card and back, and takes {} times as long as one \
             from the cache.",
            figure(time / cached)
        ),
        None => "This process has no ring in a BAR mapping to time.".to_owned(),
    };
    let combined = match combined / cached {
        ..2.0 => "Write-combined memory reads like cached memory here.".to_owned(),
        ratio => format!("One from write-combined memory takes {} times as long.", figure(ratio)),
    };
    Some(format!("{through_bar} {combined}"))
}

fn illegal_access(seen: &Explanation) -> Option<String> {
    let of = |process| seen.results.iter().filter(move |result| result.process == process);
    let mut from_failure = of(fault::CHILD).map(|result| &result.error).skip_while(|e| e.is_none());
    let Some(Some(error)) = from_failure.next() else {
        return Some("The child's access gave no error.".to_owned());
    };
    let sticks = match from_failure.all(|later| later.as_ref() == Some(error)) {
        true => "and so did every later call: the error sticks to its context",
        false => "though not every later call did",
    };
    let parent = match of(fault::PARENT).all(|result| result.error.is_none()) {
        true => "has its own page tables and channels, and went on working",
        false => "failed too",
    };
    Some(format!("The child got {error}, {sticks}. The parent's context {parent}."))
}
