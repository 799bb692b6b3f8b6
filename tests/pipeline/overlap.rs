//! What is read from a timeline.

use doorbell_run::pipeline::Timeline;

use crate::sample::timeline;

fn cause(line: &Timeline) -> String {
    line.measure_overlap().cause.unwrap()
}

#[test]
fn overlap_and_idle_are_shares_of_the_batch() {
    // Six steps, of which the first and the last have one stage.
    let piped = timeline("", 100.0, false).measure_overlap();
    assert_eq!((piped.overlap, piped.idle, piped.cause), (4.0 / 6.0, 0.0, None));
    // 1200 µs of work in 2400.
    let spaced = timeline("", 700.0, false).measure_overlap();
    assert_eq!((spaced.overlap, spaced.idle), (0.0, 0.5));
}

#[test]
fn the_cause_comes_from_the_spans() {
    assert!(cause(&timeline("", 300.0, true)).contains("67% of the batch inside the copy calls"));
    assert!(cause(&timeline("", 3000.0, true)).contains("the CPU sets the pace"));
    let serial = timeline("", 300.0, false);
    assert!(cause(&serial).contains("queued in time"));

    let mut stray = serial.clone();
    stray.rows[2].spans[0].kind = "legacy".into();
    assert!(cause(&stray).contains("legacy stream"));

    let mut one_stream = serial.clone();
    let moved = Vec::from_iter(one_stream.rows.drain(2..).flat_map(|row| row.spans));
    one_stream.rows[1].spans.extend(moved);
    assert!(cause(&one_stream).contains("one stream"));

    let mut one_piece = serial;
    one_piece.rows.iter_mut().for_each(|row| row.spans.retain(|span| span.chunk == 0));
    assert!(cause(&one_piece).contains("one piece"));
}
