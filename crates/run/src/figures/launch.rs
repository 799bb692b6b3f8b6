//! Starting a kernel, and learning of its end.

use crate::declare::declare;

declare! {
    family "launch";
    measured {
        CHAIN_STREAM = "launch/chain/stream", Us by Count,
            "N empty kernels launched one by one, until the last has ended";
        CHAIN_GRAPH = "launch/chain/graph", Us by Count, "the same as a graph";
        CHAIN_GRAPH_CROWDED = "launch/chain/graph-crowded", Us by Count,
            "that graph once 16 other streams have each launched a kernel";
        CHAIN_GRAPH_SUBMIT = "launch/chain/graph-submit", Us by Count,
            "CPU time to submit that graph";
        CHAIN_GRAPH_BUILD = "launch/chain/graph-build", Us by Count,
            "capturing and instantiating it";
        UPDATE_GRAPH = "launch/update/graph", Us by Count,
            "giving each of a graph's N kernels three new pointers, and replaying it";
        UPDATE_RECAPTURE = "launch/update/recapture", Us by Count,
            "the same by capturing it again and updating the instance";
        SUBMIT_WRAPPER = "launch/submit/wrapper", Us by Count,
            "CPU time to launch a kernel with three buffers";
        SUBMIT_RAW = "launch/submit/raw", Us by Count, "the same by a raw call";
        ARGUMENTS = "launch/arguments", Us by Bytes,
            "CPU time to launch, by the size of the arguments";
        ROUND_TRIP_SYNC = "launch/round-trip/sync", Us by Count,
            "launch a kernel and wait for its stream";
        ROUND_TRIP_FLAG = "launch/round-trip/flag", Us by Count,
            "launch one and poll a word that it writes";
        ROUND_TRIP_MAILBOX = "launch/round-trip/mailbox", Us by Count,
            "ring a resident kernel's doorbell and poll its fence";
        WAIT_SPIN_LATENCY = "launch/wait/spin/latency", Us by Count,
            "how much longer than a 200 us kernel it takes to launch it and spin";
        WAIT_SLEEP_LATENCY = "launch/wait/sleep/latency", Us by Count,
            "the same, sleeping until an interrupt";
        WAIT_FLAG_LATENCY = "launch/wait/flag/latency", Us by Count,
            "the same, polling a mapped word";
        WAIT_SPIN_CPU = "launch/wait/spin/cpu", Us by Count, "the CPU time of that launch and wait";
        WAIT_SLEEP_CPU = "launch/wait/sleep/cpu", Us by Count, "the same, sleeping";
        WAIT_FLAG_CPU = "launch/wait/flag/cpu", Us by Count, "the same, polling";
        SUBMIT_CUDARC = "launch/submit/cudarc", Us by Count,
            "CPU time to launch a kernel with three buffers through cudarc";
        SUBMIT_CUDARC_UNTRACKED = "launch/submit/cudarc-untracked", Us by Count,
            "the same with its event tracking off";
    }
    derived {
        REPLAYS_TO_PAY = "launch/replays-to-pay", "replays", "the replay from which a graph pays";
        WAIT_SPIN_INTERRUPTS = "launch/wait/spin/interrupts", "interrupts",
            "interrupts for each wait";
        WAIT_SLEEP_INTERRUPTS = "launch/wait/sleep/interrupts", "interrupts", "the same, sleeping";
        WAIT_FLAG_INTERRUPTS = "launch/wait/flag/interrupts", "interrupts", "the same, polling";
    }
}
