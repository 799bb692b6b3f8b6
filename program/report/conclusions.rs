//! Putting what the experiments concluded into the sentences that the run file holds.

use doorbell_host::units::{bytes, figure, seconds};
use doorbell_run::pipeline::Timeline;
use doorbell_run::{Conclusion, Derived, PageKind, Results, StreamState, Wait};

/// The experiments' results with their derived figures, less those in doubt, and with what each
/// timeline shows.
pub fn concluded(mut results: Results, conclusions: &[Conclusion]) -> Results {
    results.derived.extend(conclusions.iter().filter_map(|&conclusion| {
        let (figure, value) = conclusion.derived();
        Derived::new(figure, value, sentence(conclusion, value))
    }));
    results.withhold_derived();
    let timelines = &mut results.pipeline.timelines;
    *timelines = timelines.drain(..).map(Timeline::analysed).collect();
    results
}

fn sentence(conclusion: Conclusion, value: f64) -> String {
    match conclusion {
        Conclusion::FixedCost { fixed, from_size } => format!(
            "A pinned upload costs {} before its first byte, by a line fitted from {} up.",
            seconds(fixed),
            bytes(from_size)
        ),
        Conclusion::CostPerByte { fixed, per_byte } => format!(
            "Each byte adds {} ps ({} GB/s), so the fixed cost is half the time at {}.",
            figure(per_byte * 1e12),
            figure(1e-9 / per_byte),
            bytes((fixed / per_byte) as u64)
        ),
        Conclusion::CostPerPiece { size, pieces, as_one, as_pieces } => format!(
            "{} takes {} as one copy and {} as {pieces}, so each further piece costs {}.",
            bytes(size),
            seconds(as_one),
            seconds(as_pieces),
            seconds(value / 1e6)
        ),
        Conclusion::InlineLimit { stream, limit, largest_tried } => {
            inline_limit(stream, limit, largest_tried)
        }
        Conclusion::CpuShare { size, whole, cpu, dma } => format!(
            "A pageable upload of {} takes {}. Alone, one thread's copy of it takes {} and its \
             DMA {}; the driver can overlap the two.",
            bytes(size),
            seconds(whole),
            seconds(cpu),
            seconds(dma)
        ),
        Conclusion::ReusesToPay { size, cost, saving } => format!(
            "Registering {} costs {} and saves {} an upload, so against the driver's own copy it \
             pays from upload number {value} on.",
            bytes(size),
            seconds(cost),
            seconds(saving)
        ),
        Conclusion::CostPerPage { kind, page_size, each } => format!(
            "In {} pages, pinning and mapping cost {} for each {}.",
            if kind == PageKind::Huge { "huge" } else { "ordinary" },
            seconds(each),
            bytes(page_size)
        ),
        Conclusion::Translation { narrowest, widest, ns, is_split } => format!(
            "Spreading the same lines over {}, from {}, adds {ns:.0} ns to each load from host \
             memory.{}",
            bytes(widest),
            bytes(narrowest),
            if is_split { "" } else { UNSPLIT }
        ),
        Conclusion::TranslationInGpu { ns } => format!(
            "{ns:.0} ns of that is the GPU's own MMU: it remains when the bus addresses stay still."
        ),
        Conclusion::TranslationOutside { ns } => format!(
            "{ns:.0} ns arises outside the GPU. That is an upper bound on the IOMMU's share: DRAM \
             locality changes too, and one boot cannot tell them apart."
        ),
        Conclusion::ReplaysToPay { kernels, cost, saving } => format!(
            "A graph of {kernels} kernels costs {} to build and saves {} a replay, so it pays from \
             replay number {value} on.",
            seconds(cost),
            seconds(saving)
        ),
        Conclusion::Interrupts { wait, waits, taken } => {
            let how = match wait {
                Wait::Spin => "spinning",
                Wait::Sleep => "sleeping",
                Wait::Flag => "flag-polling",
            };
            format!("During {waits} {how} waits, this machine's GPUs raised {taken} interrupts.")
        }
        Conclusion::LinkTraffic { one_block, ten_blocks } => format!(
            "Ten GPU blocks in a row sent {} over the link, and one sent {} for the same stream.",
            bytes(ten_blocks),
            bytes(one_block)
        ),
    }
}

const UNSPLIT: &str =
    " Without the aliased control, this cannot be split between the GPU's MMU and the IOMMU.";

fn inline_limit(stream: StreamState, limit: u64, largest_tried: u64) -> String {
    let when = match stream {
        StreamState::Idle => "On an idle stream",
        StreamState::Busy => "Behind other work",
    };
    let size = bytes(limit);
    match limit {
        0 => format!(
            "{when}, no pinned upload travels inside the commands: the GPU fetches even one byte."
        ),
        _ if limit == largest_tried => format!(
            "{when}, even a {size} pinned upload is read when it is submitted; no larger one was \
             tried."
        ),
        _ => format!(
            "{when}, pinned uploads of up to {size} travel inside the commands; the GPU fetches \
             larger ones."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(conclusion: Conclusion) -> (String, f64, String) {
        let Derived { id, value, text, .. } =
            concluded(Results::default(), &[conclusion]).derived.remove(0);
        (id, value, text)
    }

    #[test]
    fn a_sentence_gives_its_figures_value() {
        let (id, value, text) =
            said(Conclusion::ReusesToPay { size: 1 << 26, cost: 0.02, saving: 0.008 });
        assert_eq!((&*id, value), ("staging/reuses-to-pay", 3.0));
        assert!(text.starts_with("Registering 64 MiB") && text.ends_with("upload number 3 on."));

        let (id, value, text) = said(Conclusion::CostPerPiece {
            size: 4096,
            pieces: 11,
            as_one: 1e-5,
            as_pieces: 4e-5,
        });
        assert_eq!((&*id, value), ("descriptor/cost-per-piece", 3.0));
        assert!(text.ends_with("each further piece costs 3.00 µs."), "{text}");
    }

    #[test]
    fn what_is_negative_or_not_finite_is_not_said() {
        let conclusions = [
            Conclusion::TranslationInGpu { ns: -5.0 },
            Conclusion::LinkTraffic { one_block: 0, ten_blocks: 0 },
        ];
        let results = concluded(Results::default(), &conclusions);
        assert_eq!(results.derived, []);
        assert_eq!(
            Vec::from_iter(results.skipped.iter().map(|skipped| &skipped.id)),
            ["iommu/translation/gpu-mmu"]
        );
    }
}
