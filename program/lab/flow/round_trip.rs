//! How fast does a stream go from a host ring, through the GPU, to a host ring, and do more blocks
//! cost more link traffic? Only the piece size, or the number of blocks, differs between runs.

use super::laps::Laps;
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit};
use doorbell_host::units::{self, GIB, KIB, MIB};

const ROUND_TRIP: &str = "flow/round-trip";
const TEN_BLOCKS: &str = "flow/ten-blocks";
const TRAFFIC: &str = "flow/ten-blocks/link-traffic";

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        (ROUND_TRIP, "host ring, a multiply on the GPU, host ring, in GB/s each way, by piece"),
        (TEN_BLOCKS, "the same with ten multiplies in a row"),
        (TRAFFIC, "the bytes over the link with ten multiplies, for each byte with one"),
    ],
    brief: false,
    run,
};

const PIECES: [usize; 6] = [16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB];
/// Smaller rings stay in the CPU's caches, and can beat copies of a large buffer.
const RING: usize = 128 * MIB;

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let (room, ()) = lab.fit(ROUND_TRIP, RING, (3, 11), |_| Ok(()))?;
    let ten_blocks_piece = PIECES.into_iter().rfind(|&piece| piece <= room / 32);
    let pattern = Laps::pattern(room);
    for piece in PIECES.into_iter().filter(|&piece| 8 * piece <= room) {
        // A small machine, or --max-size, gets short samples on small rings.
        let laps = match room {
            RING => Laps::new(&pattern, piece, RING, (4096 * piece).min(GIB)),
            _ => Laps::new(&pattern, piece, 8 * piece, 16 * piece),
        };
        let with_ten = Some(piece) == ten_blocks_piece;
        let variants = [(0, ROUND_TRIP), (1, TEN_BLOCKS)]
            .map(|(variant, id)| (variant, Figure::bytes(id, piece, Unit::GBps)));
        // Making the rings takes longer than a sample, so each flow gives several.
        let mut samples = [Vec::new(), Vec::new()];
        lab.compare(&variants[..1 + usize::from(with_ten)], |variant| {
            loop {
                match samples[variant].pop() {
                    Some(seconds) => return Ok(seconds),
                    None => samples[variant] = laps.run(gpu, [1, 10][variant])?.0,
                }
            }
        })?;
        if with_ten && lab.wants(TRAFFIC) {
            let traffic =
                |count| laps.run(gpu, count).map(|(_, run)| run.bytes_up + run.bytes_down);
            let (one, ten) = (traffic(1)?, traffic(10)?);
            let (shown_one, shown_ten) = (units::bytes(one), units::bytes(ten));
            let text = format!(
                "Ten GPU blocks in a row sent {shown_ten} over the link, and one sent {shown_one} \
                 for the same stream."
            );
            lab.derive(TRAFFIC, ten as f64 / one as f64, "x", text);
        }
    }
    Ok(())
}
