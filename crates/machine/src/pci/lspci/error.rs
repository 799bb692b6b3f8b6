//! Why a text is refused.

/// Far more than any machine has. They keep the work on a hostile file small.
pub(super) const MOST_DEVICES: usize = 8192;
pub(super) const MOST_GPUS: usize = 512;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is empty")]
    Empty,
    #[error("it is compressed. Unpack it first, as in `zcat FILE | doorbell inspect --from -`")]
    Compressed,
    #[error(
        "it is not lspci's output: no line names a device, as in \
         `01:00.0 VGA compatible controller: NVIDIA …`. The forms of `lspci -t` and `-m` are not \
         read. Use `sudo lspci -vvnn`"
    )]
    NotLspci,
    #[error("it lists over {MOST_DEVICES} devices or {MOST_GPUS} GPUs, so it is not one machine's")]
    TooMany,
}
