//! Passes frames to another process, in order and with no copy. Either side may be killed.
//!
//!     cargo run --release --example share_frames
//!     cargo run --release --example share_frames -- produce frames.sock
//!     cargo run --release --example share_frames -- consume frames.sock --verbose
//!
//! The producer sends its ring's descriptor, the ring's size and the first frame's number, and then
//! the number of each frame that it has drawn. The consumer sends each number back when it has
//! finished with that slot.

pub mod ring;
pub mod socket;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use clap::{Parser, Subcommand};
use doorbell::Gpu;

use ring::{Checker, Ring, SLOTS};
use socket::{Connection, Listener};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The time between frames, as from a camera.
const PERIOD: Duration = Duration::from_millis(10);

const SAME_BUILD: &str = "Run the same build on both sides.";

/// Passes frames in GPU memory between two processes. With no command, it starts the second itself.
#[derive(Parser)]
pub struct Options {
    #[command(subcommand)]
    side: Option<Side>,
    /// Print a line for each frame
    #[arg(long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Side {
    /// Serve one consumer at a time
    Produce {
        socket: PathBuf,
        /// End when this many have been consumed
        #[arg(long)]
        frames: Option<u64>,
    },
    /// Check a producer's frames until it ends
    Consume { socket: PathBuf },
}

fn main() -> ExitCode {
    let consumer = |socket: &Path| {
        let mut command = Command::new(env::current_exe()?);
        command.arg("consume").arg(socket);
        Ok(command)
    };
    if let Err(error) = run(Options::parse(), consumer) {
        eprintln!("share_frames: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// `consumer` gives the command for a second process.
pub fn run(options: Options, consumer: impl FnOnce(&Path) -> Result<Command>) -> Result<()> {
    let (gpu, verbose) = (Gpu::open(0)?, options.verbose);
    match options.side {
        Some(Side::Consume { socket }) => consume(&gpu, &socket, verbose),
        Some(Side::Produce { socket, frames }) => {
            let (ring, listener) = (Ring::create(&gpu)?, Listener::bind(&socket)?);
            println!("producer: listening on {}", socket.display());
            produce(&ring, &listener, frames.unwrap_or(u64::MAX), verbose)
        }
        None => {
            let folder = tempfile::tempdir()?;
            let socket = folder.path().join("frames.sock");
            let (ring, listener) = (Ring::create(&gpu)?, Listener::bind(&socket)?);
            // On a thread, since it would wait for ever for another consumer if this one failed.
            let producer = thread::spawn(move || produce(&ring, &listener, 60, verbose));
            let status = consumer(&socket)?.status()?;
            if status.success() || producer.is_finished() {
                producer.join().or(Err("the producer panicked"))??;
            }
            status.success().then_some(()).ok_or(format!("the consumer failed: {status}").into())
        }
    }
}

fn produce(ring: &Ring, listener: &Listener, frames: u64, verbose: bool) -> Result<()> {
    let (descriptor, size) = ring.export()?;
    let mut returned = 0;
    while returned < frames {
        let mut consumer = listener.accept()?;
        consumer.send_descriptor(&descriptor)?;
        consumer.send(size as u64)?;
        consumer.send(returned)?;
        // Every slot is free again, and the frames that the last consumer held go to this one.
        let mut sent = returned;
        while returned < frames {
            if sent < frames && sent - returned < SLOTS {
                thread::sleep(PERIOD);
                ring.draw(sent)?;
                consumer.send(sent)?;
                if verbose {
                    println!("producer: sent frame {sent}");
                }
                sent += 1;
            } else if consumer.receive()? == Some(returned) {
                returned += 1;
            } else {
                println!("producer: lost the consumer; the next one starts at frame {returned}");
                break;
            }
        }
    }
    println!("producer: all {frames} frames were consumed");
    Ok(())
}

fn consume(gpu: &Gpu, socket: &Path, verbose: bool) -> Result<()> {
    let checker = Checker::new(gpu)?;
    let mut producer = Connection::to(socket)?;
    let (Some(descriptor), Some(size), Some(first)) =
        (producer.receive_descriptor()?, producer.receive()?, producer.receive()?)
    else {
        return Err("the producer ended before it shared its ring. Start another.".into());
    };
    let ring = Ring::import(gpu, descriptor, size as usize)?;
    let mut due = first;
    // If the producer dies, the numbers that it has sent still arrive, and the ring is still here.
    while let Some(number) = producer.receive()? {
        if number != due {
            return Err(format!("frame {number} came when {due} was due. {SAME_BUILD}").into());
        }
        if !checker.is_right(&ring, number)? {
            return Err(format!("frame {number} has the wrong pixels. {SAME_BUILD}").into());
        }
        if verbose {
            println!("consumer: checked frame {number}");
        }
        producer.send(number)?;
        due += 1;
    }
    println!("consumer: the producer has ended; frames {first}..{due} were right and in order");
    Ok(())
}
