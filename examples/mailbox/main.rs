//! A round trip to the GPU with no driver call. The mailbox is an experiment and not part of the
//! library, so copy mailbox.rs to use it. `doorbell bench launch` measures that very file.

mod mailbox;

use std::time::Instant;

const REQUESTS: u32 = 100_000;

fn main() -> doorbell::Result<()> {
    let stream = doorbell::Gpu::open(0)?.stream()?;
    mailbox::with_mailbox(&stream, |mailbox| {
        let (start, mut expected) = (Instant::now(), 0);
        for command in 0..REQUESTS {
            mailbox.submit(command)?;
            expected = mailbox::digest(expected, command);
            assert_eq!(mailbox.wait()?, expected);
        }
        let each = start.elapsed() / REQUESTS;
        println!("{REQUESTS} round trips of {each:?} each, with {} launches", mailbox.launches());
        Ok(())
    })
}
