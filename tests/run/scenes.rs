//! The situations in programs/scenes.c, each of which must pass plain and helped.

use crate::support::profile::{DISCRETE, ORIN, THOR, TWO_GPUS, WSL2};
use crate::workshop::{Helped, Workshop};

fn play_in(workshop: &Workshop, scene: &str) -> Helped {
    let program = format!("./scenes {scene}");
    let plain = workshop.plain(&program);
    let helped = workshop.helped("--threshold 0 --threads 4 --memcpy", &program);
    assert_eq!(helped.output, plain);
    println!("{}", helped.summary);
    helped
}

fn play(scene: &str) -> Helped {
    play_in(&Workshop::for_any_gpu("scenes"), scene)
}

#[test]
fn an_upload_to_a_held_stream_returns_as_the_drivers_does() {
    let helped = play("held_stream");
    assert_eq!([helped.taken("upload"), helped.taken("pin")], [0, 1]);
    assert!(helped.passed("busy-stream") > 0);
}

#[test]
fn a_forked_child_shares_pinned_memory_and_needs_no_worker() {
    assert_eq!(play("forks").all_taken()[2..], [1, 0]);
}

#[test]
fn a_process_may_end_in_mid_copy() {
    for scene in ["exit_in_mid_copy", "exec_in_mid_copy"] {
        assert!(play(scene).taken("upload") >= 4);
    }
}

#[test]
fn a_collector_can_stop_a_thread_in_mid_copy() {
    assert!(play("stop_the_world").taken("upload") > 4);
}

#[test]
fn a_mapping_can_grow_after_a_download_into_a_part_of_it() {
    assert_eq!(play("remap").taken("download"), 2);
}

#[test]
fn memcpy_into_registered_memory_is_helped_from_the_second_on() {
    assert_eq!(play("own_staging").all_taken(), [0, 0, 0, 2]);
}

#[test]
fn a_memset_is_shared_where_it_would_take_page_faults() {
    let has_huge_pages = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
    assert_eq!(play("memsets").taken("memset"), u64::from(has_huge_pages));
}

#[test]
fn a_signal_handler_may_call_memcpy() {
    assert!(play("memcpy_in_a_handler").taken("memcpy") >= 20);
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "needs a kernel's own madvise, which qemu lacks")]
fn a_fault_is_handled_on_the_programs_own_thread() {
    let helped = play("write_barrier");
    assert_eq!([helped.taken("download"), helped.passed("failed")], [4, 2]);
}

#[test]
fn what_a_context_pinned_ends_with_it() {
    assert_eq!(play("contexts").all_taken(), [6, 6, 48, 0]);
    assert_eq!(play("another_context_ends").taken("pin"), 1);
}

#[test]
fn pools_and_mappings_are_helped_and_a_hole_is_the_drivers_error() {
    let helped = play("mappings");
    assert!(helped.taken("upload") > 0 && helped.passed("bad-arguments") > 0);
}

#[test]
fn each_gpu_is_helped_and_another_contexts_memory_is_passed_on() {
    let helped = play_in(&Workshop::for_fake(TWO_GPUS, "scenes"), "two_gpus");
    assert_eq!(
        [helped.taken("upload"), helped.taken("download"), helped.passed("peer")],
        [4, 4, 1]
    );
}

#[test]
fn integrated_and_coherent_gpus_are_left_alone() {
    for profile in [ORIN, THOR] {
        let helped = play_in(&Workshop::for_fake(profile, "scenes"), "all_helps");
        assert_eq!((helped.all_taken(), helped.passed("no-link")), ([0; 4], 9));
    }
}

#[test]
fn pinning_is_the_drivers_where_registered_memory_has_another_address() {
    assert_eq!(
        play_in(&Workshop::for_fake(WSL2, "scenes"), "all_helps").all_taken()[..3],
        [4, 4, 0]
    );
}

#[test]
fn small_calls_start_no_thread_and_large_ones_no_more_than_allowed() {
    let workshop = Workshop::for_any_gpu("scenes");
    let most = doorbell_host::usable_cpus().min(3) - 1;
    assert_eq!(
        workshop.helped("--threads 3 --memcpy", "./scenes threads").output,
        format!("0 {most}\n")
    );
    assert_eq!(workshop.helped("--threads 1", "./scenes threads").output, "0 0\n");
}

#[test]
fn a_failure_of_our_own_calls_leaves_the_work_to_the_driver() {
    let workshop = Workshop::for_fake(DISCRETE, "scenes");
    for calls in
        ["cuEventCreate", "cuMemHostRegister", "cuEventRecord", "cuEventQuery", "DtoHAsync"]
    {
        for when in ["0 1000000", "0 1", "1 1"] {
            let mut command = workshop.command("--threshold 0", "./scenes all_helps");
            let helped =
                workshop.finish(command.env("FAKE_CUDA_FAIL", format!("{calls} {when} 2")));
            assert!(helped.passed("failed") > 0, "{calls} {when}: {}", helped.summary);
        }
    }
}
