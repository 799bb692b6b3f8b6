//! What a batch in chunks should take, from the times of its stages alone.

/// The seconds that each stage takes for all the chunks, with nothing else running.
#[derive(Clone, Copy, Debug)]
pub struct Stages {
    pub upload: f64,
    pub kernel: f64,
    pub download: f64,
    /// Uploads and downloads at once. They share the link, so this is more than either.
    pub both_ways: f64,
}

impl Stages {
    /// In step n, chunk n goes up, chunk n - 1 is computed and chunk n - 2 comes down. A step lasts
    /// as long as its slowest part, and the first and last two, fill and drain, have fewer parts.
    pub fn predict(self, chunks: usize, streams: usize, copy_engines: u32) -> f64 {
        if streams < 2 || copy_engines == 0 {
            return self.upload + self.kernel + self.download;
        }
        let step = |step: usize| {
            let part = |lag, time| if (lag..chunks + lag).contains(&step) { time } else { 0.0 };
            let (up, kernel, down) =
                (part(0, self.upload), part(1, self.kernel), part(2, self.download));
            let copies = match copy_engines >= 2 && up > 0.0 && down > 0.0 {
                true => self.both_ways.max(up).max(down),
                false => up + down,
            };
            // With two streams, the kernels share theirs with the downloads.
            copies.max(if streams == 2 { kernel + down } else { kernel })
        };
        (0..chunks + 2).map(step).sum::<f64>() / chunks as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_stage_plus_fill_and_drain() {
        let even = Stages { upload: 16.0, kernel: 16.0, download: 16.0, both_ways: 16.0 };
        assert_eq!([1, 2, 16].map(|chunks| even.predict(chunks, 3, 2)), [48.0, 32.0, 18.0]);
        assert_eq!(Stages { kernel: 160.0, ..even }.predict(16, 3, 2), 162.0);
        assert_eq!(Stages { both_ways: 24.0, ..even }.predict(16, 3, 2), 4.0 + 14.0 * 1.5);
        assert_eq!(even.predict(16, 3, 1), 32.0);
        assert_eq!(even.predict(16, 2, 2), 33.0);
        assert_eq!([even.predict(16, 1, 2), even.predict(16, 3, 0)], [48.0; 2]);
    }
}
